//! Sends reviews to a webhook as dry runs, to time it and to compare its answers.

pub mod answer;
pub mod client;
pub mod generate;
pub mod latency;
pub mod sample;
