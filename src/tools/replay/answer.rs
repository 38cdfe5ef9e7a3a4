//! Replies that the API server would act on.

use bytes::Bytes;
use serde::Deserialize;

use super::client::Failure;
use super::difference::{self, Difference, Differences};
use crate::engine::json::Node;
use crate::engine::review::{Outcome, Review, View};

/// A denial, or an admission whose patch applies.
#[derive(Clone)]
pub struct Answer {
    /// The object that would go on to be stored. `None` for a denial.
    object: Option<Node>,
    reply: Bytes,
    pub summary: Summary,
}

#[derive(Clone, Copy)]
pub struct Summary {
    pub allowed: bool,
    pub reply_bytes: usize,
    pub patch_bytes: usize,
    pub patch_ops: usize,
}

impl Answer {
    /// Reads the reply to `review` as it was trimmed. What would make the proxy ask again is a failure.
    pub fn read(review: &Review, reply: Bytes) -> Result<Self, Failure> {
        let view = if review.hides_anything() { View::Trimmed } else { View::Original };
        let object = match review.outcome(&reply, view) {
            Outcome::Allowed(object) => Some(object),
            Outcome::Denied => None,
            Outcome::Refused => return Err(Failure::Refused),
            Outcome::Unknown(doubt) => return Err(doubt.into()),
        };
        let patch = review.rewrite(&reply, view)?.received.unwrap_or_default();
        let summary = Summary {
            allowed: object.is_some(),
            reply_bytes: reply.len(),
            patch_bytes: patch.bytes,
            patch_ops: patch.ops,
        };
        Ok(Self { object, reply, summary })
    }

    pub fn reply(&self) -> &Bytes {
        &self.reply
    }

    /// Whether it admits an object other than the one in `review`.
    pub fn mutates(&self, review: &Review) -> bool {
        let pair = self.object.as_ref().zip(review.object(false).ok());
        pair.is_some_and(|(after, before)| after.equals(before.whole()) == Ok(false))
    }

    /// Where the verdicts or the resulting objects differ.
    pub fn differences(&self, other: &Self) -> Differences {
        match (&self.object, &other.object) {
            (Some(left), Some(right)) => difference::between(left, right),
            (None, None) => Differences::new(),
            _ => [Difference::Verdict].into(),
        }
    }

    /// Also where the two tell the user or the audit log different things.
    /// A denial for another reason is another denial.
    pub fn differences_with_remarks(&self, other: &Self) -> Differences {
        let mut differences = self.differences(other);
        if !differences.contains(&Difference::Verdict) {
            let (left, right) = (self.remarks(), other.remarks());
            differences.extend(
                (self.object.is_none() && left.status != right.status)
                    .then_some(Difference::Reason),
            );
            differences.extend((left.warnings != right.warnings).then_some(Difference::Warnings));
            differences.extend(
                (left.audit_annotations != right.audit_annotations)
                    .then_some(Difference::AuditAnnotations),
            );
        }
        differences
    }

    fn remarks(&self) -> Remarks {
        #[derive(Deserialize)]
        struct Envelope {
            response: Remarks,
        }
        let mut remarks =
            serde_json::from_slice(&self.reply).map(|it: Envelope| it.response).unwrap_or_default();
        // Policy engines report in the order in which their rules happen to finish.
        remarks.warnings.get_or_insert_default().sort();
        remarks.audit_annotations.get_or_insert_default();
        remarks
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remarks {
    status: Option<serde_json::Value>,
    warnings: Option<Vec<String>>,
    audit_annotations: Option<serde_json::Map<String, serde_json::Value>>,
}
