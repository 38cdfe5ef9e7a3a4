//! The reasons to refuse a wrap. They are collected, so that one run names them all.

use std::fmt;

use anyhow::Result;

#[derive(Debug, Default, thiserror::Error)]
pub struct Problems(pub Vec<String>);

impl Problems {
    pub fn add(&mut self, problem: impl fmt::Display) {
        let problem = format!("{problem:#}");
        if !self.0.contains(&problem) {
            self.0.push(problem);
        }
    }

    /// The value, unless there is a problem to note instead.
    pub fn check<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.join("\n").fmt(formatter)
    }
}
