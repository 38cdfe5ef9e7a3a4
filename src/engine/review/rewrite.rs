//! Turns the reply to a trimmed review into the reply to the whole one.

use bytes::Bytes;

use super::reply::{Reply, Verdict};
use super::{Review, View};
use crate::engine::json::{Children, Kind, Node, Room, TreeError};
use crate::engine::patch::{self, Hidden, ResendReason};

#[derive(Clone, Debug, Default)]
pub struct Rewritten {
    /// The reply to send, or `None` to relay the webhook's own.
    pub body: Option<Bytes>,
    /// `None` if the reply cannot be read, or the server will refuse it.
    pub allowed: Option<bool>,
    /// The webhook's patch, if it sent one that could be applied.
    pub received: Option<PatchSize>,
    /// What is sent for it, which may be nothing. Set whenever `received` is.
    pub sent: Option<PatchSize>,
    /// How many removed fields were put back.
    pub protected: usize,
    /// There is something to protect, and the reply could not be followed to do so.
    pub unprotected: bool,
}

impl Rewritten {
    /// For a reply that is relayed though it could not be followed.
    pub fn unread(review: &Review) -> Self {
        Self { unprotected: !review.rules().protect.is_empty(), ..Self::default() }
    }

    /// For a reply that allows, and is relayed with its patch.
    fn as_received(patch: PatchSize) -> Self {
        Self { allowed: Some(true), received: Some(patch), sent: Some(patch), ..Self::default() }
    }
}

/// The most memory that the work on one answer may take. The corpus's largest pod needs a seventh.
pub const MAX_WORK_BYTES: usize = 48 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PatchSize {
    pub ops: usize,
    pub bytes: usize,
}

impl Review {
    /// Takes the body of a reply with status 200 to 206.
    ///
    /// A doubt means that the webhook has to be asked again with the original bytes. There is
    /// none if it has seen those already: its reply is then left for the server to judge.
    pub fn rewrite(&self, reply: &Bytes, view: View) -> Result<Rewritten, ResendReason> {
        match self.rewrite_within(reply, view, &Room::of(MAX_WORK_BYTES)) {
            // Where asking again would not help, the patch stays as it is, followed by the ops that
            // put protected fields back. For a Secret those would hold its values.
            Err(ResendReason::TooCostly) => {
                let unread = self.settle(Err(ResendReason::TooCostly), view)?;
                if !unread.unprotected || self.facts().is_secret() {
                    return Ok(unread);
                }
                Ok(self.append_protection(reply, &Room::of(MAX_WORK_BYTES)).unwrap_or(unread))
            }
            rewritten => self.settle(rewritten, view),
        }
    }

    /// The patch in a reply that allows.
    pub fn patch_in(&self, reply: &[u8]) -> Result<Option<Bytes>, ResendReason> {
        Ok(match Reply::read(reply)?.verdict(self.facts())? {
            Verdict::Allowed { patch } => patch,
            Verdict::Denied | Verdict::Refused => None,
        })
    }

    /// Drops a reason to resend where that would show the webhook nothing new.
    pub fn settle(
        &self,
        rewritten: Result<Rewritten, ResendReason>,
        view: View,
    ) -> Result<Rewritten, ResendReason> {
        match rewritten {
            Err(_) if view != View::Trimmed || !self.hides_anything() => {
                Ok(Rewritten::unread(self))
            }
            rewritten => rewritten,
        }
    }

