//! The evidence for a piece of advice, for people to read.

use std::time::Duration;

use super::Advice;
use super::group::{Group, MAX_RULES};
use super::replayer::{Baseline, Cost};
use crate::engine::{compare, rules};
use crate::tools::files::printable;
use crate::tools::report::{terminal, units};

impl Advice {
    pub fn evidence(&self) -> String {
        let headings = [
            "",
            "samples",
            "mutated",
            "denied",
            "unchanged",
            "bytes",
            "after",
            "hidden",
            "latency",
            "after",
        ];
        let rows: Vec<_> = [headings.map(String::from).to_vec()]
            .into_iter()
            .chain(self.groups.iter().map(Group::row))
            .collect();
        let mut text = terminal::table(&rows);
        text +=
            "\nBytes are the mean for a review. Latency is the webhook's median in a few calls.\n";
        let managed_fields = ("managedFields".to_owned(), self.managed_fields_notes.clone());
        let groups = self.groups.iter().map(|group| (group.name(), group.notes()));
        for (subject, notes) in [managed_fields].into_iter().chain(groups) {
            if !notes.is_empty() {
                text += &format!("\n{subject}\n");
                text.extend(notes.iter().map(|note| format!("  {}\n", printable(note))));
            }
        }
        for ((kind, cause), count) in &self.unanswered {
            let (samples, kind) = (units::count(*count, "sample"), printable(kind));
            text += &format!(
                "\nLeft out, since the webhook failed on them untrimmed: {samples} of {kind} ({cause}).\n"
            );
        }
        text + &format!(
            "\nThis took {} to the webhook.\n{CAVEAT}\n",
            units::count(self.calls, "call")
        )
    }

    /// The file for `--config`.
    pub fn config(&self) -> String {
        let samples =
            units::count(self.groups.iter().map(|group| group.baselines.len()).sum(), "sample");
        format!(
            "# Advised by hooktrim from {samples}. Samples are no proof.\n{}",
            rules::to_yaml(&self.entries())
        )
    }
}

const CAVEAT: &str = "Samples are no proof: in other objects, the webhook may read what is hidden.\n\
    Check the rules against what you know of it, and serve with --verify-sample.";

impl Group {
    fn row(&self) -> Vec<String> {
        let samples = self.baselines.len();
        let (mutated, denied) =
            (self.count(|it| it.answer.mutates(it.sample.review())), self.denied());
        let [(bytes, latency), (trimmed_bytes, trimmed_latency)] =
            [self.typical(|baseline| baseline.before), self.typical(|baseline| baseline.after)];
        // Rounded down, so that 100% is never claimed.
        let hidden = ((1.0 - trimmed_bytes as f64 / bytes as f64) * 1000.0).floor() / 10.0;
        let counts =
            [samples, mutated, denied, samples - mutated - denied].map(|count| count.to_string());
        let costs = [
            units::bytes(bytes),
            units::bytes(trimmed_bytes),
            format!("{hidden:.1}%"),
            units::time(latency),
            units::time(trimmed_latency),
        ];
        [self.name()].into_iter().chain(counts).chain(costs).collect()
    }

    fn notes(&self) -> Vec<String> {
        let mut notes: Vec<_> = self
            .visible
            .iter()
            .map(|(path, effect)| format!("{path} stays visible: hiding it {effect}."))
            .collect();
        notes.sort();
        if !self.mutated_or_denied {
            notes.push("The webhook never mutated or denied these, so nothing beyond managedFields is advised.".into());
        } else if self.denied() == self.baselines.len() {
            notes.push("Every sample was denied. Add some that are allowed: the webhook may read more of those.".into());
        }
        if self.rules.drop.len() == MAX_RULES {
            notes.push(format!(
                "The search stopped at {MAX_RULES} rules. Smaller fields stay visible."
            ));
        }
        let varying = compare::names(self.baselines.iter().flat_map(|baseline| &baseline.varying));
        if !varying.is_empty() {
            notes.push(format!(
                "Not compared, since it varies by itself: {}.",
                units::list(&varying)
            ));
        }
        if self.untried > 0 {
            notes.push(format!(
                "The calls ran out with {} untried: raise --max-calls.",
                units::count(self.untried, "path")
            ));
        }
        notes
    }

    fn denied(&self) -> usize {
        self.count(|baseline| !baseline.answer.summary.allowed)
    }

    fn count(&self, is_one: impl Fn(&Baseline) -> bool) -> usize {
        self.baselines.iter().filter(|baseline| is_one(baseline)).count()
    }

    /// The mean size and the median latency.
    fn typical(&self, cost: impl Fn(&Baseline) -> Cost) -> (usize, Duration) {
        let mut costs: Vec<_> = self.baselines.iter().map(cost).collect();
        costs.sort_by_key(|cost| cost.latency);
        (
            costs.iter().map(|cost| cost.bytes).sum::<usize>() / costs.len(),
            costs[costs.len() / 2].latency,
        )
    }
}
