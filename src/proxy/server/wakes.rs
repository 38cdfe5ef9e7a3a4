//! Keeps a connection's work on the thread that has begun it.
//!
//! hyper's parts talk through channels, so a connection's task wakes itself several times for each
//! request. Tokio takes that for a yield and rouses another thread to take the task over, which
//! adds an eighth to a small review's round trip, and a third to its CPU time.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

/// Awaits `future`. If it is woken while it is being polled, it is polled again at once.
pub(super) async fn absorb_own<F: Future>(mut future: Pin<Box<F>>) -> F::Output {
    let mut relay = Relay::to(Waker::noop());
    poll_fn(|cx| {
        if !relay.task.will_wake(cx.waker()) {
            relay = Relay::to(cx.waker());
        }
        let waker = Waker::from(relay.clone());
        for _ in 0..ROUNDS {
            relay.state.swap(POLLING, Ordering::AcqRel);
            let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
            if relay.state.swap(0, Ordering::AcqRel) & WOKEN == 0 || poll.is_ready() {
                return poll;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// A round moves one buffer of a body, so other tasks wait for about a millisecond at most.
const ROUNDS: usize = 64;

const POLLING: u8 = 1;
const WOKEN: u8 = 2;

struct Relay {
    state: AtomicU8,
    task: Waker,
}

impl Relay {
    fn to(task: &Waker) -> Arc<Self> {
        Arc::new(Self { state: AtomicU8::new(0), task: task.clone() })
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.fetch_or(WOKEN, Ordering::AcqRel) & POLLING == 0 {
            self.task.wake_by_ref();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_wakes_reach_the_task_only_when_its_turn_is_over() {
        for (wakes, is_done) in [(ROUNDS - 1, true), (ROUNDS, false)] {
            let mut left = wakes;
            let restless = poll_fn(|cx| {
                let Some(fewer) = left.checked_sub(1) else { return Poll::Ready(()) };
                left = fewer;
                cx.waker().wake_by_ref();
                Poll::Pending
            });
            let task = Relay::to(Waker::noop());
            let mut future = std::pin::pin!(absorb_own(Box::pin(restless)));
            let poll = future.as_mut().poll(&mut Context::from_waker(&task.clone().into()));
            assert_eq!(poll.is_ready(), is_done);
            assert_eq!(task.state.load(Ordering::Relaxed) == WOKEN, !is_done);
        }
    }

    #[tokio::test]
    async fn no_wake_from_another_thread_is_lost() {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        std::thread::spawn(move || (0..2000).try_for_each(|n| sender.blocking_send(n)));
        let receive_all = async {
            for n in 0..2000 {
                assert_eq!(receiver.recv().await, Some(n));
            }
        };
        absorb_own(Box::pin(receive_all)).await;
    }
}
