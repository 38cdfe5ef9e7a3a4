use futures_util::FutureExt;
use proptest::prelude::*;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::*;
use crate::proxy::wire::Buffer;

const MIB: usize = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

/// Receives `length` bytes, `step` at a time, with a pause after each.
async fn receive(budget: Arc<Budget>, length: usize, step: usize, pause: Duration) -> Bytes {
    let mut buffer = Buffer::new(&budget, length, Claim::Review);
    for chunk in vec![7; length].chunks(step) {
        buffer.wait_for_room(chunk.len()).await.unwrap();
        buffer.append(chunk, length).unwrap();
        assert!(budget.held() <= budget.largest_review() / 8 * 9);
        sleep(pause).await;
    }
    buffer.freeze()
}

/// A body that arrives at once, and has had the time to be taken.
async fn arrive(budget: &Arc<Budget>, length: usize) -> JoinHandle<Bytes> {
    let body = tokio::spawn(receive(budget.clone(), length, length, Duration::ZERO));
    sleep(SECOND).await;
    body
}

fn filled(budget: &Arc<Budget>, expected: usize, length: usize) -> Buffer {
    let mut buffer = Buffer::new(budget, expected, Claim::Review);
    buffer.append(&vec![7; length], expected).unwrap();
    buffer
}

#[test]
fn reviews_leave_room_for_replies() {
    let budget = Budget::new(8 * MIB, MIB);
    let fits = |length, claim| Buffer::with_room(&budget, length, claim);
    let review = fits(7 * MIB, Claim::Review).unwrap().freeze();
    assert!(fits(1, Claim::Review).is_none() && budget.charge(MIB).is_none());
    let reply = fits(MIB, Claim::Reply).unwrap();
    assert!(fits(SMALL_BODY + 1, Claim::Reply).is_none());
    assert!(fits(SMALL_BODY, Claim::Reply).is_some());
    let rewritten = budget.adopt(vec![0; MIB].into());
    assert_eq!(budget.held(), 9 * MIB);
    drop((review, reply, rewritten));
    assert_eq!(budget.held(), 0);
}

#[tokio::test(start_paused = true)]
async fn spares_are_reused_empty_make_way_and_expire() {
    let budget = Budget::new(8 * MIB, MIB);
    let spare_bytes = || budget.ledger.locked().spare_bytes;
    drop(filled(&budget, 6 * MIB, 6 * MIB));
    assert_eq!(spare_bytes(), 6 * MIB);

    let similar = Buffer::with_room(&budget, 6 * MIB - 1000, Claim::Review).unwrap();
    assert_eq!((spare_bytes(), similar.as_ref()), (0, &b""[..]));
    drop(similar);
    drop(filled(&budget, 3 * MIB, 3 * MIB));
    budget.release_idle();
    assert_eq!(spare_bytes(), 3 * MIB);

    tokio::time::advance(SPARE_LIFETIME).await;
    budget.release_idle();
    assert_eq!(spare_bytes(), 0);
}

#[test]
fn slow_senders_hold_what_they_sent_and_a_quarter_of_the_budget_in_spares() {
    let budget = Budget::new(8 * MIB, 0);
    drop([(); 8].map(|()| filled(&budget, MIB, MIB)));
    let idle = [(); 50].map(|()| filled(&budget, MIB, 1));
    assert_eq!(budget.held(), 50);
    drop(idle);
    let _slow = [(); 10].map(|()| filled(&budget, MIB, 100_000));
    assert_eq!(budget.held(), 2 * MIB + 8 * 100_000);
}

#[tokio::test(start_paused = true)]
async fn the_oldest_waiter_goes_first_and_only_some_small_bodies_overtake_it() {
    let budget = Budget::new(MIB, 0);
    let in_flight = filled(&budget, 400_000, 400_000).freeze();
    let oldest = arrive(&budget, 800_000).await;
    let younger = arrive(&budget, 300_000).await;
    let mut small = Vec::new();
    for _ in 0..3 {
        small.push(arrive(&budget, 60_000).await);
    }
    let bodies = [&oldest, &younger].into_iter().chain(&small);
    assert_eq!(
        Vec::from_iter(bodies.map(|it| it.is_finished())),
        [false, false, true, true, false]
    );

    drop(in_flight);
    drop(timeout(SECOND, oldest).await.unwrap());
    timeout(SECOND, younger).await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn small_bodies_neither_wait_for_large_ones_nor_hold_them_up() {
    let budget = Budget::new(MIB, 0);
    let in_flight = filled(&budget, MIB, MIB).freeze();
    let (large, small) = (arrive(&budget, MIB).await, arrive(&budget, 60_000).await);
    assert_eq!([large.is_finished(), small.is_finished()], [false, true]);
    drop(in_flight);
    timeout(SECOND, large).await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_body_that_waits_for_a_slow_sender_does_not_stop_the_line() {
    let budget = Budget::new(MIB, 0);
    let _slow = filled(&budget, MIB, 1000);
    let mut huge = Buffer::new(&budget, MIB, Claim::Review);
    let mut waiting = Box::pin(huge.wait_for_room(1000));
    assert!(waiting.as_mut().now_or_never().is_none());
    assert!(arrive(&budget, 500_000).await.is_finished());
}

#[tokio::test(start_paused = true)]
async fn bodies_that_arrive_in_step_are_not_served_one_at_a_time() {
    let (budget, start) = (Budget::new(4 * MIB, 0), Instant::now());
    let mut reviews = JoinSet::new();
    for _ in 0..100 {
        let body = receive(budget.clone(), MIB / 4, 4096, Duration::from_millis(1));
        reviews.spawn(body.then(async |_held| sleep(SECOND).await));
    }
    reviews.join_all().await;
    // Sixteen fit at once, so it takes seven rounds at best.
    assert!(start.elapsed() < 14 * SECOND, "{:?}", start.elapsed());
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]
    #[test]
    fn interleaved_slow_bodies_all_finish(
        bodies in prop::collection::vec((1..=500_000usize, 3000..100_000usize, 0..20u64), 1..20),
    ) {
        let budget = Budget::new(600_000, 100_000);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
            let mut reviews = JoinSet::new();
            for (length, step, pause) in bodies {
                let body = receive(budget.clone(), length, step, Duration::from_millis(pause));
                reviews.spawn(body.map(move |body| assert!(body == vec![7; length])));
            }
            timeout(1000 * SECOND, reviews.join_all()).await.unwrap();
        });
        let ledger = budget.ledger.locked();
        prop_assert_eq!([ledger.held, ledger.arriving, ledger.overtaking, ledger.line.len()], [0; 4]);
    }
}
