//! Keeps plain allows for a short while, and gives them again to the same question.

mod entry;
mod stops;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST};
use metrics::Counter;
use quick_cache::unsync::Cache;
use tokio::time::Instant;

use self::entry::{ByReply, ENTRY_OVERHEAD, Entry};
use self::stops::Stops;
use super::backend::{Call, Purpose, Reply, ReplyText};
use super::fault::Fault;
use super::sync::Locked;
use super::telemetry::Metrics;
use super::wire::{Budget, Buffer};
use super::work::Work;
use crate::engine::reuse::{Agreement, Digest, Fate, Question, Template, plain_allow};
use crate::engine::review::View;

/// Room for a positional diff of the largest review that is kept.
const MAX_REPLY: usize = 256 << 10;

/// The certificate that the client presented, kept in a request's extensions.
#[derive(Clone)]
pub(crate) struct ClientCertificate(pub(crate) Arc<[u8]>);

pub(crate) struct Store {
    /// For the reviews whose rules do not say.
    max_age: Option<Duration>,
    /// Call the backend all the same, and only count what reuse would do.
    observe: bool,
    state: Mutex<State>,
    budget: Arc<Budget>,
    metrics: Arc<Metrics>,
    counters: [OnceLock<Counter>; Fate::COUNT],
}

struct State {
    entries: Cache<Digest, Entry, ByReply>,
    stops: Stops,
    /// Part of every question, so that a call that outlives a reload stores nothing of use.
    epoch: u64,
}

impl Store {
    /// It takes at most a sixteenth of the budget.
    pub(crate) fn new(
        max_age: Option<Duration>,
        observe: bool,
        budget: Arc<Budget>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let capacity = budget.for_stored_answers();
        let entries = Cache::with_weighter(capacity / ENTRY_OVERHEAD + 1, capacity as u64, ByReply);
        let state = Mutex::new(State { entries, stops: Stops::default(), epoch: 0 });
        Self { max_age, observe, state, budget, metrics, counters: Default::default() }
    }

    /// Answers from the store, or else through `ask`, whose reply the store learns from.
    pub(crate) async fn ask<F: Future<Output = Result<Reply, Fault>>>(
        &self,
        call: Call,
        work: &Work,
        ask: impl FnOnce(Call) -> F,
    ) -> Result<Reply, Fault> {
        let Some(mut lookup) = self.look_up(&call) else { return ask(call).await };
        if !self.observe
            && let Ok(reused) = lookup.offered.clone()
        {
            lookup.fate = Some(Fate::Hit);
            return Ok(Reply::new(ReplyText::Read(reused), call.view));
        }
        // Boxed, so that requests without reuse do not pay for the size of these futures.
        let reply = Box::pin(ask(call)).await?;
        lookup.sent += reply.waited;
        let text = reply.text.clone();
        lookup.fate = Some(Box::pin(lookup.learn(text, work)).await);
        Ok(reply)
    }

    pub(crate) fn clear(&self) {
        let mut state = self.state.locked();
        state.epoch += 1;
        state.entries.clear();
        state.stops.lift(None);
    }

    /// Gives the memory of expired answers back, and lifts the stops whose time is up.
    pub(crate) fn sweep(&self) {
        let (mut state, now) = (self.state.locked(), Instant::now());
        state.entries.retain(|_, entry| entry.is_alive(now));
        state.stops.lift(Some(now));
    }

    /// `None` if the store has nothing to do with this call.
    fn look_up(&self, call: &Call) -> Option<Box<Lookup<'_>>> {
        let max_age = call.review.rules().reuse.or(self.max_age)?;
        let view = match call.purpose {
            _ if max_age.is_zero() => return None,
            Purpose::Resend(_) => return None,
            Purpose::First => call.view,
            Purpose::Sample => View::Trimmed,
        };
        let question = self.question(call, view).map_err(|fate| self.count(fate)).ok()?;
        let offered = self.offer(call, &question);
        let (sent, call) = (call.arrived(), call.clone());
        Some(Box::new(Lookup {
            store: self,
            sent,
            call,
            view,
            question,
            max_age,
            offered,
            fate: None,
        }))
    }

    fn question(&self, call: &Call, view: View) -> Result<Question, Fate> {
        let (head, review) = (&call.head, &call.review);
        let state = self.state.locked();
        if state.stops.covers(call) {
            return Err(Fate::Stopped);
        }
        let epoch = state.epoch.to_le_bytes();
        drop(state);

        let certificate = head.extensions.get::<ClientCertificate>().map_or(&[][..], |it| &it.0);
        let host = head.headers.get(HOST).map_or(&[][..], |host| host.as_bytes());
        let mut query = head.uri.query().unwrap_or_default();
        // The API server sends no query but the time that it has left.
        if query.starts_with("timeout=") && !query.contains('&') {
            query = "";
        }
        let mut context = vec![&epoch, host, call.path().as_bytes(), query.as_bytes(), certificate];
        context.extend(head.headers.get_all(AUTHORIZATION).iter().map(|value| value.as_bytes()));
        Question::of(review, view, &context)
    }

    /// The stored answer, made out to this review.
    fn offer(&self, call: &Call, question: &Question) -> Result<Bytes, Fate> {
        if call.purpose == Purpose::Sample {
            return Err(Fate::Sampled);
        }
        let (template, confirmed) = match self.state.locked().entries.get_mut(&question.digest) {
            Some(mut entry) => entry.offer(call.arrived())?,
            None => return Err(Fate::New),
        };
        match template.fill(call.review.facts(), &question.made_up) {
            Some(filled) if filled.swapped.iter().all(|swap| confirmed.contains(swap)) => {
                Ok(filled.reply)
            }
            _ => Err(Fate::Unproven),
        }
    }

    fn count(&self, fate: Fate) {
        let (result, reason) = fate.labels();
        self.counters[fate as usize]
            .get_or_init(|| self.metrics.reuse(result, reason))
            .increment(1);
    }
}

