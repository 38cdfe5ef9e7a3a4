//! One view of one review, on its way to a backend.

use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use tokio::time::Instant;

use crate::engine::review::{Review, View};

#[derive(Clone)]
pub(crate) struct Call {
    /// The request's, less the hop-by-hop headers.
    pub(crate) head: Arc<Parts>,
    pub(crate) review: Arc<Review>,
    pub(crate) view: View,
    pub(crate) purpose: Purpose,
    pub(crate) deadline: Instant,
    /// All the time that the request had when it arrived.
    pub(crate) timeout: Duration,
}

/// Why the backend is asked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    First,
    /// `--verify-sample` chose the review, and has it shown whole where it would be trimmed.
    Sample,
    /// The first answer would not do, for this reason.
    Resend(&'static str),
}

impl Call {
    /// The same review in another view.
    pub(crate) fn with(&self, view: View, purpose: Purpose) -> Self {
        Self { view, purpose, ..self.clone() }
    }

    pub(crate) fn path(&self) -> &str {
        self.head.uri.path()
    }

    pub(crate) fn arrived(&self) -> Instant {
        self.deadline - self.timeout
    }

    /// About how many bytes of JSON it takes to work on the object with an answer of this length.
    /// A patch is opened to its leaves, where most of the object stays closed.
    pub(crate) fn work_with(&self, answer: usize) -> usize {
        self.review.trimmed_len() + self.review.index_bytes() + 4 * answer
    }
}
