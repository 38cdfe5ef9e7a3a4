//! A review as the backend is shown it, less the values that were made up for it.

use aws_lc_rs::digest::{Context, SHA256};
use memchr::memmem;

use super::made_up::{self, Found, MadeUp};
use crate::engine::review::{Review, View};

/// Bursts are of small objects, and a larger one would cost more to hash than a miss should.
pub const MAX_QUESTION: usize = 64_000;

/// SHA-256, so that no caller can make two questions collide.
pub type Digest = [u8; 32];

pub struct Question {
    pub digest: Digest,
    /// Of the same kinds, in the same order, for all questions with this digest.
    pub made_up: Vec<MadeUp>,
}

impl Question {
    /// `context` is all else that must be the same, such as the URL path and the caller's
    /// credentials. `None` if the answer to this review must not be kept.
    pub fn of(review: &Review, view: View, context: &[&[u8]]) -> Option<Self> {
        if review.facts().may_hold_credentials() || review.len_in(view) > MAX_QUESTION {
            return None;
        }
        let text = match view {
            View::Trimmed => review.trimmed().concat().into(),
            View::Whole | View::Original => review.original().clone(),
        };
        let found = made_up::find(&text, review.facts()).ok()?;

        // A copy anywhere else came from the template, and an answer that quotes it would be unclear.
        let value = |found: &Found| &text[found.spans[0].clone()];
        let has_no_other_copy = |one: &Found| {
            let alike = found.iter().filter(|other| value(other) == value(one));
            memmem::find_iter(&text, value(one)).count()
                == alike.map(|it| it.spans.len()).sum::<usize>()
        };
        let (uid, others) = found.split_first()?;
        let aside: Vec<_> =
            std::iter::once(uid).chain(others.iter().filter(|it| has_no_other_copy(it))).collect();

        let mut holes: Vec<_> = (0..)
            .zip(&aside)
            .flat_map(|(number, found): (u32, _)| {
                found.spans.iter().map(move |span| (span, number, found.kind))
            })
            .collect();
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

        let made_up = aside.iter().map(|found| {
            Some(MadeUp { kind: found.kind, text: str::from_utf8(value(found)).ok()?.into() })
        });
        Some(Self {
            digest: hash.finish().as_ref().try_into().ok()?,
            made_up: made_up.collect::<Option<_>>()?,
        })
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
