//! Writes a mutator's response as the reply that a webhook would send, so that one path puts
//! hidden fields back, protects and checks for both.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Serialize;
use serde_json::json;

use super::response::Verdict;
use super::{Object, Response};
use crate::engine::json::{Kind, Node};
use crate::engine::review::{KIND, ResendReason, Review, View, encode_patch};
use crate::engine::{Error, patch};

/// The AdmissionReview that says `response` about this view of `review`.
pub(crate) fn answer(review: &Review, view: View, response: Response) -> Result<Bytes, Error> {
    let Response { verdict, warnings, audit_annotations } = response;
    let (status, patch) = match verdict {
        Verdict::Denied { code, message } => (Some(Status { code, message }), None),
        Verdict::Allowed { shown: None, edited: None } => (None, None),
        Verdict::Allowed { shown: Some(shown), edited: Some(edited) } => {
            (None, patch_between(&shown, &edited, review, view)?)
        }
        Verdict::Allowed { shown: None, .. } => {
            return Err(Error::new("a request that came without an object cannot be given one"));
        }
        Verdict::Allowed { edited: None, .. } => {
            return Err(Error::new("the object was taken out of the request and not put back"));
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
    serde_json::to_vec(&reply).map(Bytes::from).map_err(Error::new)
}

fn patch_between(
    shown: &Node,
    edited: &Object,
    review: &Review,
    view: View,
) -> Result<Option<Bytes>, Error> {
    if edited.root().kind() != Kind::Object {
        return Err(Error::new("the object was replaced by something that is not an object"));
    }
    // Saying just what was meant gets the mutator a second call, with nothing hidden.
    let by_rule = !(review.rules().drop.is_empty() && review.rules().keep.is_empty());
    if view == View::Trimmed && (by_rule || !edited.missed_removals().is_empty()) {
        let object = review.object(true)?;
        if let Some(path) = object.first_hidden(edited.missed_removals()) {
            return Ok(Some(json!([{"op": "remove", "path": path}]).to_string().into()));
        }
        // As an `add`, a `{}` would be taken for a typed struct's filler, and discarded.
        if !edited.may_hold_filler()
            && object.restore(edited.root()).err() == Some(ResendReason::HiddenOverwritten)
        {
            let root = edited.root().to_bytes();
            return Ok(Some(
                [br#"[{"op":"replace","path":"","value":"#, &*root, b"}]"].concat().into(),
            ));
        }
    }
    // Only a container that lost a field, or holds one that did, is no longer plain text.
    let holds_hidden = |node: &Node| node.raw().is_none();
    let diff = patch::diff(shown, edited.root(), &holds_hidden).map_err(Error::new)?;
    Ok((diff.ops > 0).then_some(diff.text))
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

#[derive(Serialize)]
struct Status {
    code: u16,
    message: String,
}
