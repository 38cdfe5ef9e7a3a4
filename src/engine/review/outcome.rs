//! What a reply would lead to in the cluster, so that two replies can be compared.

use bytes::Bytes;

use super::reply::{Reply, Verdict};
use super::rewrite::MAX_NODES;
use super::{Review, View};
use crate::engine::json::Node;
use crate::engine::patch::{self, ResendReason};

#[derive(Clone)]
pub enum Outcome {
    /// With the whole object as it is after the patch.
    Allowed(Node),
    Denied,
    /// The server would refuse the envelope.
    Refused,
    /// The reply cannot be followed. If it answers a trimmed review, it causes a resend.
    Unknown(ResendReason),
}

impl Review {
    /// Takes the body of a reply with status 200 to 206. Protection is left out of account.
    pub fn outcome(&self, reply: &Bytes, view: View) -> Outcome {
        self.try_outcome(reply, view).unwrap_or_else(Outcome::Unknown)
    }

    /// The patch in a reply that allows.
    pub fn patch_in(&self, reply: &[u8]) -> Result<Option<Bytes>, ResendReason> {
        Ok(match Reply::read(reply)?.verdict(self.facts())? {
            Verdict::Allowed { patch } => patch,
            Verdict::Denied | Verdict::Refused => None,
        })
    }

    fn try_outcome(&self, reply: &Bytes, view: View) -> Result<Outcome, ResendReason> {
        Ok(match Reply::read(reply)?.verdict(self.facts())? {
            Verdict::Refused => Outcome::Refused,
            Verdict::Denied => Outcome::Denied,
            Verdict::Allowed { patch: None } => {
                Outcome::Allowed(self.object(false)?.whole().clone())
            }
            Verdict::Allowed { patch: Some(text) } => {
                let ops = patch::parse(text)?;
                let apply = |text: &_| self.object_in(text, view == View::Trimmed)?.apply(&ops);
                Outcome::Allowed(self.within(MAX_NODES, apply)?)
            }
        })
    }
}

impl Outcome {
    /// Stands in a list of differences for the verdict itself. No pointer looks like it.
    pub const VERDICT: &str = "verdict";

    /// The pointers at which the two objects differ, or [`Outcome::VERDICT`]. Never a value.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        match (self, other) {
            (Self::Allowed(left), Self::Allowed(right)) => {
                let ops =
                    patch::diff(left, right, &|_| true).and_then(|diff| patch::parse(diff.text));
                ops.map_or_else(
                    |_| vec![String::new()],
                    |ops| ops.iter().map(|op| op.path().to_owned()).collect(),
                )
            }
            _ if std::mem::discriminant(self) == std::mem::discriminant(other) => Vec::new(),
            _ => vec![Self::VERDICT.to_owned()],
        }
    }
}
