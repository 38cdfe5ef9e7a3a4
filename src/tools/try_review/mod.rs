//! One review, handled as the proxy would handle it, and compared with the answer without a proxy.

pub mod render;

use std::sync::Arc;

use bytes::Bytes;

use crate::engine::compare::{Answer, Differences, NoAnswer};
use crate::engine::review::{ResendReason, Review, View};
use crate::engine::rules::{ManagedFields, RuleBook};
use crate::engine::variation::{Excuse, Variation};
use crate::tools::replay::answer::call;
use crate::tools::replay::client::{Failure, Target};
use crate::tools::replay::sample::Sample;

pub struct Outcome {
    /// The review, under the rules.
    trimmed: Sample,
    /// What the API server would make of the webhook's reply to the whole review.
    direct: Answer,
    proxied: Proxied,
    /// Between the two answers, but for `varying`.
    differences: Differences,
    varying: Differences,
}

/// What hooktrim makes of a reply.
struct Proxied {
    /// What the API server would make of that in turn.
    answer: Answer,
    received_patch: Option<Bytes>,
    patch: Option<Bytes>,
    /// Why hooktrim would ask again with the whole review, if it would.
    resend: Option<ResendReason>,
}

impl Outcome {
    /// Sends `whole` as it is and, if the rules hide anything, trimmed.
    pub async fn of(target: &Target, whole: &Sample, book: &RuleBook) -> Result<Self, Failure> {
        let whole_reply = &call(target, whole).await?;
        let direct = Answer::read(whole.review(), View::Original, whole_reply)?;

        let mut rules = book.choose(whole.review().facts().at(target.path())).clone();
        let patch = whole.review().rewrite(whole_reply, View::Original).map_err(NoAnswer::from)?;
        if rules.managed_fields == ManagedFields::Auto
            && patch.received.unwrap_or_default().ops == 0
        {
            Arc::make_mut(&mut rules).managed_fields = ManagedFields::Keep;
        }
        let trimmed = whole.under(&rules);
        let review = trimmed.review();
        let reply =
            if review.hides_anything() { &call(target, &trimmed).await? } else { whole_reply };
        let proxied = Proxied::read(review, reply, whole_reply)?;

        let found = direct.differences(&proxied.answer);
        let repeat = async |side| -> Result<Differences, Failure> {
            if side == 0 {
                let again = Answer::read(review, View::Original, &call(target, whole).await?)?;
                return Ok(direct.differences(&again));
            }
            let again = Proxied::read(review, &call(target, &trimmed).await?, whole_reply)?;
            Ok(proxied.answer.differences(&again.answer))
        };
        let mut variation = Variation::new(Default::default(), Excuse::VerdictOnBothSides);
        variation.ask_again(&found, repeat).await?;
        let varying = variation.excused();
        Ok(Self { trimmed, direct, proxied, differences: &found - &varying, varying })
    }

    /// Whether the object is admitted, and the rules change nothing.
    pub fn is_fine(&self) -> bool {
        self.proxied.answer.object.is_some() && self.differences.is_empty()
    }
}

impl Proxied {
    /// `reply` is to the trimmed review. `whole_reply` stands for the answer to a second call.
    fn read(review: &Review, reply: &Bytes, whole_reply: &Bytes) -> Result<Self, NoAnswer> {
        let (reply, rewritten, resend) = match review.rewrite(reply, View::Trimmed) {
            Ok(rewritten) => (reply, rewritten, None),
            Err(reason) => {
                (whole_reply, review.rewrite(whole_reply, View::Original)?, Some(reason))
            }
        };
        let sent = rewritten.body.as_ref().unwrap_or(reply);
        Ok(Self {
            answer: Answer::read(review, View::Original, sent)?,
            received_patch: review.patch_in(reply)?,
            patch: review.patch_in(sent)?,
            resend,
        })
    }
}
