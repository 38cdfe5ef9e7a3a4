//! A review as the backend is shown it, less the values that were made up for it.

use aws_lc_rs::digest::{Context, SHA256};
use memchr::memmem;

use super::Fate;
use super::made_up::{self, Found, MadeUp};
use crate::engine::review::{Review, View};

/// Bursts are of small objects, and a larger one would cost more to hash than a miss should.
const MAX_QUESTION: usize = 64_000;

/// SHA-256, so that no caller can make two questions collide.
pub type Digest = [u8; 32];

pub struct Question {
    pub digest: Digest,
    /// Of the same kinds, in the same order, for all questions with this digest.
    pub made_up: Vec<MadeUp>,
}

impl Question {
    /// `context` is all else that must be the same, such as the URL path and the caller's
    /// credentials. It fails if the answer to this review must not be kept.
    pub fn of(review: &Review, view: View, context: &[&[u8]]) -> Result<Self, Fate> {
        if review.facts().may_hold_credentials() {
            return Err(Fate::Credentials);
        }
        if review.len_in(view) > MAX_QUESTION {
            return Err(Fate::TooLarge);
        }
        let text = match view {
            View::Trimmed => review.trimmed().concat().into(),
            View::Whole | View::Original => review.original().clone(),
        };
        let found = made_up::find(&text, review.facts()).or(Err(Fate::Error))?;

        // A copy anywhere else came from the template, and an answer that quotes it would be unclear.
        let value = |found: &Found| &text[found.spans[0].clone()];
        let has_no_other_copy = |one: &Found| {
            let alike = found.iter().filter(|other| value(other) == value(one));
            memmem::find_iter(&text, value(one)).count()
                == alike.map(|it| it.spans.len()).sum::<usize>()
        };
        let (mut made_up, mut holes) = (Vec::new(), Vec::new());
        for (index, one) in found.iter().enumerate() {
            // The first is the request's uid, which is always set aside.
            if index == 0 || has_no_other_copy(one) {
                holes.extend(one.spans.iter().map(|span| (span, made_up.len() as u32, one.kind)));
                let text = str::from_utf8(value(one)).or(Err(Fate::Error))?.into();
                made_up.push(MadeUp { kind: one.kind, text });
            }
        }
        holes.sort_by_key(|(span, ..)| span.start);

        // Every part goes in with its length, so that no two lists of parts give the same bytes.
        let mut hash = Context::new(&SHA256);
        let mut add =
            |part: &[u8]| [&part.len().to_le_bytes()[..], part].map(|bytes| hash.update(bytes));
        add(&context.len().to_le_bytes());
        context.iter().for_each(|part| _ = add(part));
        let mut from = 0;
        for (span, number, kind) in holes {
            add(&text[from..span.start]);
            add(&[number, kind as u32].map(u32::to_le_bytes).concat());
            from = span.end;
        }
        add(&text[from..]);
        Ok(Self { digest: hash.finish().as_ref().try_into().or(Err(Fate::Error))?, made_up })
    }

    /// Whether each of its made-up names is unlike the other's. Calls that share one do not show
    /// that the answer is independent of it.
    pub fn has_other_names_than(&self, other: &[MadeUp]) -> bool {
        self.made_up
            .iter()
            .zip(other)
            .all(|(own, other)| own.kind != made_up::Kind::Name || own != other)
    }
}
