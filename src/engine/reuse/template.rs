//! A reply to one review, to be given to others that ask the same question.

use bytes::Bytes;
use memchr::memmem;

use super::made_up::{Kind, MadeUp};
use crate::engine::review::{Facts, Reply};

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

impl Template {
    /// The reply with the uid of `facts`, and with `made_up` wherever it quotes its own values.
    ///
    /// `None` if it quotes a text that stood for two values, which now differ.
    pub fn fill(&self, facts: &Facts, made_up: &[MadeUp]) -> Option<Filled> {
        let reply = Reply::read(&self.reply).ok()?;
        let (fields, patch) = (reply.other_fields(), reply.patch().ok()?.unwrap_or_default());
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
