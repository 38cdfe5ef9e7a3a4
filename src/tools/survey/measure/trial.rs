//! Times one review to one webhook, directly and through the proxy.
//!
//! A sidecar is at the far end of the network, and this proxy at the near end, where it also
//! spares the network the hidden bytes, or a whole round trip. That part is measured and taken off.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::runtime::Runtime;

use super::connect::{Connection, Proxy, rules};
use super::objects::Object;
use super::reviews;
use super::verdict::{self, Finding};
use crate::engine::rules::ManagedFields;
use crate::tools::bench::{Form, Load, Route, compare};
use crate::tools::replay::answer::Summary;
use crate::tools::replay::client::Target;
use crate::tools::replay::sample::Workload;
use crate::tools::report::units;
use crate::tools::survey::configuration::{Type, Webhook};
use crate::tools::survey::report::{Saving, Timing};

/// The most that [`Trial::start`] makes.
pub const CALLS_TO_START: usize = 3;
/// The most that [`Trial::reuse_saving`] makes: the burst, and those of [`Target::round_trip`].
pub const CALLS_FOR_REUSE: usize = BURST + 5;
const BURST: usize = 12;

pub struct Trial<'a> {
    pub webhook: &'a Webhook,
    object: Object,
    review: Workload,
    direct: Way<'a>,
    /// Through a proxy that does what the default would.
    default: Way<'a>,
    /// Through one under `--managed-fields owners`, or why that is not timed.
    owners: Result<Way<'a>, String>,
    connection: Connection,
}

/// One way to the webhook, and what it took in each round.
struct Way<'a> {
    runtime: &'a Runtime,
    load: Arc<Load>,
    /// Direct calls with the trimmed review, bare and filled up to its whole size. They differ by
    /// the time that the network takes for the hidden bytes.
    controls: Option<[Arc<Load>; 2]>,
    millis: Vec<f64>,
    network_ms: Vec<f64>,
    /// The latest.
    answer: Summary,
    _proxy: Option<Proxy>,
}

impl<'a> Trial<'a> {
    /// Finds out how the default would treat the webhook. `None` if that denies the object.
    ///
    /// The proxies here never ask twice, so that the calls can be counted. The default would, after
    /// a trimmed review was denied or failed, and it would send whole reviews from then on.
    pub fn start(
        runtime: &'a Runtime,
        connection: Connection,
        webhook: &'a Webhook,
        object: Object,
        is_costliest: bool,
    ) -> Result<Option<Self>> {
        let review = reviews::copies(webhook, &object, 1)?;
        let through = |mode| -> Result<Way<'a>> {
            let proxy = connection.proxy(mode, None)?;
            Ok(Way::new(runtime, proxy.target.clone(), &review, Some(proxy)))
        };
        let direct = Way::new(runtime, connection.direct()?, &review, None);
        let (_, answer) = direct.call(&direct.load, 0)?;
        if !answer.allowed {
            return Ok(None);
        }

