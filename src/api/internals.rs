//! The request path without its sockets, for this project's benchmarks and fuzzers.
//!
//! Not part of the library's interface: anything here may change in any release.

use std::sync::Arc;

use bytes::Bytes;

pub use crate::engine::json::scan::{scalar_value_end, scanners};
use crate::engine::json::{Node, UNLIMITED};
use crate::engine::patch;
use crate::engine::review::{self, View};
use crate::engine::rules::Rules;

pub struct Review(review::Review);

impl Review {
    pub fn read(body: Bytes, rules: &Arc<Rules>) -> Option<Self> {
        review::Review::read(body, |_| rules).ok().map(Self)
    }

    pub fn trimmed(&self) -> Vec<Bytes> {
        self.0.trimmed()
    }

    /// The reply to send for the webhook's `reply` to the trimmed review, or the reason to resend.
    pub fn rewrite(&self, reply: &Bytes) -> Result<Bytes, &'static str> {
        let rewritten =
            self.0.rewrite(reply, View::Trimmed).map_err(patch::ResendReason::reason)?;
        Ok(rewritten.body.unwrap_or_else(|| reply.clone()))
    }
}

pub fn is_json(text: &[u8]) -> bool {
    crate::engine::json::validate(text).is_ok()
}

/// Applies a patch as kube-apiserver would.
pub fn apply(document: Bytes, patch: Bytes) -> Option<Bytes> {
    let patched = patch::apply(
        &Node::parse(document).ok()?,
        &patch::parse(&patch, UNLIMITED).ok()?,
        UNLIMITED,
    );
    patched.ok().map(|node| node.to_bytes())
}
