//! Keeps answers for a short while, and gives them again to the same question.

mod entry;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::request::Parts;
use metrics::Counter;
use quick_cache::unsync::Cache;
use tokio::time::Instant;

use self::entry::{ByReply, ENTRY_OVERHEAD, Entry};
use super::sync::Locked;
use super::telemetry::Metrics;
use super::wire::{Budget, Buffer, Claim};
use crate::engine::compare::Answer;
use crate::engine::reuse::{Digest, Question, Template, adds_current_time};
use crate::engine::review::{Reply, Review, Rewritten, View};

/// Room for a positional diff of the largest review that is kept.
const MAX_REPLY: usize = 256 << 10;

/// The certificate that the client presented, kept in a request's extensions.
#[derive(Clone)]
pub(crate) struct ClientCertificate(pub(crate) Arc<[u8]>);

pub(crate) struct Store {
    /// For the reviews whose rules do not say.
    max_age: Option<Duration>,
    entries: Mutex<Cache<Digest, Entry, ByReply>>,
    /// Part of every question, so that a call that outlives a reload stores nothing of use.
    epoch: AtomicU64,
    budget: Arc<Budget>,
    metrics: Arc<Metrics>,
    counters: OnceLock<[Counter; 5]>,
}

/// One review's dealings with the store. It is counted when it is dropped.
pub(crate) struct Lookup {
    store: Arc<Store>,
    review: Arc<Review>,
    question: Question,
    max_age: Duration,
    asked: Instant,
    /// The reply to give instead of calling the backend.
    pub(crate) reused: Option<Bytes>,
    result: Outcome,
}

#[derive(Clone, Copy)]
enum Outcome {
    Hit,
    Miss,
    Varied,
    WouldHit,
    WouldBeWrong,
}

const LABELS: [&str; 5] = ["hit", "miss", "varied", "would_hit", "would_be_wrong"];

impl Store {
    /// It takes at most a sixteenth of the budget.
    pub(crate) fn new(
        max_age: Option<Duration>,
        budget: Arc<Budget>,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        let capacity = budget.largest_review() / 16;
        let entries = Cache::with_weighter(capacity / ENTRY_OVERHEAD + 1, capacity as u64, ByReply);
        let (epoch, counters) = Default::default();
        Arc::new(Self { max_age, entries: Mutex::new(entries), epoch, budget, metrics, counters })
    }

    /// What the store has for a review that came at `asked`. `None` if reuse does not apply to it.
    pub(crate) fn lookup(
        self: &Arc<Self>,
        head: &Parts,
        review: &Arc<Review>,
        asked: Instant,
    ) -> Option<Lookup> {
        let mut lookup = self.bypass(head, review, asked)?;
        let Lookup { question, max_age, .. } = &lookup;
        let usable = self
            .entries
            .locked()
            .get_mut(&question.digest)
            .and_then(|mut it| it.offer(asked, *max_age));
        lookup.reused = usable.and_then(|(template, confirmed)| {
            let filled = template.fill(review.facts(), &question.made_up)?;
            filled.swapped.iter().all(|index| confirmed.contains(index)).then_some(filled.reply)
        });
        if lookup.reused.is_some() {
            lookup.result = Outcome::Hit;
        }
        Some(lookup)
    }

    /// As [`Store::lookup`], for a review that goes to the backend whatever the store has.
    pub(crate) fn bypass(
        self: &Arc<Self>,
        head: &Parts,
        review: &Arc<Review>,
        asked: Instant,
    ) -> Option<Lookup> {
        let max_age = review.rules().reuse.or(self.max_age).filter(|age| !age.is_zero())?;
        let epoch = self.epoch.load(Ordering::Relaxed).to_le_bytes();
        let certificate = head.extensions.get::<ClientCertificate>().map_or(&[][..], |it| &it.0);
        // The API server sends no query but the time that it has left.
        let query = head.uri.query().filter(|it| !it.starts_with("timeout=") || it.contains('&'));
        let mut context = vec![
            &epoch,
            head.uri.path().as_bytes(),
            query.unwrap_or_default().as_bytes(),
            certificate,
        ];
        context.extend(head.headers.get_all(AUTHORIZATION).iter().map(|value| value.as_bytes()));
        let question = Question::of(review, &context)?;

        let (store, review) = (self.clone(), review.clone());
        Some(Lookup {
            store,
            review,
            question,
            max_age,
            asked,
            reused: None,
            result: Outcome::Miss,
        })
    }

    pub(crate) fn clear(&self) {
        self.epoch.fetch_add(1, Ordering::Relaxed);
        self.entries.locked().clear();
    }

    /// Gives the memory of expired answers back.
    pub(crate) fn sweep(&self) {
        let now = Instant::now();
        self.entries.locked().retain(|_, entry| now < entry.expires);
    }
}