        let patches = answer.patch_ops > 0;
        let mut owners = Err("it was not tried".to_owned());
        if patches || is_costliest {
            let mut way = through(ManagedFields::Owners)?;
            if connection.is_remote {
                let target = &direct.load.route.target;
                way.controls = Some([Form::Trimmed, Form::Padded].map(|form| {
                    let form = form(rules(ManagedFields::Owners));
                    Load::new(Route { target: target.clone(), form }, &review)
                }));
            }
            owners = match way.call(&way.load, 0) {
                Ok((_, answer)) if answer.allowed => Ok(way),
                Ok(_) => Err("it changes the answer at the verdict".into()),
                Err(error) => Err(format!("with it, {error:#}")),
            };
        }
        let (default, owners) = match owners {
            Ok(way) if patches => {
                (way, Err("the default does that for a webhook that patches".into()))
            }
            owners => {
                let whole = through(ManagedFields::Keep)?;
                // Opens the proxy's connection to the webhook.
                whole.call(&whole.load, 0)?;
                (whole, owners)
            }
        };
        Ok(Some(Self { webhook, object, review, direct, default, owners, connection }))
    }

    pub fn calls_per_round(&self) -> usize {
        let ways = [&self.direct, &self.default].into_iter().chain(&self.owners);
        ways.map(|way| if way.controls.is_some() { 3 } else { 1 }).sum()
    }

    /// Times each way once. Every other round goes backwards, so that none always comes first.
    pub fn round(&mut self, number: usize) -> Result<()> {
        let mut ways = vec![&mut self.direct, &mut self.default];
        ways.extend(&mut self.owners);
        if number % 2 == 1 {
            ways.reverse();
        }
        ways.into_iter().try_for_each(Way::time)
    }

    pub fn timing(&self) -> Timing {
        let Self { direct, default, .. } = self;
        let comparison = compare::answers(&direct.load, &default.load);
        Timing {
            webhook: self.webhook.name.clone(),
            name: self.review.name.clone(),
            review_bytes: self.review.mean_bytes(),
            direct_ms: verdict::median(&direct.millis),
            wrapped_ms: verdict::median(&default.millis),
            network_ms: verdict::median(&default.network_ms),
            saving: default.saving_over(direct),
            ops_before: direct.answer.patch_ops,
            ops_after: default.answer.patch_ops,
            differences: comparison.differences,
            varying: comparison.varying,
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let Webhook { name, kind, match_conditions, .. } = self.webhook;
        let mut notes = Vec::new();
        if *kind == Type::Mutating && self.direct.answer.patch_ops == 0 {
            notes.push(format!(
                "{name} had no patch for this object, which has been through admission before. \
                 If it patches new ones, the default trims those, and may save more."
            ));
        }
        if !match_conditions.is_empty() {
            notes.push(format!("The object for {name} was chosen without its matchConditions."));
        }
        notes
    }

    pub fn owners_saving(&self) -> Finding {
        let owners = self.owners.as_ref()?;
        let differences = compare::answers(&self.direct.load, &owners.load).differences;
        if !differences.is_empty() {
            return Err(format!("it changes the answer at {}", units::list(&differences)));
        }
        Ok(owners.saving_over(&self.default))
    }

    /// Sends a burst of copies of the pod through a proxy that reuses answers.
    pub fn reuse_saving(&self) -> Result<Finding> {
        /// These go to the webhook, however long the burst is.
        const CALLS_TO_EARN: usize = 3;
        if self.object.controller().is_none() {
            return Ok(Err("the object is not a pod of a ReplicaSet or a Job".into()));
        }
        let varying = self.timing().varying;
        if !varying.is_empty() {
            return Ok(Err(format!("its answers vary by themselves at {}", units::list(&varying))));
        }

        let call_ms = verdict::median(&self.default.millis) - self.network_ms()?;
        let proxy = self.connection.proxy(ManagedFields::Keep, Some(verdict::REUSE))?;
        let burst = reviews::copies(self.webhook, &self.object, BURST)?;
        let way = Way::new(self.direct.runtime, proxy.target.clone(), &burst, Some(proxy));
        let mut savings = Vec::new();
        for copy in 0..BURST {
            savings.push(call_ms - way.call(&way.load, copy)?.0);
        }
        Ok(Ok(Saving::of(&savings[CALLS_TO_EARN..])))
    }

    /// The part of a call by default that is the way to the webhook and back.
    fn network_ms(&self) -> Result<f64> {
        let Self { direct, default, .. } = self;
        if !self.connection.is_remote {
            return Ok(0.0);
        }
        let round_trip = direct.runtime.block_on(direct.load.route.target.round_trip())?;
        let mut millis = round_trip.as_secs_f64() * 1e3;
        // The controls show what the hidden bytes take, and so what the others do.
        let trimming = self.owners.as_ref().unwrap_or(default);
        if let Some([bare, _]) = &trimming.controls {
            let whole = self.review.mean_bytes();
            let trimmed = bare.checkers[0].sample().review().trimmed_len();
            let sent = if default.controls.is_some() { trimmed } else { whole };
            let hidden_ms = verdict::median(&trimming.network_ms).max(0.0);
            if whole > trimmed {
                millis += hidden_ms * (sent + direct.answer.reply_bytes) as f64
                    / (whole - trimmed) as f64;
            }
        }
        Ok(millis)
    }
}

/// How long a write waits for these webhooks, and what it would save, in the mean over the objects.
pub fn whole_writes(trials: &[Trial]) -> (f64, Saving) {
    let mut by_object = BTreeMap::<_, Vec<_>>::new();
    for trial in trials {
        by_object.entry(trial.object.uid()).or_default().push(trial);
    }
    let mean_wait = |call_ms: &dyn Fn(&Trial) -> f64| {
        let calls = |trial: &&Trial| (trial.webhook.kind, call_ms(trial));
        let waits = by_object.values().map(|trials| verdict::wait(trials.iter().map(calls)));
        waits.sum::<f64>() / by_object.len() as f64
    };
    let mut waits = Vec::new();
    let mut savings = Vec::new();
    for round in 0..trials[0].direct.millis.len() {
        let direct = mean_wait(&|trial| trial.direct.as_sidecar(round));
        waits.push(direct);
        savings.push(direct - mean_wait(&|trial| trial.default.as_sidecar(round)));
    }
    (verdict::median(&waits), Saving::of(&savings))
}

impl<'a> Way<'a> {
    fn new(
        runtime: &'a Runtime,
        target: Arc<Target>,
        reviews: &Workload,
        proxy: Option<Proxy>,
    ) -> Self {
        let load = Load::new(Route { target, form: Form::Whole }, reviews);
        Self {
            runtime,
            load,
            controls: None,
            millis: vec![],
            network_ms: vec![],
            answer: Summary::default(),
            _proxy: proxy,
        }
    }

    fn time(&mut self) -> Result<()> {
        let (millis, answer) = self.call(&self.load, 0)?;
        let network_ms = match &self.controls {
            Some([bare, padded]) => self.call(padded, 0)?.0 - self.call(bare, 0)?.0,
            None => 0.0,
        };
        self.millis.push(millis);
        self.network_ms.push(network_ms);
        self.answer = answer;
        Ok(())
    }

    /// Makes one call, on a connection that is open already. Returns its milliseconds and its answer.
    fn call(&self, load: &Load, review: usize) -> Result<(f64, Summary)> {
        self.runtime.block_on(load.route.target.connect(1))?;
        let sent = self.runtime.block_on(load.send(review, Instant::now()));
        let (latency, answer) = sent.context("a dry run failed")?;
        Ok((latency.as_secs_f64() * 1e3, answer))
    }

    /// What a round would have taken with the proxy beside the webhook.
    fn as_sidecar(&self, round: usize) -> f64 {
        self.millis[round] + self.network_ms[round]
    }

    fn saving_over(&self, other: &Self) -> Saving {
        let saving = |round| other.as_sidecar(round) - self.as_sidecar(round);
        Saving::of(&(0..self.millis.len()).map(saving).collect::<Vec<_>>())
    }
}
