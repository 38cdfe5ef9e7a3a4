//! What wrapping one webhook would save, found by wrapping it here.
//!
//! The real proxy runs in this process, in front of the webhook. A few of the cluster's objects
//! go to the webhook directly and through the proxy, in turns and as dry runs.

mod connect;
mod objects;
mod patch_cost;
mod reviews;
mod timing;
mod verdict;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use self::connect::Connection;
pub use self::connect::Options;
use self::timing::Timer;
use super::Cluster;
use super::configuration::{Type, Webhook};
use super::report::{Measurement, Timing};
use super::workload::{Backend, Wrap};
use crate::engine::rules::{ManagedFields, RuleBook, Rules};
use crate::tools::files::printable;
use crate::tools::report::units;

/// A webhook that may be sent dry runs.
pub struct Subject<'a> {
    cluster: &'a Cluster,
    webhook: &'a Webhook,
    backend: &'a Backend,
}

impl<'a> Subject<'a> {
    /// Takes `NAME`, `TYPE/NAME` or `CONFIGURATION/NAME`.
    pub fn find(cluster: &'a Cluster, wanted: &str) -> Result<Self> {
        let spellings = |it: &Webhook| {
            let (kind, configuration, name) = (it.kind.name(), &it.configuration, &it.name);
            let qualified = [kind, configuration].map(|prefix| format!("{prefix}/{name}"));
            [name.clone(), format!("{kind}/{configuration}/{name}")].into_iter().chain(qualified)
        };
        let all = cluster.webhooks.iter().zip(&cluster.backends);
        let found: Vec<_> = all.filter(|(it, _)| spellings(it).any(|it| it == wanted)).collect();
        let wanted = printable(wanted);
        let (webhook, backend) = match found[..] {
            [one] => one,
            [] => bail!(
                "no webhook that can be read is called {wanted}; `hooktrim survey` lists them"
            ),
            _ => {
                let full: Vec<_> =
                    found.iter().filter_map(|(it, _)| spellings(it).nth(1)).collect();
                bail!("{wanted} could mean {}", printable(&units::list(&full)));
            }
        };
        // The API server has the same rule.
        ensure!(
            ["None", "NoneOnDryRun"].contains(&webhook.side_effects.as_str()),
            "{wanted} declares sideEffects: {}, so it may act on a dry run and is sent none",
            printable(&webhook.side_effects)
        );
        ensure!(
            backend.wrap != Wrap::Wrapped,
            "{wanted} is wrapped already; hooktrim's own metrics show what that does"
        );
        Ok(Self { cluster, webhook, backend })
    }

    pub fn measure(&self, options: &Options) -> Result<Measurement> {
        let Self { cluster, webhook, .. } = *self;
        let objects = objects::find(&cluster.kubectl, webhook, &cluster.namespaces)?;
        let connection = Connection::open(&cluster.kubectl, webhook, options)?;
        let timer = Timer::new(&cluster.kubectl, &connection, Arc::new(self.rules()))?;
        let mut notes = Vec::new();

        let mut timings = Vec::new();
        for object in objects::spread(&objects, 3) {
            let workload = reviews::single(webhook, object)?;
            match timer.trimming(&workload).with_context(|| workload.name.clone())? {
                Some(timing) => timings.push(timing),
                None => notes.push(format!("{} was denied, and is left out.", workload.name)),
            }
        }
        ensure!(
            !timings.is_empty(),
            "it denied every object, as some webhooks do with dry runs, so nothing can be said \
             of real writes; `hooktrim try` shows its reason"
        );

        let pods: Vec<_> = objects.into_iter().filter(|it| it.controller().is_some()).collect();
        let burst = match (self.reuse_obstacle(&timings), objects::spread(&pods, 1).pop()) {
            (Some(obstacle), _) => Err(obstacle),
            (None, None) => Err("it is not called for the pods of any ReplicaSet or Job".into()),
            (None, Some(pod)) => {
                timer.reuse(&reviews::single(webhook, pod)?, &reviews::burst(webhook, pod)?)?
            }
        };
        let burst = burst.map_err(|why| notes.push(format!("Reuse is not advised: {why}."))).ok();
        if !webhook.match_conditions.is_empty() {
            notes.push("Its matchConditions were not applied in choosing the objects.".into());
        }
        let command =
            |reuse| verdict::command(&cluster.kubectl, &self.siblings(), self.backend, reuse);
        Ok(verdict::decide(&webhook.name, timings, burst, notes, command))
    }

    /// The webhooks that one proxy would be in front of, this one among them.
    fn siblings(&self) -> Vec<&'a Webhook> {
        let place = |it: &'a Webhook| (it.service(), it.client_config.split_url().0);
        self.cluster.webhooks.iter().filter(|it| place(it) == place(self.webhook)).collect()
    }

    /// Those that `wrap` would choose.
    fn rules(&self) -> RuleBook {
        let validates = self.siblings().iter().any(|it| it.kind == Type::Validating);
        let mode = if validates { ManagedFields::Owners } else { ManagedFields::Drop };
        Rules::default().with_managed_fields(mode).into()
    }

    fn reuse_obstacle(&self, timings: &[Timing]) -> Option<String> {
        if let Some(it) = self.siblings().into_iter().find(|it| it.side_effects != "None") {
            return Some(format!("{} declares sideEffects: {}", it.name, it.side_effects));
        }
        timings.iter().find_map(verdict::variation)
    }
}
