//! A reply that the API server would act on, with its sizes.

use std::time::Instant;

use bytes::Bytes;

use super::client::{Failure, Target};
use super::sample::Sample;
use crate::engine::compare::{self, Differences};
use crate::engine::review::{Review, View};

/// Sends `sample` once, and returns the body of the reply to [`Sample::review`].
pub async fn call(target: &Target, sample: &Sample) -> Result<Bytes, Failure> {
    let (fresh, body) = sample.request();
    Ok(sample.normalize(target.post(body, Instant::now()).await?.into_text()?, &fresh))
}

/// A denial, or an admission whose patch applies.
#[derive(Clone)]
pub struct Answer {
    answer: compare::Answer,
    reply: Bytes,
    pub summary: Summary,
}

#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub allowed: bool,
    pub reply_bytes: usize,
    pub patch_bytes: usize,
    pub patch_ops: usize,
}

impl Answer {
    /// Reads the reply to `review` as it was trimmed. What would make the proxy ask again is a failure.
    pub fn read(review: &Review, reply: Bytes) -> Result<Self, Failure> {
        let view = if review.hides_anything() { View::Trimmed } else { View::Original };
        let answer = compare::Answer::read(review, view, &reply)?;
        let patch = review
            .rewrite(&reply, view)
            .map_err(compare::NoAnswer::from)?
            .received
            .unwrap_or_default();
        let summary = Summary {
            allowed: answer.object.is_some(),
            reply_bytes: reply.len(),
            patch_bytes: patch.bytes,
            patch_ops: patch.ops,
        };
        Ok(Self { answer, reply, summary })
    }

    pub fn reply(&self) -> &Bytes {
        &self.reply
    }

    pub fn differences(&self, other: &Self) -> Differences {
        self.answer.differences(&other.answer)
    }
}
