//! Writes what a mutator or a function decided as the reply that a webhook would send, so that one
//! path puts hidden fields back, protects and checks for all three.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Serialize;

use super::envelope::View;
use super::envelope::{KIND, Review};
use super::reply::encode_patch;
use super::resend::Attempt;
use super::status::Status;
use crate::engine::json::{Kind, Node};
use crate::engine::patch::{self, ResendReason};
use crate::engine::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub struct Decision {
    pub ruling: Ruling,
    pub warnings: Vec<String>,
    pub audit_annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub enum Ruling {
    /// With the object as it was shown, and as it came back.
    Allow {
        shown: Option<Node>,
        edit: Option<Edit>,
    },
    Deny(Status),
}

#[derive(Clone, Debug)]
pub struct Edit {
    pub object: Node,
    /// Each pointer that a mutator removed, or tried to. `None` if the object was encoded anew by
    /// other code, which leaves no trace of how it was edited.
    pub removals: Option<Vec<String>>,
}

impl From<Ruling> for Decision {
    fn from(ruling: Ruling) -> Self {
        Self { ruling, warnings: Vec::new(), audit_annotations: BTreeMap::new() }
    }
}

impl Decision {
    /// The AdmissionReview that says this about one view of `review`.
    pub fn into_reply(self, review: &Review, view: View) -> Result<Attempt<Bytes>, Error> {
        let Self { ruling, warnings, audit_annotations } = self;
        let (status, patch) = match ruling {
            Ruling::Deny(status) => (Some(status), None),
            Ruling::Allow { shown: None, edit: None } => (None, None),
            Ruling::Allow { shown: Some(shown), edit: Some(edit) } => {
                if edit.object.kind() != Kind::Object {
                    return Err(ErrorKind::Patch
                        .error("the object was replaced by something that is not an object"));
                }
                if view == View::Trimmed
                    && let Some(reason) = edit.touches_hidden(review)?
                {
                    return Ok(Attempt::Resend(reason));
                }
                // Only a container that lost a field, or holds one that did, is no longer plain text.
                let is_secret = review.facts().is_secret();
                let pinned = |node: &Node| is_secret || node.raw().is_none();
                let diff = patch::diff(&shown, &edit.object, &pinned)
                    .map_err(|error| ErrorKind::Patch.error(error))?;
                (None, (diff.ops > 0).then_some(diff.text))
            }
            Ruling::Allow { shown: None, .. } => {
                return Err(ErrorKind::Patch
                    .error("a request that came without an object cannot be given one"));
            }
            Ruling::Allow { edit: None, .. } => {
                return Err(ErrorKind::Patch
                    .error("the object was taken out of the request and not put back"));
            }
        };
        let facts = review.facts();
        let response = AdmissionResponse {
            uid: &facts.uid,
            allowed: status.is_none(),
            status,
            warnings,
            audit_annotations,
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch: patch.as_deref().map(encode_patch),
        };
        let reply = AdmissionReview { kind: KIND, api_version: &facts.api_version, response };
        let text = serde_json::to_vec(&reply).map_err(|error| ErrorKind::Encode.error(error))?;
        Ok(Attempt::Done(text.into()))
    }
}

impl Edit {
    /// Finds what a diff of the trimmed object would not show: a removal of a hidden field, a `{}`
    /// that is meant to replace one, and a new element or parent that looks like an edited one.
    fn touches_hidden(&self, review: &Review) -> Result<Option<ResendReason>, Error> {
        let Some(removals) = &self.removals else { return Ok(None) };
        let by_rule = !(review.rules().drop.is_empty() && review.rules().keep.is_empty());
        if !by_rule && removals.is_empty() {
            return Ok(None);
        }
        Ok(review.object(true)?.check_edit(&self.object, removals).err())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionReview<'a> {
    kind: &'a str,
    api_version: &'a str,
    response: AdmissionResponse<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}
