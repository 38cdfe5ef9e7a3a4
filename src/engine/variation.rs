//! Tells a real difference between two answers from what a webhook varies by itself.
//!
//! Suppose the answers to a whole and a trimmed review differ in `/metadata/annotations/time` and
//! in `/spec/priority`. Asked again, a side also disagrees with itself about the time, so that
//! place is excused. If each side keeps to its own priority, that difference is real.

use super::compare::{Difference, Differences};

/// A value that is one of two at random stays the same on both sides once in 65,000 times.
const ROUNDS: usize = 8;

/// Where the answers on each of two sides, 0 and 1, have differed from that side's first.
pub struct Variation {
    seen: [Differences; 2],
    excuse: Excuse,
}

/// What it takes for a place to be excused.
#[derive(Clone, Copy, PartialEq)]
pub enum Excuse {
    /// It varies on either side. A clock may tick during the turn of only one.
    EitherSide,
    /// The same, but a verdict has to vary on both.
    VerdictOnBothSides,
    /// It varies on both. For reviews that differ, where a varying answer may be another review's.
    BothSides,
}

impl Variation {
    pub fn new(seen: [Differences; 2], excuse: Excuse) -> Self {
        Self { seen, excuse }
    }

    /// Asks both sides in turns, until all of `found` is excused or the rounds are used up.
    ///
    /// `repeat` asks one side once more, and gives where that answer differs from the side's first.
    pub async fn ask_again<E, F: Future<Output = Result<Differences, E>>>(
        &mut self,
        found: &Differences,
        repeat: impl Fn(usize) -> F,
    ) -> Result<(), E> {
        for round in 0..ROUNDS {
            if found.is_subset(&self.excused()) {
                break;
            }
            // The order flips, or two replicas that take turns would each always get the same side.
            for side in [round % 2, 1 - round % 2] {
                let places = repeat(side).await?;
                self.seen[side].extend(places);
            }
        }
        Ok(())
    }

    /// The places that vary by themselves, about which nothing can be said.
    pub fn excused(&self) -> Differences {
        let [first, second] = &self.seen;
        &(first | second) - &self.one_sided()
    }

    /// The places that vary on one side only, where that is itself a difference.
    pub fn one_sided(&self) -> Differences {
        let [first, second] = &self.seen;
        let mut places = first ^ second;
        places.retain(|place| match self.excuse {
            Excuse::EitherSide => false,
            Excuse::VerdictOnBothSides => *place == Difference::Verdict,
            Excuse::BothSides => true,
        });
        places
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures_util::FutureExt;

    use super::*;

    /// The sides that are asked about `place`, which varies on side 1 alone, and whether it is excused.
    fn ask(place: Difference, excuse: Excuse) -> (Vec<usize>, bool) {
        let (found, asked) = (Differences::from([place]), RefCell::new(Vec::new()));
        let repeat = |side| {
            asked.borrow_mut().push(side);
            std::future::ready(Ok::<_, ()>(if side == 1 { found.clone() } else { [].into() }))
        };
        let mut variation = Variation::new(Default::default(), excuse);
        variation.ask_again(&found, repeat).now_or_never().unwrap().unwrap();
        (asked.take(), variation.excused() == found)
    }

    #[test]
    fn the_sides_are_asked_in_turns_until_the_difference_is_excused() {
        let (at_once, never) = ((vec![0, 1], true), ([0, 1, 1, 0].repeat(4), false));
        assert_eq!(ask(Difference::Verdict, Excuse::EitherSide), at_once);
        assert_eq!(ask(Difference::Verdict, Excuse::VerdictOnBothSides), never);
        assert_eq!(ask(Difference::Warnings, Excuse::VerdictOnBothSides), at_once);
        assert_eq!(ask(Difference::Warnings, Excuse::BothSides), never);
    }
}
