//! A model of a webhook and its callers, on tokio's paused clock.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::proxy::queue::{MaxConcurrency, Queue, Ticket};

pub fn seconds(value: f64) -> Duration {
    Duration::from_secs_f64(value)
}

/// A webhook that finishes every call that it is sent, wanted or not.
#[derive(Clone, Copy, Debug)]
pub struct Webhook {
    pub cores: f64,
    /// The CPU seconds that it may use in each 100 ms, as a container's limit allows.
    pub quota: f64,
    /// It takes calls in order. Otherwise it shares its time among all.
    pub is_serial: bool,
    /// What it "computes" is time behind a lock or in a database, so it stays quick to take a connection.
    pub is_locked: bool,
    /// It does nothing from the first second to the second.
    pub freeze: (f64, f64),
    /// The most CPU seconds that one garbage collection takes. They take a quarter of its time.
    pub collection: f64,
    /// The second at which one handshake is slow for no reason.
    pub hiccup: Option<f64>,
}

impl Webhook {
    pub const ONE_CORE: Self = Self {
        cores: 1.0,
        quota: 1.0,
        is_serial: false,
        is_locked: false,
        freeze: (0.0, 0.0),
        collection: 0.0,
        hiccup: None,
    };
}

/// A write, by a caller that leaves at its timeout.
#[derive(Clone, Copy, Default)]
pub struct Write {
    pub at: f64,
    pub tenant: u64,
    /// The seconds for which the webhook only waits, and then those for which it computes.
    pub waits: f64,
    pub computes: f64,
    /// It passes a second URL path after the first.
    pub is_validated: bool,
    /// The webhook makes a write of its own before it answers.
    pub is_nested: bool,
}

/// Copies of `write`, at random moments with this mean rate.
pub fn stream(rng: &mut Rng, write: Write, rate: f64, from: f64, to: f64) -> Vec<Write> {
    let count = (rate * (to - from)) as usize;
    (0..count).map(|_| Write { at: from + rng.f64() * (to - from), ..write }).collect()
}

pub struct World {
    pub queue: Option<Arc<Queue>>,
    timeout: Duration,
    start: Instant,
    webhook: Webhook,
    jobs: Mutex<VecDeque<(f64, oneshot::Sender<()>)>>,
    /// When it last had so much to compute that a handshake would have been slow.
    last_busy: Mutex<Option<Instant>>,
    /// The calls that got a place in the queue.
    pub sent: Mutex<Vec<Write>>,
}

/// A write, and the seconds that it took if it got its verdict.
pub type Ended = (Write, Option<f64>);

const OWN_TENANT: u64 = u64::MAX;
const TICK: f64 = 0.002;

impl World {
    pub fn new(webhook: Webhook, max: MaxConcurrency, timeout: f64) -> Arc<Self> {
        Arc::new(Self {
            queue: Queue::new(max),
            timeout: seconds(timeout),
            start: Instant::now(),
            webhook,
            jobs: Mutex::default(),
            last_busy: Mutex::default(),
            sent: Mutex::default(),
        })
    }

    pub async fn run(self: &Arc<Self>, writes: &[Write]) -> Vec<Ended> {
        let seed = writes.first().map_or(0, |write| write.at.to_bits());
        let cpu = tokio::spawn(self.clone().compute(Rng::with_seed(seed)));
        let mut callers = JoinSet::new();
        for &write in writes {
            let world = self.clone();
            callers.spawn(async move {
                let start = world.start + seconds(write.at);
                sleep_until(start).await;
                let passed = world.call(write, 0).await
                    && (!write.is_validated || world.call(write, 1).await);
                (write, passed.then(|| start.elapsed().as_secs_f64()))
            });
        }
        let ended = callers.join_all().await;
        cpu.abort();
        ended
    }

    /// Tells whether the verdict came in time.
    fn call(
        self: &Arc<Self>,
        write: Write,
        path: u64,
    ) -> futures_util::future::BoxFuture<'_, bool> {
        let (deadline, timeout) = (Instant::now() + self.timeout, self.timeout);
        let call = async move {
            let Some(queue) = &self.queue else {
                return drop(tokio::spawn(self.clone().answer(write)).await);
            };
            let hiccup = self.webhook.hiccup.map(|at| self.start + seconds(at));
            let hiccup = hiccup.filter(|at| *at <= Instant::now());
            let (tenant, slow_handshake) =
                (write.tenant, hiccup.max(*self.last_busy.lock().unwrap()));
            let ticket = Ticket { tenant, path, deadline, timeout, slow_handshake, yields: false };
            let place = queue.enter(ticket).await;
            assert!(Instant::now() <= deadline, "a call was sent after its caller had left");
            self.sent.lock().unwrap().push(write);
            let world = self.clone();
            let _ = place
                .run(|_| async move { tokio::spawn(world.answer(write)).await }, |_| true)
                .await;
        };
        Box::pin(async move { timeout_at(deadline, call).await.is_ok() })
    }

    async fn answer(self: Arc<Self>, write: Write) -> Result<(), Infallible> {
        sleep(seconds(write.waits)).await;
        let (done, computed) = oneshot::channel();
        self.jobs.lock().unwrap().push_back((write.computes, done));
        let _ = computed.await;
        if write.is_nested {
            sleep(seconds(0.005)).await;
            self.call(Write { tenant: OWN_TENANT, is_nested: false, ..write }, 0).await;
        }
        Ok(())
    }

    async fn compute(self: Arc<Self>, mut rng: Rng) {
        let Webhook { cores, quota, is_serial, is_locked, freeze, collection, .. } = self.webhook;
        let (mut allowed, mut collecting) = (0.0, 0.0);
        for tick in 0.. {
            sleep(seconds(TICK)).await;
            if tick % 50 == 0 {
                allowed = quota * cores;
                self.queue.iter().for_each(|queue| queue.maintain());
            }
            let is_frozen = (freeze.0..freeze.1).contains(&self.start.elapsed().as_secs_f64());
            let mut jobs = self.jobs.lock().unwrap();
            if is_frozen || !is_locked && jobs.len() as f64 > (8.0 * cores * quota).max(4.0) {
                *self.last_busy.lock().unwrap() = Some(Instant::now());
            }
            if is_frozen {
                continue;
            }
            let running = if is_serial { jobs.len().min(1) } else { jobs.len() };
            let time = (TICK * cores.min(running as f64)).min(allowed);
            allowed -= time;
            if collecting > 0.0 {
                collecting -= time;
                continue;
            }
            if 1.5 * collection * rng.f64() < time {
                collecting = collection * rng.f64();
            }
            for (left, _) in jobs.iter_mut().take(running) {
                *left -= time / running as f64;
            }
            // Dropping a job's sender ends its wait.
            jobs.retain(|(left, _)| *left > 1e-9);
        }
    }
}
