//! An AdmissionReview and its reply, as bytes: what to cut from one and splice into the other.

mod cut;
mod decision;
mod envelope;
mod reply;
mod request;
mod rewrite;
mod status;

pub use cut::Cuts;
pub use decision::{BadAnswer, Decision, Edit, Ruling};
pub use envelope::{Facts, KIND, NotAReview, Part, Review, View, announces_review};
pub use reply::Reply;
pub(super) use reply::Verdict;
pub use request::{AdmissionRequest, Operation, User};
pub use rewrite::{MAX_WORK_BYTES, PatchSize, Rewritten};
pub use status::{Cause, Status};

pub use crate::engine::patch::ResendReason;
