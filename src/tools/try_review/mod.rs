//! One review, handled as the proxy would handle it, and compared with the answer without a proxy.

mod outcome;
pub mod render;

use self::outcome::Outcome;
use crate::engine::compare::{Answer, Differences, NoAnswer};
use crate::engine::review::View;
use crate::engine::rules::RuleBook;
use crate::tools::replay::answer::call;
use crate::tools::replay::client::{Failure, Target};
use crate::tools::replay::sample::Sample;

/// Sends `whole` as it is and, if the rules hide anything, trimmed.
pub async fn send(target: &Target, whole: &Sample, book: &RuleBook) -> Result<Outcome, Failure> {
    /// How often a difference is checked for being the webhook's own variation.
    const REPEATS: usize = 8;
    let trimmed = whole.under(book.choose(whole.review().facts().at(target.path())));
    let review = trimmed.review();
    let read = |reply: &[u8]| Answer::read(review, View::Original, reply);

    let direct_reply = call(target, whole).await?;
    let direct = read(&direct_reply)?;
    let (mut reply, mut resend) = (direct_reply.clone(), None);
    if review.hides_anything() {
        reply = call(target, &trimmed).await?;
    }
    let rewritten = match review.rewrite(&reply, View::Trimmed) {
        Ok(rewritten) => rewritten,
        Err(reason) => {
            (reply, resend) = (direct_reply, Some(reason));
            review.rewrite(&reply, View::Original).map_err(NoAnswer::from)?
        }
    };
    let sent = rewritten.body.unwrap_or_else(|| reply.clone());
    let answer = read(&sent)?;

    let (found, mut varying) = (direct.differences(&answer), Differences::new());
    for _ in 0..REPEATS {
        if found.is_subset(&varying) {
            break;
        }
        varying.extend(direct.differences(&read(&call(target, whole).await?)?));
    }
    let patch_in = |reply: &[u8]| review.patch_in(reply).map_err(NoAnswer::from);
    Ok(Outcome {
        before: review.object(false).to_bytes(),
        whole_bytes: review.original().len(),
        trimmed_bytes: review.trimmed_len(),
        received_patch: patch_in(&reply)?,
        patch: patch_in(&sent)?,
        differences: &found - &varying,
        varying,
        resend,
        answer,
        direct,
    })
}
