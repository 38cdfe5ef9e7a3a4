//! A reply to one review, to be given to others that ask the same question.

use std::ops::RangeInclusive;
use std::time::SystemTime;

use bytes::Bytes;
use memchr::memmem;

use super::clock::holds_current_time;
use super::made_up::{Kind, MadeUp};
use crate::engine::compare::Answer;
use crate::engine::review::{Facts, Reply, Review, View};

pub struct Template {
    pub reply: Bytes,
    /// Those of the review that it answered.
    pub made_up: Vec<MadeUp>,
}

/// A reply to another review.
pub struct Filled {
    pub reply: Bytes,
    /// The indexes of the made-up values that the reply quotes, and that this review has another of.
    pub swapped: Vec<usize>,
}

/// How a real answer compares with what a template would have given.
pub enum Agreement {
    Same {
        /// The swaps that the real answer bears out.
        swapped: Vec<usize>,
        /// Whether the answer seems to hold the current time.
        holds_time: bool,
    },
    Different,
    /// The template's own patch needs a resend, so it never was an answer to reuse.
    StoredIsUnusable,
    /// The template cannot be made out to this review.
    Unknown,
}

impl Template {
    /// Compares this, as an answer to one `view` of `review`, with the `real` reply and the view
    /// that it is to. That is `None` if it is no plain allow. It came during the span `call`.
    pub fn compare(
        &self,
        review: &Review,
        view: View,
        made_up: &[MadeUp],
        real: Option<(&[u8], View)>,
        call: RangeInclusive<SystemTime>,
    ) -> Agreement {
        let Some(Filled { reply, swapped }) = self.fill(review.facts(), made_up) else {
            return if real.is_some() { Agreement::Unknown } else { Agreement::Different };
        };
        let Ok(stored) = Answer::read(review, view, &reply) else {
            return Agreement::StoredIsUnusable;
        };
        let Some((real, real_view)) = real else { return Agreement::Different };
        match Answer::read(review, real_view, real) {
            Ok(real) if stored.differences(&real).is_empty() => {
                let holds_time = parts(&reply).is_none_or(|(fields, patch)| {
                    holds_current_time(&[fields, patch].concat(), call)
                });
                Agreement::Same { swapped, holds_time }
            }
            _ => Agreement::Different,
        }
    }

    /// The reply with the uid of `facts`, and with `made_up` wherever it quotes its own values.
    ///
    /// `None` if it quotes a text that stood for two values, which now differ.
    pub fn fill(&self, facts: &Facts, made_up: &[MadeUp]) -> Option<Filled> {
        let (fields, patch) = parts(&self.reply)?;
        let is_quoted = |value: &MadeUp| {
            [&fields, &patch].iter().any(|text| memmem::find(text, value.text.as_bytes()).is_some())
        };
        let pairs = || self.made_up.iter().zip(made_up);
        let (mut swaps, mut swapped) = (Vec::new(), Vec::new());
        for (index, (old, new)) in
            pairs().enumerate().filter(|(_, (old, new))| old != new && is_quoted(old))
        {
            if pairs().any(|(other_old, other_new)| other_old == old && other_new != new) {
                return None;
            }
            swapped.push(index);
            swaps.extend(
                (old.kind != Kind::OddUid).then_some((old.text.as_bytes(), new.text.as_bytes())),
            );
        }
        let reply = Reply::write(facts, &replace(&fields, &swaps), &replace(&patch, &swaps));
        Some(Filled { reply, swapped })
    }
}

/// The text of a response's other fields, and of its patch.
fn parts(reply: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let reply = Reply::read(reply).ok()?;
    Some((reply.other_fields(), reply.patch().ok()?.unwrap_or_default()))
}

/// In one pass, since the new value of one swap may be the old value of another.
fn replace(text: &[u8], swaps: &[(&[u8], &[u8])]) -> Vec<u8> {
    let places =
        swaps.iter().flat_map(|swap| memmem::find_iter(text, swap.0).map(move |at| (at, swap)));
    let mut places: Vec<_> = places.collect();
    places.sort();
    let (mut out, mut from) = (Vec::with_capacity(text.len()), 0);
    for (at, (old, new)) in places {
        if at >= from {
            out.extend_from_slice(&text[from..at]);
            out.extend_from_slice(new);
            from = at + old.len();
        }
    }
    out.extend_from_slice(&text[from..]);
    out
}
