//! What `wrap` and `unwrap` have to say, when they succeed and when they refuse.

use std::fmt;

use anyhow::Result;
use indexmap::IndexSet;

/// What a change has to say, besides the changed objects.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Lines for the user to read.
    pub notes: Vec<String>,
    /// The values that the change was worked out from: an object's index, and a JSON Pointer.
    pub(super) inputs: IndexSet<(usize, String)>,
}

impl Outcome {
    pub(super) fn warn(&mut self, text: String) {
        let warning = format!("warning: {text}");
        if !self.notes.contains(&warning) {
            self.notes.push(warning);
        }
    }
}

/// The reasons to refuse a wrap. They are collected, so that one run names them all.
#[derive(Debug, Default, thiserror::Error)]
#[error("{}", .0.join("\n"))]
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
