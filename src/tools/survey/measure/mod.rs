//! What wrapping a workload would save, found by wrapping its webhooks here.
//!
//! The real proxy runs in this process. A copy of one of the cluster's objects goes to each
//! webhook directly and through the proxy, in turns and as dry runs.

mod connect;
mod objects;
mod reviews;
mod trial;
mod verdict;

use anyhow::{Context, Result, bail, ensure};

use self::connect::Connection;
pub use self::connect::Options;
use self::objects::Object;
use self::trial::Trial;
use super::Cluster;
use super::configuration::Webhook;
use super::report::{Measurement, Report, Verdict};
use super::workload::{self, Backend, Wrap};
use crate::tools::files::printable;
use crate::tools::report::units;

/// The webhooks are in use, and some write an Event or a log line for every call.
const MAX_CALLS: usize = 100;
const MAX_WEBHOOKS: usize = 3;
const MAX_ROUNDS: usize = 10;

/// The workload behind a webhook that the user has named.
pub struct Subject<'a> {
    cluster: &'a Cluster,
    named: &'a Webhook,
    backend: &'a Backend,
}

impl<'a> Subject<'a> {
    /// Takes `NAME`, `TYPE/NAME` or `CONFIGURATION/NAME`.
    pub fn find(cluster: &'a Cluster, wanted: &str) -> Result<Self> {
        let mut found = Vec::new();
        let mut full_names = Vec::new();
        for (webhook, backend) in cluster.webhooks.iter().zip(&cluster.backends) {
            let Webhook { name, configuration, .. } = webhook;
            let kind = webhook.kind.name();
            let full = format!("{kind}/{configuration}/");
            let prefixes = ["", &format!("{kind}/"), &format!("{configuration}/"), &full];
            if wanted.strip_suffix(name).is_some_and(|prefix| prefixes.contains(&prefix)) {
                found.push((webhook, backend));
                full_names.push(full + name);
            }
        }
        let wanted = printable(wanted);
        let (named, backend) = match found[..] {
            [one] => one,
            [] => bail!(
                "no webhook that can be read is called {wanted}; `hooktrim survey` lists them"
            ),
            _ => bail!("{wanted} could mean {}", printable(&units::list(&full_names))),
        };
        takes_dry_runs(named).context(wanted.to_string())?;
        ensure!(
            backend.wrap != Wrap::Wrapped,
            "{wanted} is wrapped already; hooktrim's own metrics show what that does"
        );
        Ok(Self { cluster, named, backend })
    }

