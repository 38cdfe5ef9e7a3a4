//! Checks every reply, at little cost to the machine that is being measured.

use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;

use crate::engine::compare::Differences;
use crate::proxy::sync::Locked;
use crate::tools::replay::answer::{Answer, Summary};
use crate::tools::replay::client::{Failure, Reply};
use crate::tools::replay::sample::{FreshValues, Sample};

/// Checks one target's replies to one review.
pub struct Checker {
    sample: Arc<Sample>,
    first: OnceLock<Answer>,
    /// Where later answers differed from the first.
    varying: Mutex<Differences>,
}

impl Checker {
    pub fn new(sample: Arc<Sample>) -> Self {
        Self { sample, first: OnceLock::new(), varying: Mutex::default() }
    }

    pub fn sample(&self) -> &Sample {
        &self.sample
    }

    pub fn first(&self) -> Option<&Answer> {
        self.first.get()
    }

    pub fn varying(&self) -> Differences {
        self.varying.locked().clone()
    }

    pub async fn check(
        self: &Arc<Self>,
        reply: Reply,
        fresh: FreshValues,
    ) -> Result<Summary, Failure> {
        /// Up to this size, applying a patch takes less time than handing it to another thread.
        const SMALL: usize = 32 << 10;
        let reply = self.sample.normalize(reply.into_text()?, &fresh);
        // Most webhooks answer with the same bytes every time, but for the uid.
        if let Some(first) = self.first().filter(|first| *first.reply() == reply) {
            return Ok(first.summary);
        }
        if self.sample.review().original().len() + reply.len() <= SMALL {
            return self.read_and_compare(reply);
        }
        // On this thread, the work would hold up other connections and be counted as their latency.
        let checker = self.clone();
        tokio::task::spawn_blocking(move || checker.read_and_compare(reply))
            .await
            .expect("checking a reply does not panic")
    }

    fn read_and_compare(&self, reply: Bytes) -> Result<Summary, Failure> {
        /// A webhook that makes up keys would otherwise fill the memory.
        const MAX_VARYING: usize = 10_000;
        let answer = Answer::read(self.sample.review(), reply)?;
        let differences = self.first.get_or_init(|| answer.clone()).differences(&answer);
        let mut varying = self.varying.locked();
        if varying.len() < MAX_VARYING {
            varying.extend(differences);
        }
        Ok(answer.summary)
    }
}