    pub(in crate::engine) fn rewrite_within(
        &self,
        reply: &Bytes,
        view: View,
        room: &Room,
    ) -> Result<Rewritten, ResendReason> {
        let reply = Reply::read_within(reply, room)?;
        let relayed = |allowed| Rewritten { allowed, ..Rewritten::default() };
        let text = match reply.verdict(self.facts())? {
            Verdict::Refused => return Ok(relayed(None)),
            Verdict::Denied => return Ok(relayed(Some(false))),
            Verdict::Allowed { patch: None } => return Ok(relayed(Some(true))),
            Verdict::Allowed { patch: Some(text) } => text,
        };
        let ops = patch::parse(&text, room)?;
        let as_received = Rewritten::as_received(PatchSize { ops: ops.len(), bytes: text.len() });
        if view == View::Original && self.rules().protect.is_empty() {
            return Ok(as_received);
        }
        if ops.is_empty() {
            let body = Some(reply.splice(&[], &[], room)?);
            return Ok(Rewritten { body, sent: Some(PatchSize::default()), ..as_received });
        }

        let object = self.hidden(view == View::Trimmed, room)?;
        let mut result = object.apply(&ops)?;
        let (protected, warnings) = self.protect(&object, &mut result, room)?;
        if view == View::Original && protected == 0 {
            return Ok(as_received);
        }
        let is_secret = self.facts().is_secret();
        let to_store = without_null_timestamp(object.whole(), &result, room)?;
        let minimal = object.patch_to(&to_store, !is_secret)?;
        // A `move` or a `copy` names a value that our patch would write out.
        let reveals =
            is_secret && patch::adds_values(&patch::parse(&minimal.text, room)?, &ops, room)?;
        let is_longer = minimal.ops > 0 && text.len() < minimal.text.len();
        if (is_longer || reveals) && object.leads_to(&ops, &result)? {
            return Ok(as_received);
        }
        if reveals {
            return Err(ResendReason::SecretValue);
        }
        let sent = if minimal.ops > 0 { &*minimal.text } else { &[] };
        Ok(Rewritten {
            body: Some(reply.splice(sent, &warnings, room)?),
            sent: Some(PatchSize { ops: minimal.ops, bytes: sent.len() }),
            protected,
            ..as_received
        })
    }

    fn append_protection(&self, reply: &Bytes, room: &Room) -> Result<Rewritten, ResendReason> {
        let reply = Reply::read_within(reply, room)?;
        let Verdict::Allowed { patch: Some(text) } = reply.verdict(self.facts())? else {
            return Err(ResendReason::Unreadable);
        };
        let (ops, object) = (patch::parse(&text, room)?, self.hidden(false, room)?);
        let patched = object.apply(&ops)?;
        let mut result = patched.clone();
        let (protected, warnings) = self.protect(&object, &mut result, room)?;
        let as_received = Rewritten::as_received(PatchSize { ops: ops.len(), bytes: text.len() });
        if protected == 0 {
            return Ok(as_received);
        }
        let added = patch::diff(&patched, &result, &|_| true, room)?;
        let own = text.trim_ascii_end().strip_suffix(b"]").ok_or(ResendReason::Unreadable)?;
        room.spend(own.len() + added.text.len())?;
        let both = Bytes::from([own, b",", &added.text[1..]].concat());
        if !object.leads_to(&patch::parse(&both, room)?, &result)? {
            return Err(ResendReason::CheckFailed);
        }
        Ok(Rewritten {
            body: Some(reply.splice(&both, &warnings, room)?),
            sent: Some(PatchSize { ops: ops.len() + added.ops, bytes: both.len() }),
            protected,
            ..as_received
        })
    }

    /// Puts back into `result` what the rules protect. Gives the number of fields, and warnings.
    fn protect(
        &self,
        object: &Hidden<'_>,
        result: &mut Node,
        room: &Room,
    ) -> Result<(usize, Vec<String>), TreeError> {
        let paths = &self.rules().protect;
        let counts = patch::protect(paths, object.whole(), result, room)?;
        let mut warnings = Vec::new();
        for (path, _) in paths.iter().zip(&counts).filter(|(_, count)| **count > 0) {
            warnings.push(format!("hooktrim kept {path}, which the webhook removed"));
        }
        Ok((counts.iter().sum(), warnings))
    }
}

/// Older Go types write `"creationTimestamp":null` into every new object. The server stores the
/// same without it, and a call that returns no patch costs it about half as much.
fn without_null_timestamp(original: &Node, result: &Node, room: &Room) -> Result<Node, TreeError> {
    const NAME: &str = "creationTimestamp";
    let mut result = result.clone();
    if let (Some(before), Some(after)) =
        (original.field("metadata", room)?, result.field("metadata", room)?)
        && !before.ptr_eq(after)
        && after.field(NAME, room)?.is_some_and(|time| time.kind() == Kind::Null)
        && before.field(NAME, room)?.is_none()
        && let Some(Children::Object(fields)) = result.children_mut(room)?
        && let Some(metadata) = fields.get_mut("metadata")
        && let Some(Children::Object(metadata)) = metadata.children_mut(room)?
    {
        metadata.remove(NAME);
    }
    Ok(result)
}