impl Lookup {
    /// Takes the backend's own reply to the trimmed review and what was made of it, or `None` if it
    /// gave no usable one.
    ///
    /// Only `--observe` calls the backend after a hit. That tells whether the hit would have been
    /// right, and the store learns nothing, as it would not have.
    pub(crate) fn learn(mut self, reply: Option<(Bytes, Rewritten)>) {
        if let Some(reused) = &self.reused {
            let is_right =
                reply.is_some_and(|(reply, _)| self.is_same(reused, &reply, View::Trimmed));
            self.result = if is_right { Outcome::WouldHit } else { Outcome::WouldBeWrong };
            return;
        }
        let Some((reply, rewritten)) =
            reply.filter(|(reply, rewritten)| self.can_keep(reply, rewritten))
        else {
            return self.forget();
        };
        let Some(template) = self.earlier_or_insert(&reply) else { return };
        let Some(swapped) = self.agrees_with(&template, &reply, View::Trimmed) else { return };
        // Not asked of a first answer, since most questions never come again.
        if self.is_fleeting(rewritten.body.as_ref().unwrap_or(&reply)) {
            return self.forget();
        }
        if let Some(mut entry) = self.store.entries.locked().get_mut(&self.question.digest)
            && Arc::ptr_eq(&entry.template, &template)
        {
            entry.confirm(&self.question, swapped, self.asked, self.max_age);
        }
    }

    /// Takes the reply to a sampled review. It can stop reuse, but earns nothing, since it may be
    /// to the whole view.
    pub(crate) fn audit(mut self, reply: &[u8], view: View) {
        let earlier =
            self.store.entries.locked().get(&self.question.digest).and_then(Entry::current);
        if let Some(template) = earlier {
            self.agrees_with(&template, reply, view);
        }
    }

    /// The swaps that `reply` bears out, if the template gives the same answer. If it gives
    /// another, reuse stops.
    fn agrees_with(&mut self, template: &Template, reply: &[u8], view: View) -> Option<Vec<usize>> {
        let expected = template.fill(self.review.facts(), &self.question.made_up)?;
        if self.is_same(&expected.reply, reply, view) {
            return Some(expected.swapped);
        }
        self.result = Outcome::Varied;
        self.store.entries.locked().get_mut(&self.question.digest)?.stop();
        None
    }

    /// The answer to compare `reply` with. If there is none, `reply` becomes it.
    fn earlier_or_insert(&self, reply: &[u8]) -> Option<Arc<Template>> {
        let mut entries = self.store.entries.locked();
        if let Some(entry) =
            entries.get(&self.question.digest).filter(|it| Instant::now() < it.expires)
        {
            return entry.current();
        }
        let mut copy =
            Buffer::with_room(&self.store.budget, reply.len() + ENTRY_OVERHEAD, Claim::Review)?;
        copy.append(reply, MAX_REPLY).ok()?;
        let template = Template { reply: copy.freeze(), made_up: self.question.made_up.clone() };
        let entry = Entry::new(template, self.asked, self.max_age);
        entries.insert(self.question.digest, entry);
        None
    }

    /// The earlier answer must not be given again either, since the backend no longer gives it.
    fn forget(&self) {
        self.store.entries.locked().remove_if(&self.question.digest, |entry| !entry.is_stopped);
    }

    fn can_keep(&self, reply: &[u8], rewritten: &Rewritten) -> bool {
        reply.len() <= MAX_REPLY
            && rewritten.allowed.is_some_and(|allowed| allowed || !tells_of_trouble(reply))
    }

    /// Looks at the minimal patch, which leaves out what the webhook only repeated.
    fn is_fleeting(&self, sent: &[u8]) -> bool {
        let now = SystemTime::now();
        let call = now - self.asked.elapsed()..=now;
        let text = Reply::read(sent)
            .and_then(|it| Ok([it.other_fields(), it.patch()?.unwrap_or_default()].concat()));
        tells_of_trouble(sent)
            || text.map_or(true, |text| adds_current_time(&text, &self.question.made_up, call))
    }

    fn is_same(&self, reused: &[u8], reply: &[u8], view: View) -> bool {
        let answers = (
            Answer::read(&self.review, View::Trimmed, reused),
            Answer::read(&self.review, view, reply),
        );
        matches!(answers, (Ok(reused), Ok(real)) if reused.differences(&real).is_empty())
    }
}

/// A 5xx code is about the webhook's own trouble, which may be over at once, whatever the verdict.
fn tells_of_trouble(reply: &[u8]) -> bool {
    let reply: serde_json::Value = serde_json::from_slice(reply).unwrap_or_default();
    reply["response"]["status"]["code"].as_u64().is_some_and(|code| code >= 500)
}

impl Drop for Lookup {
    fn drop(&mut self) {
        let Store { counters, metrics, .. } = &*self.store;
        counters.get_or_init(|| LABELS.map(|label| metrics.reuse(label)))[self.result as usize]
            .increment(1);
    }
}
