//! Sends reviews to a webhook as dry runs: to time it, or to learn what it reads.

pub mod answer;
pub mod client;
pub mod generate;
pub mod latency;
pub mod sample;
