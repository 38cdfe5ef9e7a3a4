//! Sends reviews to a webhook as dry runs: to time it, or to learn what it reads.

pub mod advise;
mod answer;
pub mod bench;
pub mod client;
mod difference;
pub mod generate;
pub mod latency;
pub mod render;
pub mod sample;
