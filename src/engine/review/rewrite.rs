//! Turns the reply to a trimmed review into the reply to the whole one.

use bytes::Bytes;

use super::reply::{Reply, Verdict};
use super::{Cuts, Review, View};
use crate::engine::json::{Malformed, Node, Reader, allowance};
use crate::engine::patch::{self, Hidden, Op, ResendReason};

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
}

/// The most memory that the work on one answer may take. The corpus's largest pod needs a tenth.
pub const MAX_WORK_BYTES: usize = 64 << 20;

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
        let (rewritten, _) = allowance::within(MAX_WORK_BYTES, || self.try_rewrite(reply, view));
        rewritten.map_or_else(|| self.rewrite_coarsely(reply, view), |it| self.settle(it, view))
    }

    /// For a reply that costs too much to rewrite. Where asking again would not help, its patch
    /// stays as it is, followed by the ops that put protected fields back.
    pub fn rewrite_coarsely(&self, reply: &Bytes, view: View) -> Result<Rewritten, ResendReason> {
        let unread = self.settle(Err(ResendReason::TooCostly), view)?;
        // Those ops would hold a Secret's values.
        if !unread.unprotected || self.facts().is_secret() {
            return Ok(unread);
        }
        let (protected, _) = allowance::within(MAX_WORK_BYTES, || self.append_protection(reply));
        Ok(protected.and_then(Result::ok).unwrap_or(unread))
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

    fn try_rewrite(&self, reply: &Bytes, view: View) -> Result<Rewritten, ResendReason> {
        let reply = Reply::read(reply)?;
        let relayed = |allowed| Rewritten { allowed, ..Rewritten::default() };
        let text = match reply.verdict(self.facts())? {
            Verdict::Refused => return Ok(relayed(None)),
            Verdict::Denied => return Ok(relayed(Some(false))),
            Verdict::Allowed { patch: None } => return Ok(relayed(Some(true))),
            Verdict::Allowed { patch: Some(text) } => text,
        };
        let ops = patch::parse(&text)?;
        let received = Some(PatchSize { ops: ops.len(), bytes: text.len() });
        let as_received = Rewritten { received, sent: received, ..relayed(Some(true)) };
        if view == View::Original && self.rules().protect.is_empty() {
            return Ok(as_received);
        }
        if ops.is_empty() {
            let body = Some(reply.splice(None, &[])?);
            return Ok(Rewritten { body, sent: Some(PatchSize::default()), ..as_received });
        }

        let object = self.object(view == View::Trimmed)?;
        let mut result = object.apply(&ops)?;
        let protection = self.protect(&object, &ops, &mut result)?;
        if view == View::Original && protection.count == 0 {
            return Ok(as_received);
        }
        let is_secret = self.facts().is_secret();
        let minimal = object.patch_to(&result, !is_secret)?;
        // A `move` or a `copy` names a value that our patch would write out.
        let reveals = is_secret && patch::adds_values(&patch::parse(&minimal.text)?, &ops)?;
        let is_longer = minimal.ops > 0 && text.len() < minimal.text.len();
        if (is_longer || reveals) && object.leads_to(&ops, &result) {
            return Ok(as_received);
        }
        if reveals {
            return Err(ResendReason::SecretValue);
        }
        let sent = (minimal.ops > 0).then_some(&*minimal.text);
        Ok(Rewritten {
            body: Some(reply.splice(sent, &protection.warnings)?),
            sent: Some(PatchSize { ops: minimal.ops, bytes: sent.map_or(0, <[u8]>::len) }),
            protected: protection.count,
            ..as_received
        })
    }

    fn append_protection(&self, reply: &Bytes) -> Result<Rewritten, ResendReason> {
        let text = self.patch_in(reply)?.ok_or(ResendReason::Unreadable)?;
        let (ops, object) = (patch::parse(&text)?, self.object(false)?);
        let patched = object.apply(&ops)?;
        let mut result = patched.clone();
        let protection = self.protect(&object, &ops, &mut result)?;
        let received = Some(PatchSize { ops: ops.len(), bytes: text.len() });
        let as_received =
            Rewritten { allowed: Some(true), received, sent: received, ..Rewritten::default() };
        if protection.count == 0 {
            return Ok(as_received);
        }
        let added = patch::diff(&patched, &result, &|_| true)?;
        let own = text.trim_ascii_end().strip_suffix(b"]").ok_or(ResendReason::Unreadable)?;
        let both = Bytes::from([own, b",", &added.text[1..]].concat());
        if !object.leads_to(&patch::parse(&both)?, &result) {
            return Err(ResendReason::CheckFailed);
        }
        Ok(Rewritten {
            body: Some(Reply::read(reply)?.splice(Some(&both), &protection.warnings)?),
            sent: Some(PatchSize { ops: ops.len() + added.ops, bytes: both.len() }),
            protected: protection.count,
            ..as_received
        })
    }

    /// Puts back into `result` what the rules protect.
    fn protect(
        &self,
        object: &Hidden<'_>,
        ops: &[Op<'_>],
        result: &mut Node,
    ) -> Result<Protection, Malformed> {
        let mut protection = Protection::default();
        let Some(span) = object.whole().source() else { return Ok(protection) };
        for path in &self.rules().protect {
            let marks = Cuts::find(&mut Reader::new(self.original(), span.range().start), path)?;
            let count = patch::protect(object.whole(), &marks, ops, result)?;
            if count > 0 {
                protection.count += count;
                protection
                    .warnings
                    .push(format!("hooktrim kept {path}, which the webhook removed"));
            }
        }
        Ok(protection)
    }
}

#[derive(Default)]
struct Protection {
    count: usize,
    warnings: Vec<String>,
}
