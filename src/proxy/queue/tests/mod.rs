//! The queue's decisions, under seeded random loads on a paused clock.

mod world;

use std::num::NonZeroUsize;

use fastrand::Rng;
use tokio::time::{Instant, sleep, timeout};

use self::world::{Ended, Webhook, World, Write, seconds, stream};
use super::{MaxConcurrency, Queue, Ticket};

const SEEDS: u64 = 3;
const TIMEOUT: f64 = 3.0;

/// A fifth of a core, on which calls of 10 ms make 20 a second.
const THROTTLED: Webhook = Webhook { quota: 0.02, ..Webhook::ONE_CORE };
const SERIAL: Webhook = Webhook { is_serial: true, ..Webhook::ONE_CORE };

fn computing(computes: f64) -> Write {
    Write { computes, ..Write::default() }
}

fn waiting(waits: f64) -> Write {
    Write { waits, ..Write::default() }
}

fn fixed(limit: usize) -> MaxConcurrency {
    MaxConcurrency::Fixed(NonZeroUsize::new(limit).unwrap())
}

async fn run(webhook: Webhook, max: MaxConcurrency, writes: &[Write]) -> Vec<Ended> {
    World::new(webhook, max, TIMEOUT).run(writes).await
}

/// The verdicts that the first tenant got between two moments, as a share of `capacity`.
fn use_of(capacity: f64, ended: &[Ended], from: f64, to: f64) -> f64 {
    let is_counted = |(write, took): &&Ended| {
        write.tenant == 0 && took.is_some_and(|took| (from..to).contains(&(write.at + took)))
    };
    ended.iter().filter(is_counted).count() as f64 / (to - from) / capacity
}

fn verdicts(ended: &[Ended]) -> f64 {
    ended.iter().filter(|(_, took)| took.is_some()).count() as f64
}

#[tokio::test(start_paused = true)]
async fn an_overloaded_webhook_gives_verdicts_at_its_capacity() {
    let eight_cores = Webhook { cores: 8.0, ..Webhook::ONE_CORE };
    for (webhook, write, capacity, least) in [
        (THROTTLED, computing(0.01), 20.0, 0.95),
        (SERIAL, computing(0.05), 20.0, 0.95),
        (Webhook { is_locked: true, ..SERIAL }, computing(0.05), 20.0, 0.95),
        // Only its first few answers can show the overload, and those take a while.
        (Webhook { is_locked: true, ..Webhook::ONE_CORE }, computing(0.05), 20.0, 0.65),
        (eight_cores, computing(0.2), 40.0, 0.9),
        (Webhook::ONE_CORE, Write { waits: 0.2, ..computing(0.02) }, 50.0, 0.75),
    ] {
        for (seed, load) in (0..SEEDS).zip([1.5, 3.0].into_iter().cycle()) {
            let rng = &mut Rng::with_seed(seed);
            let mut writes = stream(rng, write, capacity / 4.0, 0.0, 3.0);
            writes.extend(stream(rng, write, load * capacity, 3.0, 23.0));
            writes.iter_mut().for_each(|write| write.waits *= 2.0 * rng.f64());
            let used =
                use_of(capacity, &run(webhook, MaxConcurrency::Auto, &writes).await, 3.0, 23.0);
            assert!(used >= least, "{webhook:?} at {load} times, seed {seed}: {used}");
        }
    }
}

