//! Counts the memory that one piece of work spends on trees, and stops it at a limit.
//!
//! A node takes far more memory than the two bytes of a `1,`, so the size of a text bounds nothing.
//! Whatever opens a value is therefore given a [`Room`]. What is freed is not given back, so the
//! count is never less than the peak.

use std::cell::Cell;

use super::TreeError;

/// How many bytes are left, if there is a limit.
pub struct Room(Option<Cell<usize>>);

/// For files, and for what a mutator's own code opens.
pub const UNLIMITED: &Room = &Room(None);

impl Room {
    pub fn of(bytes: usize) -> Self {
        Self(Some(Cell::new(bytes)))
    }

    #[cfg(test)]
    pub fn left(&self) -> Option<usize> {
        self.0.as_ref().map(Cell::get)
    }

    /// Counts memory that is about to be taken.
    #[inline]
    pub fn spend(&self, bytes: usize) -> Result<(), TreeError> {
        if let Some(left) = &self.0 {
            left.set(left.get().checked_sub(bytes).ok_or(TreeError::TooCostly)?);
        }
        Ok(())
    }
}