/// One review's dealings with the store. It is counted when it is dropped.
struct Lookup<'a> {
    store: &'a Store,
    sent: Instant,
    call: Call,
    /// The view that the question is about. A sampled call is shown more than that.
    view: View,
    question: Question,
    max_age: Duration,
    /// What the store had for it, or else why it had nothing.
    offered: Result<Bytes, Fate>,
    /// Unset if the call got no reply.
    fate: Option<Fate>,
}

impl Lookup<'_> {
    /// Takes the backend's own reply.
    async fn learn(&self, reply: ReplyText, work: &Work) -> Fate {
        let plain = match reply {
            ReplyText::Read(text) => plain_allow(&text, self.call.review.facts()).map(|()| text),
            ReplyText::Unusable(_) => Err(Fate::Resend),
            ReplyText::HttpError => Err(Fate::Error),
        };
        let fate = match (&plain, &self.offered) {
            (Ok(text), _) if text.len() > MAX_REPLY => Fate::TooLarge,
            (Err(fate), _) | (_, Err(fate)) => *fate,
            (Ok(_), Ok(_)) => Fate::Hit,
        };
        // Only `--observe` calls the backend after a hit. The store would have learned nothing.
        let is_trial = self.offered.is_ok();
        if fate == Fate::Error && !is_trial {
            self.forget();
            return fate;
        }

        let is_storable = matches!(fate, Fate::New | Fate::Unproven | Fate::Renewal);
        let Some(stored) = self.stored_or_insert(plain.as_ref().ok().filter(|_| is_storable))
        else {
            return if is_trial { Fate::WouldHit } else { fate };
        };
        match self.compare(stored.clone(), plain.ok(), work).await {
            Agreement::Same { .. } if is_trial => return Fate::WouldHit,
            _ if is_trial => return Fate::WouldBeWrong,
            Agreement::Same { swapped, holds_time } => {
                let entries = &mut self.store.state.locked().entries;
                if let Some(mut entry) = entries.get_mut(&self.question.digest)
                    && Arc::ptr_eq(&entry.template, &stored)
                {
                    entry.confirm(&self.question, swapped, self.sent, holds_time);
                }
            }
            Agreement::Different => {
                self.store.state.locked().stops.add(&self.call, &self.store.metrics);
                return Fate::Varied;
            }
            Agreement::StoredIsUnusable => {
                self.forget();
                return Fate::Resend;
            }
            Agreement::Unknown => {}
        }
        fate
    }

    /// The stored answer to the question. If there is none, `reply` becomes it.
    fn stored_or_insert(&self, reply: Option<&Bytes>) -> Option<Arc<Template>> {
        let Self { store, question, .. } = self;
        let mut state = store.state.locked();
        if let Some(entry) = state.entries.get(&question.digest)
            && entry.is_alive(Instant::now())
        {
            return Some(entry.template.clone());
        }
        let reply = reply?;
        let share = store.budget.reviews.try_take(reply.len() + ENTRY_OVERHEAD)?;
        let reply = Buffer::join(&store.budget, [&reply[..]], reply.len(), share)?;
        let template = Template { reply, made_up: question.made_up.clone() };
        state.entries.insert(question.digest, Entry::new(template, self.sent, self.max_age));
        None
    }

    /// `reply` is the backend's, if that is a plain allow.
    async fn compare(&self, stored: Arc<Template>, reply: Option<Bytes>, work: &Work) -> Agreement {
        let bytes = self.call.work_with(stored.reply.len() + reply.as_ref().map_or(0, Bytes::len));
        let (call, view, made_up) = (self.call.clone(), self.view, self.question.made_up.clone());
        let now = SystemTime::now();
        let span = now - call.arrived().elapsed()..=now;
        let compare = move || {
            let reply = reply.as_deref().map(|reply| (reply, call.view));
            stored.compare(&call.review, view, &made_up, reply, span)
        };
        work.run(bytes, compare).await.unwrap_or(Agreement::Unknown)
    }

    fn forget(&self) {
        self.store.state.locked().entries.remove(&self.question.digest);
    }
}

impl Drop for Lookup<'_> {
    fn drop(&mut self) {
        if self.fate.is_none() {
            // In a queue, the calls that time out are older than those that earned the answer.
            let is_in_doubt = |entry: &Entry| entry.vouched <= self.sent;
            self.store.state.locked().entries.remove_if(&self.question.digest, is_in_doubt);
        }
        self.store.count(self.fate.unwrap_or(Fate::Error));
    }
}