/// A pause that hits a trial makes overload look like dear reviews.
#[tokio::test(start_paused = true)]
async fn pauses_to_collect_garbage_do_not_defeat_the_search() {
    let webhook = Webhook { quota: 0.004, collection: 0.01, ..Webhook::ONE_CORE };
    for seed in 0..10 * SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut writes = stream(rng, computing(0.002), 4.0, 0.0, 2.0);
        writes.extend(stream(rng, computing(0.002), 25.0, 2.0, 16.0));
        let ended = World::new(webhook, MaxConcurrency::Auto, 2.0).run(&writes).await;
        let used = use_of(15.0, &ended, 4.0, 16.0);
        assert!(used >= 0.65, "seed {seed}: {used}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_high_limit_comes_down_when_capacity_falls() {
    let eight_cores = Webhook { cores: 8.0, ..Webhook::ONE_CORE };
    let cheap = Write { waits: 0.4, ..computing(0.1) };
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut writes = stream(rng, cheap, 20.0, 0.0, 3.0);
        writes.extend(stream(rng, cheap, 120.0, 3.0, 15.0));
        writes.extend(stream(rng, computing(0.8), 60.0, 15.0, 45.0));
        let used = use_of(10.0, &run(eight_cores, MaxConcurrency::Auto, &writes).await, 30.0, 45.0);
        assert!(used >= 0.8, "seed {seed}: {used}");
    }
}

