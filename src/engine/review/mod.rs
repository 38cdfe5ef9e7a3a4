//! An AdmissionReview and its reply, as bytes: what to cut from one and splice into the other.

mod cut;
mod envelope;
mod reply;
mod rewrite;

pub use cut::Cuts;
pub use envelope::{Facts, KIND, NotAReview, Review, announces_review};
pub use reply::encode_patch;
pub(super) use reply::{Reply, Verdict};
pub(super) use rewrite::MAX_NODES;
pub use rewrite::{PatchSize, Rewritten, View};

pub use crate::engine::patch::ResendReason;
