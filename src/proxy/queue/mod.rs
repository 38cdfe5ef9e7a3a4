//! Keeps an overloaded backend to the few calls at once that it can finish, and has the rest wait.
//!
//! A call [enters](Queue::enter) with a [`Ticket`], gets a [`Place`], and [runs](Place::run) in it.
//! [`mod@line`] decides who goes next, and [`limit`] how many may be in flight.

mod limit;
mod line;
mod onset;
mod sample;
mod search;
mod steps;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::HOST;
use http::request::Parts;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::limit::MaxConcurrency;
use self::line::{End, Grant, Line};
pub(crate) use self::line::{Load, Ticket};
use super::sync::Locked;
use super::wire::Withdrawal;
use crate::engine::review::Facts;

pub(crate) struct Queue {
    line: Mutex<Line>,
    /// Keyed, so that no caller can choose a name that shares another's turn.
    hasher: RandomState,
}

impl Queue {
    /// `None` for [`MaxConcurrency::Off`].
    pub(crate) fn new(max: MaxConcurrency) -> Option<Arc<Self>> {
        let line = Line::new(limit::Limit::new(max)?);
        Some(Arc::new(Self { line: Mutex::new(line), hasher: RandomState::new() }))
    }

    /// The ticket for a review with these facts.
    pub(crate) fn ticket(
        &self,
        head: &Parts,
        facts: &Facts,
        deadline: Instant,
        timeout: Duration,
        slow_handshake: Option<Instant>,
    ) -> Ticket {
        Ticket {
            // Controllers share a few accounts across all namespaces, so neither would do alone.
            tenant: self.hasher.hash_one((&facts.namespace, &facts.username)),
            path: self.hasher.hash_one((head.headers.get(HOST), head.uri.path())),
            deadline,
            timeout,
            slow_handshake,
            yields: false,
        }
    }

    /// Waits for a place. Dropping the future leaves the line.
    pub(crate) async fn enter(self: &Arc<Self>, ticket: Ticket) -> Arc<Place> {
        let entered = self.line.locked().enter(ticket, Instant::now());
        let grant = match entered {
            Ok(grant) => grant,
            Err((number, called)) => {
                let mut waiting = Waiting { queue: self, number, called };
                match (&mut waiting.called).await {
                    Ok(grant) => grant,
                    // The line drops no waiter without calling it.
                    Err(_) => std::future::pending().await,
                }
            }
        };
        Arc::new(Place { queue: self.clone(), grant, end: Mutex::new(End::Failed) })
    }

    pub(crate) fn load(&self) -> Load {
        self.line.locked().load()
    }

    /// To be called now and then, since a limit can fall due while no call arrives or ends.
    pub(crate) fn maintain(&self) {
        self.line.locked().review(Instant::now());
    }
}

/// The right to have one call in flight, until this is dropped.
pub(crate) struct Place {
    queue: Arc<Queue>,
    grant: Grant,
    /// How the latest call in this place ended.
    end: Mutex<End>,
}

impl Place {
    /// Awaits the call that `send` makes, whose result only counts if it `is_answer`.
    ///
    /// If this future is dropped, the call goes on and keeps the place, for up to one timeout past
    /// its deadline. Most webhooks go on working when their caller leaves, so a call sent in its
    /// stead would only slow them down.
    pub(crate) async fn run<T, E, F>(
        self: &Arc<Self>,
        send: impl FnOnce(Withdrawal) -> F,
        is_answer: fn(&T) -> bool,
    ) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: 'static,
        E: 'static,
    {
        let withdrawal = Withdrawal::default();
        let mut sent = Sent { place: self, call: None, is_answer, withdrawal: withdrawal.clone() };
        let result = sent.call.insert(Box::pin(send(withdrawal))).await;
        sent.call = None;
        self.note(result.as_ref().is_ok_and(is_answer));
        result
    }

    fn note(&self, is_answered: bool) {
        *self.end.locked() = if is_answered { End::Answered } else { End::Failed };
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let end = *self.end.locked();
        self.queue.line.locked().release(&self.grant, end, Instant::now());
    }
}

/// A call that is under way.
struct Sent<'a, T: 'static, E: 'static> {
    place: &'a Arc<Place>,
    call: Option<BoxFuture<'static, Result<T, E>>>,
    is_answer: fn(&T) -> bool,
    withdrawal: Withdrawal,
}

impl<T, E> Drop for Sent<'_, T, E> {
    fn drop(&mut self) {
        let Some(call) = self.call.take() else { return };
        let Ok(runtime) = Handle::try_current() else { return };
        // It may still be connecting.
        self.withdrawal.withdraw();
        let (place, is_answer) = (self.place.clone(), self.is_answer);
        let Ticket { deadline, timeout, .. } = place.grant.ticket;
        runtime.spawn(async move {
            match timeout_at(deadline + timeout, call).await {
                Ok(result) => place.note(result.as_ref().is_ok_and(is_answer)),
                Err(_) => *place.end.locked() = End::Abandoned,
            }
        });
    }
}

/// A call in the line, which leaves it when this is dropped.
struct Waiting<'a> {
    queue: &'a Queue,
    number: u64,
    called: oneshot::Receiver<Grant>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut line = self.queue.line.locked();
        line.leave(self.number);
        // It may have been given a place just as its caller left.
        if let Ok(grant) = self.called.try_recv() {
            line.release(&grant, End::Failed, Instant::now());
        }
    }
}
