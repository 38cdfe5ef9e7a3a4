//! The three parties of a test, and what they send.

mod client;
mod pki;
mod proxy;
mod reviews;
mod webhook;

use std::time::{Duration, Instant};

pub use bytes::Bytes;
pub use serde_json::{Value, json};

pub use self::client::*;
pub use self::pki::*;
pub use self::proxy::*;
pub use self::reviews::*;
pub use self::webhook::*;

/// Generous, since it is only ever reached when something is broken.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Fails the test where it would hang.
pub async fn patiently<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it never finished")
}

/// Moves this runtime's clock on at once. The clock runs between skips: paused, it would leap to
/// the next timer whenever a socket is awaited.
pub async fn skip_seconds(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
    tokio::time::sleep(Duration::from_millis(20)).await;
}
