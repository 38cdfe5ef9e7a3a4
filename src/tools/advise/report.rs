//! The rules file, and the evidence for it for people to read.

use std::time::Duration;

use super::group::{Group, MAX_RULES};
use super::replayer::{Baseline, TimedView};
use super::webhook::Webhook;
use super::{Advice, Mode};
use crate::engine::{compare, rules};
use crate::tools::files::printable;
use crate::tools::report::{terminal, units};

impl Advice {
    /// The file for `--config`.
    pub fn config(&self) -> String {
        let samples = units::count(self.groups().map(|it| it.baselines.len()).sum(), "sample");
        let mut comment = format!("Advised by hooktrim from {samples}. Samples are no proof.");
        if self.mode == Mode::Aggressive {
            comment += &format!("\n{DANGER}");
        }
        let comment: String = comment.lines().map(|line| format!("# {line}\n")).collect();
        let entries: Vec<_> = self.webhooks.iter().flat_map(Webhook::entries).collect();
        comment + &rules::to_yaml(&entries)
    }

    pub fn evidence(&self) -> String {
        let mut text: String = self.webhooks.iter().map(|it| it.evidence(self.mode)).collect();
        text += "Bytes are the mean for a review. Latency is the webhook's, in a few calls.\n";
        text +=
            &format!("This took {} to the webhook.\n", units::count(self.calls as usize, "call"));
        let hides_more = self.groups().any(|group| !group.rules.drop.is_empty());
        let conclusion = match self.mode {
            Mode::Aggressive => DANGER,
            _ if hides_more => CAVEAT,
            _ => "No rule beyond managedFields is advised.",
        };
        format!("{text}{conclusion}\n")
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        self.webhooks.iter().flat_map(|webhook| &webhook.groups)
    }
}

const CAVEAT: &str = "Samples are no proof: in other objects, the webhook may read what is hidden.\n\
    Check the rules against what you know of it, and serve with --verify-sample.";

const DANGER: &str = "DANGER: --aggressive hides every field that changed no sample's answer.\n\
    That can switch a policy off: if no sample is privileged, securityContext is hidden, and\n\
    privileged pods are then admitted. Check every rule against the webhook's source.";

const HEADINGS: [&str; 11] = [
    "",
    "samples",
    "reviews",
    "mutated",
    "denied",
    "unchanged",
    "bytes",
    "after",
    "hidden",
    "latency",
    "after",
];

impl Webhook {
    fn evidence(&self, mode: Mode) -> String {
        let path = printable(&self.path);
        let mut text = match self.policy {
            Some(reason) => format!("{path} is taken for a policy: {reason}.\n"),
            None => format!(
                "{path} is taken for a mutator: it patched, and never denied or warned.\n\
                 If it can deny other objects, run again with --validating.\n"
            ),
        };
        if path.contains('*') {
            text += "The `*` stands for what looks like a token. In the rules it matches any segment.\n";
        }
        text.extend(self.managed_fields_notes.iter().map(|note| format!("{}\n", printable(note))));
        if !self.groups.is_empty() {
            let headings = HEADINGS.map(String::from).to_vec();
            let rows = [headings].into_iter().chain(self.groups.iter().map(Group::row));
            text += &format!("\n{}", terminal::table(&rows.collect::<Vec<_>>()));
        }
        if self.policy.is_none() || mode == Mode::Aggressive {
            for group in &self.groups {
                text += &format!("\n{}\n", group.name());
                text.extend(group.notes(mode).iter().map(|it| format!("  {}\n", printable(it))));
            }
        }
        for ((kind, cause), count) in &self.unanswered {
            let (samples, kind) = (units::count(*count, "sample"), printable(kind));
            text += &format!(
                "\nLeft out, since the webhook failed on them untrimmed: {samples} of {kind} ({cause}).\n"
            );
        }
        text + "\n"
    }
}

impl Group {
    fn row(&self) -> Vec<String> {
        let count =
            |is_one: fn(&Baseline) -> bool| self.baselines.iter().filter(|it| is_one(it)).count();
        let (mutated, denied) = (count(Baseline::is_mutated), count(Baseline::is_denied));
        let samples = self.baselines.len();
        let reviews = self.baselines.iter().map(|it| it.weight).sum::<f64>().round() as usize;
        let (bytes, latency) = self.typical(|baseline| &baseline.whole);
        let (trimmed_bytes, trimmed_latency) = self.typical(|baseline| &baseline.trimmed);
        // Rounded down, so that 100% is never claimed.
        let hidden = ((1.0 - trimmed_bytes as f64 / bytes as f64) * 1000.0).floor() / 10.0;
        let counts = [samples, reviews, mutated, denied, samples - mutated - denied];
        let costs = [
            units::bytes(bytes),
            units::bytes(trimmed_bytes),
            format!("{hidden:.1}%"),
            units::time(latency),
            units::time(trimmed_latency),
        ];
        [self.name()].into_iter().chain(counts.map(|it| it.to_string())).chain(costs).collect()
    }

    fn notes(&self, mode: Mode) -> Vec<String> {
        let visible = self.visible.iter();
        let visible =
            visible.map(|(path, effect)| format!("{path} stays visible: hiding it {effect}."));
        let timed = self.gains.iter().map(|(path, gain)| match gain.is_worth_a_rule() {
            true => format!(
                "{path} is hidden: that saves {:.0}% of the round trip.",
                gain.median * 100.0
            ),
            false => {
                format!("{path} stays visible: hiding it saves no clear tenth of the round trip.")
            }
        });
        let mut notes: Vec<_> = visible.chain(timed).collect();
        notes.sort();
        if !self.mutated_or_denied {
            notes.push("The webhook never mutated or denied these, so nothing beyond managedFields is advised.".into());
        }
        if !self.varying.is_empty() {
            let places = units::list(&compare::names(&self.varying));
            notes.push(match mode {
                Mode::Aggressive => format!("Not compared, since it varies by itself: {places}."),
                _ => format!("Answers to the same review vary, so nothing beyond managedFields is advised. They vary in {places}."),
            });
        }
        if self.rules.drop.len() == MAX_RULES {
            notes.push(format!(
                "The search stopped at {MAX_RULES} rules. Smaller fields stay visible."
            ));
        }
        if self.is_unfinished {
            notes.push(
                "The calls ran out, and what is untried stays visible: raise --max-calls.".into(),
            );
        }
        if notes.is_empty() {
            notes.push(match self.rules.drop.len() {
                0 => "No field that may be hidden is large enough to be worth a rule.".into(),
                rules => format!("No answer changed under {}.", units::count(rules, "rule")),
            });
        }
        notes
    }

    /// The mean size and the median latency.
    fn typical(&self, view: fn(&Baseline) -> &TimedView) -> (usize, Duration) {
        let mut views: Vec<_> = self.baselines.iter().map(view).collect();
        views.sort_by_key(|view| view.latency);
        let bytes: usize = views.iter().map(|view| view.sample.review().trimmed_len()).sum();
        (bytes / views.len(), views[views.len() / 2].latency)
    }
}