#[tokio::test(start_paused = true)]
async fn another_tenant_is_answered_promptly_meanwhile() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut writes = stream(rng, computing(0.01), 60.0, 3.0, 18.0);
        writes.extend(stream(rng, Write { tenant: 1, ..computing(0.01) }, 2.0, 0.0, 18.0));
        let ended = run(THROTTLED, MaxConcurrency::Auto, &writes).await;
        let others = ended.iter().filter(|(write, _)| write.tenant == 1 && write.at > 3.0);
        let mut times: Vec<_> = others.map(|(_, took)| took.unwrap_or(f64::MAX)).collect();
        times.sort_by(f64::total_cmp);
        assert!(times[times.len() / 2] <= 0.25 && times[times.len() - 1] < TIMEOUT, "{times:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_of_tenants_with_one_write_each_is_no_worse() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut writes = stream(rng, computing(0.01), 5.0, 0.0, 3.0);
        writes.extend(stream(rng, computing(0.01), 60.0, 3.0, 23.0));
        (1..).zip(&mut writes).for_each(|(tenant, write)| write.tenant = tenant);
        let ended = run(THROTTLED, MaxConcurrency::Auto, &writes).await;
        assert!(verdicts(&ended) >= 15.0 + 0.9 * 20.0 * 20.0, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn writes_that_take_two_calls_get_through_whole() {
    let validated = Write { is_validated: true, ..computing(0.01) };
    let nested = Write { is_nested: true, ..computing(0.01) };
    for (write, load, least) in [(validated, 3.0, 0.8), (nested, 2.0, 0.7)] {
        for seed in 0..SEEDS {
            let rng = &mut Rng::with_seed(seed);
            let mut writes = stream(rng, write, 2.0, 0.0, 3.0);
            writes.extend(stream(rng, write, load * 10.0, 3.0, 18.0));
            let used =
                use_of(10.0, &run(THROTTLED, MaxConcurrency::Auto, &writes).await, 3.0, 18.0);
            assert!(used >= least, "seed {seed}: {used}");
        }
    }
}

/// Row 47.
#[tokio::test(start_paused = true)]
async fn one_spike_is_over_soon() {
    for (webhook, write) in [
        (THROTTLED, computing(0.02)),
        (SERIAL, computing(0.1)),
        (Webhook { is_locked: true, ..SERIAL }, computing(0.1)),
        (Webhook::ONE_CORE, computing(0.1)),
    ] {
        for spike in [5.0, 5.05, 5.1] {
            let mut writes: Vec<_> =
                (0..99).map(|n| Write { at: f64::from(n) / 5.5, ..write }).collect();
            writes.extend((0..60).map(|n| Write { at: spike + f64::from(n) / 1000.0, ..write }));
            let ended = run(webhook, MaxConcurrency::Auto, &writes).await;
            let last = ended
                .iter()
                .filter(|(_, took)| took.is_none())
                .map(|(write, _)| write.at - spike)
                .fold(0.0, f64::max);
            assert!((0.0..4.0).contains(&last), "{webhook:?}: {last}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_webhook_that_is_not_overloaded_loses_nothing() {
    let frozen = Webhook { freeze: (4.0, 9.0), ..Webhook::ONE_CORE };
    let hanging = Write { tenant: 1, ..waiting(1000.0) };
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut varied =
            [stream(rng, waiting(0.0), 4.0, 0.0, 4.0), stream(rng, waiting(0.0), 60.0, 4.0, 14.0)]
                .concat();
        varied.iter_mut().for_each(|write| write.waits = 0.02 * 50f64.powf(rng.f64()));
        let mut uneven = stream(rng, waiting(0.0), 30.0, 0.0, 14.0);
        uneven.iter_mut().for_each(|write| write.waits = 0.05 + 0.05 * rng.f64());
        let mut load = |write, rate, from, to| stream(rng, write, rate, from, to);
        for (name, webhook, writes) in [
            (
                "a jump",
                Webhook::ONE_CORE,
                [load(waiting(0.5), 4.0, 0.0, 4.0), load(waiting(0.5), 60.0, 4.0, 14.0)],
            ),
            (
                "cheap and dear",
                Webhook::ONE_CORE,
                [load(waiting(0.001), 20.0, 0.0, 14.0), load(waiting(2.0), 20.0, 0.0, 14.0)],
            ),
            (
                "dear ones join",
                Webhook::ONE_CORE,
                [load(waiting(0.001), 5.0, 0.0, 14.0), load(waiting(2.0), 30.0, 4.0, 14.0)],
            ),
            ("a freeze", frozen, [load(computing(0.002), 30.0, 0.0, 14.0), Vec::new()]),
            ("a freeze when slow", frozen, [load(waiting(0.5), 30.0, 0.0, 14.0), Vec::new()]),
            (
                "a tenant hangs",
                Webhook::ONE_CORE,
                [load(waiting(0.05), 20.0, 0.0, 20.0), load(hanging, 5.0, 2.0, 20.0)],
            ),
            (
                "it hangs first",
                Webhook::ONE_CORE,
                [load(waiting(0.1), 30.0, 12.0, 20.0), load(hanging, 5.0, 0.0, 20.0)],
            ),
            ("a cold start", Webhook::ONE_CORE, [load(waiting(1.5), 60.0, 0.0, 10.0), Vec::new()]),
            ("a freeze after a slow answer", frozen, [uneven, Vec::new()]),
            ("varied times", Webhook::ONE_CORE, [varied, Vec::new()]),
        ] {
            let writes = writes.concat();
            let direct = verdicts(&run(webhook, MaxConcurrency::Off, &writes).await);
            let wrapped = verdicts(&run(webhook, MaxConcurrency::Auto, &writes).await);
            assert!(wrapped >= direct, "{name}, seed {seed}: {wrapped} of {direct}");
        }
    }
}

/// As when a registry turns slow during a rollout. The quicker answers come first, so their times
/// seem to grow with the calls in flight.
#[tokio::test(start_paused = true)]
async fn a_burst_of_nothing_but_dear_reviews_loses_none() {
    for (least, most) in [(0.45, 0.5), (0.85, 0.9), (0.3, 0.6), (0.4, 0.9), (0.1, 0.9)] {
        for (seed, rate) in (0..2 * SEEDS).zip([8.0, 40.0].into_iter().cycle()) {
            let rng = &mut Rng::with_seed(seed);
            let mut dear = stream(rng, waiting(0.0), rate, 5.0, 14.0);
            for write in &mut dear {
                write.waits = TIMEOUT * (least + (most - least) * rng.f64());
            }
            let writes = [stream(rng, waiting(0.005), 1.0, 0.0, 5.0), dear].concat();
            let ended = run(Webhook::ONE_CORE, MaxConcurrency::Auto, &writes).await;
            assert_eq!(verdicts(&ended), writes.len() as f64, "{least} to {most}, seed {seed}");
        }
    }
}

/// Like [`stream`], with waits that differ by up to `spread` times their mean, either way.
fn waits(rng: &mut Rng, mean: f64, spread: f64, rate: f64, from: f64, to: f64) -> Vec<Write> {
    let mut writes = stream(rng, waiting(mean), rate, from, to);
    writes.iter_mut().for_each(|write| write.waits *= 1.0 + spread * (2.0 * rng.f64() - 1.0));
    writes
}

async fn assert_loses_nothing(name: &str, webhook: Webhook, load: fn(&mut Rng) -> [Vec<Write>; 2]) {
    for seed in 0..SEEDS {
        let writes = load(&mut Rng::with_seed(seed)).concat();
        let direct = verdicts(&run(webhook, MaxConcurrency::Off, &writes).await);
        let wrapped = verdicts(&run(webhook, MaxConcurrency::Auto, &writes).await);
        assert!(wrapped >= direct, "{name}, seed {seed}: {wrapped} of {direct}");
    }
}

#[tokio::test(start_paused = true)]
async fn uneven_times_before_dear_reviews_are_no_sign_of_overload() {
    assert_loses_nothing("uneven", Webhook::ONE_CORE, |rng| {
        [waits(rng, 0.1, 0.8, 10.0, 0.0, 5.0), waits(rng, 2.0, 0.2, 30.0, 5.0, 14.0)]
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn one_slow_handshake_is_no_sign_of_overload() {
    assert_loses_nothing("a hiccup", Webhook { hiccup: Some(5.2), ..Webhook::ONE_CORE }, |rng| {
        [waits(rng, 0.005, 0.2, 2.0, 0.0, 5.0), waits(rng, 2.0, 0.2, 30.0, 5.0, 14.0)]
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_late_by_themselves_are_no_sign_of_overload() {
    assert_loses_nothing("most are late", Webhook::ONE_CORE, |rng| {
        [waits(rng, 4.0, 0.2, 20.0, 2.0, 30.0), waits(rng, 0.5, 0.2, 5.0, 0.0, 30.0)]
    })
    .await;
    assert_loses_nothing("most hang", Webhook::ONE_CORE, |rng| {
        [waits(rng, 1000.0, 0.2, 10.0, 5.0, 30.0), waits(rng, 0.2, 0.2, 0.5, 0.0, 30.0)]
    })
    .await;
    let frozen = Webhook { freeze: (4.0, 9.0), ..Webhook::ONE_CORE };
    assert_loses_nothing("a jump after a freeze", frozen, |rng| {
        [waits(rng, 0.5, 0.2, 10.0, 0.0, 12.0), waits(rng, 0.5, 0.2, 100.0, 12.0, 16.0)]
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_limit_from_an_overload_does_not_outlast_bursts_of_dear_reviews() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut writes = stream(rng, computing(0.05), 5.0, 0.0, 3.0);
        writes.extend(stream(rng, computing(0.05), 40.0, 3.0, 8.0));
        for at in [16.0, 24.0, 32.0] {
            writes.extend(waits(rng, 2.0, 0.2, 400.0, at, at + 0.1));
        }
        let mut ended = run(Webhook::ONE_CORE, MaxConcurrency::Auto, &writes).await;
        // The first burst meets the limit.
        ended.retain(|(write, _)| write.at >= 24.0);
        assert_eq!(verdicts(&ended), ended.len() as f64, "seed {seed}");
    }
}

/// Only a trial can tell this from overload.
#[tokio::test(start_paused = true)]
async fn a_webhook_that_grows_slower_by_itself_loses_no_more_than_one_trial_costs() {
    for (seed, rate) in (0..2 * SEEDS).zip([8.0, 40.0].into_iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let mut writes = stream(rng, waiting(0.0), rate, 0.0, 25.0);
        for write in &mut writes {
            write.waits = (0.2 * (write.at - 5.0)).clamp(0.005, 1.8) * (0.8 + 0.4 * rng.f64());
        }
        let share = verdicts(&run(Webhook::ONE_CORE, MaxConcurrency::Auto, &writes).await)
            / writes.len() as f64;
        assert!(share >= 0.95, "seed {seed}: {share}");
    }
}

#[tokio::test(start_paused = true)]
async fn under_random_loads_none_waits_beside_room_and_none_starves() {
    for seed in 0..4 * SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let max = if seed % 2 == 0 { MaxConcurrency::Auto } else { fixed(rng.usize(1..6)) };
        // A modest tenant among greedy ones, whose calls take all sorts of times.
        let modest = (0..15).map(|n| Write { at: f64::from(n), ..computing(0.005) });
        let mut writes: Vec<_> = modest.collect();
        for tenant in 1..rng.u64(2..6) {
            let write = Write { tenant, waits: 0.1 * rng.f64(), ..computing(0.02 * rng.f64()) };
            let (rate, from) = (10.0 + 40.0 * rng.f64(), 2.0 + 5.0 * rng.f64());
            writes.extend(stream(rng, write, rate, from, from + 8.0));
        }
        let world = World::new(THROTTLED, max, TIMEOUT);
        let queue = world.queue.clone().unwrap();
        let watch = async {
            loop {
                // Twice, since a call that has just run out of time is about to leave.
                let before = queue.load();
                sleep(seconds(0.001)).await;
                let load = queue.load();
                let has_room =
                    |load: super::Load| load.limit.is_none_or(|limit| load.in_flight < limit);
                assert!(
                    !(has_room(before) && has_room(load) && before.waiting > 0 && load.waiting > 0),
                    "seed {seed}: {load:?}"
                );
                if let MaxConcurrency::Fixed(limit) = max {
                    assert!(load.in_flight <= limit.get(), "seed {seed}: {load:?}");
                }
            }
        };
        let ended = tokio::select! {
            ended = world.run(&writes) => ended,
            never = watch => never,
        };
        // A modest write can be slowed by the calls that were sent before there was a limit.
        let sent = world.sent.lock().unwrap().iter().filter(|write| write.tenant == 0).count();
        let answered = ended.iter().filter(|(write, took)| write.tenant == 0 && took.is_some());
        assert!(sent == 15 && answered.count() >= 13, "seed {seed}");
        sleep(seconds(60.0)).await;
        queue.maintain();
        let load = queue.load();
        assert_eq!((load.in_flight, load.waiting), (0, 0));
        assert_eq!(load.limit.is_none(), max == MaxConcurrency::Auto, "seed {seed}");
    }
}

fn ticket(tenant: u64) -> Ticket {
    let timeout = seconds(TIMEOUT);
    let deadline = Instant::now() + timeout;
    Ticket { tenant, path: 0, deadline, timeout, slow_handshake: None, yields: false }
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_caller_has_left_keeps_its_place_for_one_more_timeout() {
    let queue = Queue::new(fixed(1)).unwrap();
    let place = queue.enter(ticket(0)).await;
    let call = place.run(|_| std::future::pending::<Result<(), ()>>(), |_| true);
    assert!(timeout(seconds(1.0), call).await.is_err());
    drop(place);
    sleep(seconds(2.0 * TIMEOUT - 1.1)).await;
    assert_eq!(queue.load().in_flight, 1);
    sleep(seconds(0.2)).await;
    assert_eq!(queue.load().in_flight, 0);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_goes_last_and_a_place_given_to_a_caller_who_left_is_passed_on() {
    let queue = Queue::new(fixed(1)).unwrap();
    let first = queue.enter(ticket(0)).await;
    let mut dry_run = Box::pin(queue.enter(Ticket { yields: true, ..ticket(1) }));
    let mut real = Box::pin(queue.enter(ticket(2)));
    assert!(timeout(seconds(0.1), &mut dry_run).await.is_err());
    assert!(timeout(seconds(0.1), &mut real).await.is_err());
    drop(first);
    assert!(timeout(seconds(0.1), &mut dry_run).await.is_err());
    drop(real);
    assert!(timeout(seconds(0.1), dry_run).await.is_ok());
}
