//! An AdmissionReview and its reply, as bytes: what to cut from one and splice into the other.

mod cut;
mod envelope;
mod outcome;
mod path;
mod reply;
mod rewrite;
mod rule_book;
#[cfg(feature = "rules-file")]
mod rule_file;
mod rules;
#[cfg(test)]
mod tests;

pub use cut::Cuts;
pub use envelope::{Facts, KIND, NotAReview, Review, announces_review};
pub use outcome::Outcome;
pub use path::RulePath;
pub use reply::encode_patch;
pub use rewrite::{PatchSize, Rewritten, View};
#[cfg(feature = "cli")]
pub use rule_book::OPERATIONS;
pub use rule_book::{Match, RuleBook};
pub use rules::{ManagedFields, Rules};

pub use crate::patch::Doubt;