    /// `announce` gets a notice of what is about to be sent, before any webhook is called.
    pub fn measure(
        &self,
        report: &Report,
        options: &Options,
        announce: impl FnOnce(&str),
    ) -> Result<Measurement> {
        let siblings = self.siblings(report);
        let mut notes = Vec::new();
        let chosen = self.choose(&siblings, &mut notes)?;
        let names: Vec<_> = chosen.iter().map(|(webhook, _)| webhook.name.clone()).collect();
        announce(&format!(
            "sending at most {MAX_CALLS} calls in all to {}. They are dry runs, but some webhooks \
             record even those, in Events, logs or metrics",
            names.join(", ")
        ));

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut trials = Vec::new();
        for (webhook, object) in chosen {
            let start =
                |connection| Trial::start(&runtime, connection, webhook, object, trials.is_empty());
            let connection = Connection::open(&self.cluster.kubectl, webhook, options);
            match connection.and_then(start).with_context(|| webhook.name.clone())? {
                Some(trial) => trials.push(trial),
                None => notes.push(format!("{} is left out: it denied the object.", webhook.name)),
            }
        }
        ensure!(
            !trials.is_empty(),
            "it denied every object, as some webhooks do with dry runs, so nothing can be said \
             of real writes; `hooktrim try` shows its reason"
        );

        let left = MAX_CALLS - names.len() * trial::CALLS_TO_START - trial::CALLS_FOR_REUSE;
        let rounds = left / trials.iter().map(Trial::calls_per_round).sum::<usize>();
        for round in 0..rounds.min(MAX_ROUNDS) {
            for trial in &mut trials {
                trial.round(round).with_context(|| trial.webhook.name.clone())?;
            }
        }

        notes.extend(trials.iter().flat_map(Trial::notes));
        let is_slow = |webhook: &&&Webhook| report.row(webhook).is_some_and(|row| row.is_slow());
        let slow = siblings.iter().find(is_slow).map(|webhook| webhook.name.as_str());
        let objects: Vec<_> = trials.iter().map(Trial::timing).collect();
        let (write_ms, saving) = trial::whole_writes(&trials);
        let (verdict, mut summary) = verdict::decide(write_ms, saving, &objects, slow);
        let mut command = None;
        match (verdict, &self.backend.route, &self.backend.reason) {
            (Verdict::Skip, ..) | (_, None, None) => {}
            (_, Some(route), _) => {
                summary += &format!(" {}", route.advice);
                command = Some(route.command.clone());
            }
            (_, None, Some(reason)) => {
                summary += &format!(" But {}", workload::obstacle(self.backend.wrap, reason));
            }
        }
        let costliest = &trials[0].webhook.name;
        Ok(Measurement {
            name: self.named.name.clone(),
            workload: self.backend.name(),
            owners: verdict::owners(costliest, trials[0].owners_saving()),
            reuse: verdict::reuse(costliest, trials[0].reuse_saving()?, &siblings),
            summary,
            command,
            verdict,
            saving,
            objects,
            notes,
        })
    }

    /// The webhooks that one sidecar would serve, costliest first.
    fn siblings(&self, report: &Report) -> Vec<&'a Webhook> {
        let mut siblings = vec![self.named];
        for (webhook, backend) in self.cluster.webhooks.iter().zip(&self.cluster.backends) {
            let is_sibling = match &self.backend.workload {
                Some(_) => backend.workload == self.backend.workload,
                None => webhook.origin() == self.named.origin(),
            };
            if is_sibling && !std::ptr::eq(webhook, self.named) {
                siblings.push(webhook);
            }
        }
        let seconds = |webhook| report.row(webhook).map_or(0.0, |row| row.seconds());
        siblings.sort_by(|left, right| seconds(right).total_cmp(&seconds(left)));
        siblings
    }

    /// The costliest webhooks, each with an object for it. They share one where they can.
    fn choose(
        &self,
        siblings: &[&'a Webhook],
        notes: &mut Vec<String>,
    ) -> Result<Vec<(&'a Webhook, Object)>> {
        let mut chosen = Vec::<(&Webhook, Object)>::new();
        for &webhook in siblings.iter().take(MAX_WEBHOOKS) {
            let shared: Vec<_> = chosen.iter().map(|(_, object)| object.uid()).collect();
            match takes_dry_runs(webhook)
                .and_then(|()| objects::pick(self.cluster, webhook, &shared))
            {
                Ok(object) => chosen.push((webhook, object)),
                Err(error) => notes.push(format!("{} is left out: {error:#}.", webhook.name)),
            }
        }
        ensure!(!chosen.is_empty(), "{}", notes.join(" "));
        let others: Vec<_> =
            siblings.iter().skip(MAX_WEBHOOKS).map(|webhook| webhook.name.clone()).collect();
        if !others.is_empty() {
            notes.push(format!("These cost less, and were not called: {}.", units::list(&others)));
        }
        Ok(chosen)
    }
}

/// The API server has the same rule.
fn takes_dry_runs(webhook: &Webhook) -> Result<()> {
    ensure!(
        ["None", "NoneOnDryRun"].contains(&webhook.side_effects.as_str()),
        "it declares sideEffects: {}, so it may act on a dry run and is sent none",
        printable(&webhook.side_effects)
    );
    Ok(())
}
