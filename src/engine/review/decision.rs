//! Writes what a mutator or a function decided as the reply that a webhook would send, so that one
//! path puts hidden fields back, protects and checks for all three.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Serialize;

use super::envelope::{Review, View};
use super::reply::Reply;
use super::rewrite::MAX_WORK_BYTES;
use super::status::Status;
use crate::engine::json::{Children, Kind, Node, Reader, Room, compact, validate};
use crate::engine::patch::{self, Diff, ResendReason};
use crate::engine::rules::ManagedFields;
use crate::engine::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub struct Decision {
    pub ruling: Ruling,
    pub warnings: Vec<String>,
    pub audit_annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub enum Ruling {
    /// A mutator's, with the object as it was shown, and as it came back.
    Allow {
        shown: Option<Node>,
        edit: Option<Edit>,
    },
    /// A function's, with the JSON object that it answered. See [`Ruling::returned`].
    Returned(Bytes),
    Deny(Status),
}

/// Why a function's answer is not the mutated object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadAnswer {
    NotAnObject,
    WholeRequest,
}

#[derive(Clone, Debug)]
pub struct Edit {
    pub object: Node,
    /// Each pointer that a mutator removed, or tried to.
    pub removals: Vec<String>,
}

impl From<Ruling> for Decision {
    fn from(ruling: Ruling) -> Self {
        Self { ruling, warnings: Vec::new(), audit_annotations: BTreeMap::new() }
    }
}

impl Ruling {
    /// Allows, with the object that a function answered. This builds no tree.
    pub fn returned(text: Bytes) -> Result<Self, BadAnswer> {
        validate(&text).map_err(|_| BadAnswer::NotAnObject)?;
        let mut is_request = false;
        let read = Reader::new(&text, 0).fields(|reader, key| {
            // A request's `kind` is an object, and an object's is a string.
            is_request |= key.name == "kind" && reader.peek() == Some(b'{');
            reader.skip().map(drop)
        });
        match read {
            Err(_) => Err(BadAnswer::NotAnObject),
            Ok(()) if is_request => Err(BadAnswer::WholeRequest),
            Ok(()) => Ok(Self::Returned(text)),
        }
    }
}

impl Decision {
    /// The AdmissionReview that says this about one view of `review`.
    pub fn into_reply(
        self,
        review: &Review,
        view: View,
    ) -> Result<Result<Bytes, ResendReason>, Error> {
        let Self { ruling, warnings, audit_annotations } = self;
        let trimmed = view == View::Trimmed && review.hides_anything();
        let refusal = |cause| Err(ErrorKind::Patch.error(cause));
        let mut status = None;
        let diff = match ruling {
            Ruling::Deny(denial) => {
                status = Some(denial);
                None
            }
            Ruling::Allow { shown: None, edit: None } => None,
            Ruling::Allow { shown: None, .. } => {
                return refusal("a request that came without an object cannot be given one");
            }
            Ruling::Allow { edit: None, .. } => {
                return refusal("the object was taken out of the request and not put back");
            }
            Ruling::Allow { edit: Some(edit), .. } if edit.object.kind() != Kind::Object => {
                return refusal("the object was replaced by something that is not an object");
            }
            Ruling::Allow { shown: Some(shown), edit: Some(edit) } => {
                Some(diff_of_edit(review, trimmed, shown, edit))
            }
            // What is being deleted cannot be changed.
            Ruling::Returned(_) if review.object(false).kind() != Kind::Object => None,
            Ruling::Returned(text) => Some(diff_of_answer(review, trimmed, text)),
        };
        let patch = match diff {
            Some(Ok(diff)) if diff.ops > 0 => diff.text,
            Some(Ok(_)) | None => Bytes::new(),
            Some(Err(reason)) if trimmed && reason != ResendReason::Unreadable => {
                return Ok(Err(reason));
            }
            Some(Err(reason)) => return Err(ErrorKind::Patch.error(reason)),
        };
        let fields = Remarks { allowed: status.is_none(), status, warnings, audit_annotations };
        let text = serde_json::to_vec(&fields).map_err(|error| ErrorKind::Encode.error(error))?;
        let without_braces = [&text[1..text.len() - 1], b","].concat();
        Ok(Ok(Reply::write(review.facts(), &without_braces, &patch)))
    }
}

fn diff_of_edit(
    review: &Review,
    trimmed: bool,
    shown: Node,
    edit: Edit,
) -> Result<Diff, ResendReason> {
    let room = &Room::of(MAX_WORK_BYTES);
    // A diff of the trimmed object would not show a removal of a hidden field, a `{}` that is meant
    // to replace one, or a new element or parent that looks like the old one.
    let hides_more =
        review.rules().names_paths() || review.rules().managed_fields != ManagedFields::Drop;
    if trimmed && (hides_more || !edit.removals.is_empty()) {
        review.hidden(true, room)?.check_edit(&edit.object, &edit.removals)?;
    }
    match diff(review, &shown, &edit.object, room) {
        Err(ResendReason::TooCostly) if !trimmed => {
            // As text, so that the trees are freed first.
            drop(shown);
            let text = edit.object.to_bytes();
            drop(edit);
            coarse_diff(review, text)
        }
        diff => diff,
    }
}

fn diff_of_answer(review: &Review, trimmed: bool, text: Bytes) -> Result<Diff, ResendReason> {
    let room = &Room::of(MAX_WORK_BYTES);
    // For a copy of the answer without its whitespace, and one of the trimmed object.
    room.spend(text.len() + if trimmed { review.trimmed_len() } else { 0 })?;
    let text = compact(text);
    let is_fragile = patch::has_fragile_numbers(&review.object(trimmed).to_bytes())?;
    let exact = || {
        let (shown, mut answer) = (review.object(trimmed), Node::trusted(text.clone())?);
        if is_fragile {
            patch::undo_rounding(&shown, &mut answer, room)?;
        }
        diff(review, &shown, &answer, room)
    };
    match exact() {
        // A coarse patch would hold the rounded numbers.
        Err(ResendReason::TooCostly) if !trimmed && !is_fragile => coarse_diff(review, text),
        diff => diff,
    }
}

fn diff(review: &Review, shown: &Node, edited: &Node, room: &Room) -> Result<Diff, ResendReason> {
    // Only a container that lost a field, or holds one that did, is no longer plain text.
    let is_secret = review.facts().is_secret();
    let diff = patch::diff(shown, edited, &|node| is_secret || node.raw().is_none(), room)?;
    // For the patch in base64, and the reply around that.
    room.spend(4 * diff.text.len())?;
    Ok(diff)
}

/// Replaces whole each top-level container that changed, which opens none of them.
fn coarse_diff(review: &Review, edited: Bytes) -> Result<Diff, ResendReason> {
    // Such a patch holds values that did not change, and the audit log may keep it.
    if review.facts().may_hold_credentials() {
        return Err(ResendReason::TooCostly);
    }
    let room = &Room::of(MAX_WORK_BYTES);
    room.spend(edited.len())?;
    let (mut shown, edited) = (review.object(false), Node::trusted(edited)?);
    if let (Some(Children::Object(before)), Some(after)) =
        (shown.children_mut(room)?, edited.fields(room)?)
    {
        for (name, new) in after.iter() {
            if matches!(new.kind(), Kind::Object | Kind::Array)
                && let Some(old) = before.get_mut(name)
                && old.raw() != new.raw()
            {
                *old = Node::null();
            }
        }
    }
    diff(review, &shown, &edited, room)
}

/// A response but for its uid and patch.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Remarks {
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<String, String>,
}
