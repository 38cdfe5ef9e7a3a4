//! Times reviews directly and through the proxy, and works out what a write would save.
//!
//! A sidecar is at the far end of the network, and this proxy at the near end, where it also
//! spares the network the hidden bytes, or a whole round trip. That part is measured and taken off.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tokio::runtime::Runtime;

use super::connect::Connection;
use super::patch_cost::{self, Patched};
use super::verdict;
use crate::engine::compare::NoAnswer;
use crate::engine::review::Part;
use crate::engine::rules::RuleBook;
use crate::tools::bench::report::TargetResult;
use crate::tools::bench::{Extent, Form, Plan, Route};
use crate::tools::replay::answer::{Answer, call};
use crate::tools::replay::client::Target;
use crate::tools::replay::latency::Percentile;
use crate::tools::replay::sample::{Sample, Workload};
use crate::tools::survey::kubectl::Kubectl;
use crate::tools::survey::report::Timing;

pub struct Timer<'a> {
    kubectl: &'a Kubectl,
    connection: &'a Connection,
    rules: Arc<RuleBook>,
    direct: Arc<Target>,
    runtime: Runtime,
}

impl<'a> Timer<'a> {
    pub fn new(
        kubectl: &'a Kubectl,
        connection: &'a Connection,
        rules: Arc<RuleBook>,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let direct = connection.direct()?;
        runtime.block_on(direct.connect(1))?;
        Ok(Self { kubectl, connection, rules, direct, runtime })
    }

    /// `None` if the webhook denies the review.
    pub fn trimming(&self, workload: &Workload) -> Result<Option<Timing>> {
        self.compare(workload, &self.connection.proxy(self.rules.clone(), None)?.target, 5)
    }

    /// Times `burst`, which is copies of `pod`, or says why its answers must not be reused.
    pub fn reuse(&self, pod: &Workload, burst: &Workload) -> Result<Result<Timing, String>> {
        /// Three calls earn the reuse, and they must not be the median.
        const MIN_REQUESTS: u64 = 12;
        let Some(alone) = self.trimming(pod)? else { return Ok(Err("it denied the pod".into())) };
        let proxy = self.connection.proxy(self.rules.clone(), Some(verdict::REUSE))?;
        let Some(mut timing) = self.compare(burst, &proxy.target, MIN_REQUESTS)? else {
            return Ok(Err("it denied the pod".into()));
        };
        if self.connection.is_remote {
            let round_trip = self.runtime.block_on(self.direct.round_trip())?.as_secs_f64() * 1e3;
            timing.network_ms += round_trip;
            timing.saving_ms -= round_trip;
        }
        Ok(verdict::against_reuse(&alone, &timing).map_or(Ok(timing), Err))
    }

    fn compare(
        &self,
        workload: &Workload,
        proxy: &Arc<Target>,
        min_requests: u64,
    ) -> Result<Option<Timing>> {
        /// For each route. The webhook is in use, so it gets one request at a time, and not many.
        const TIME: Duration = Duration::from_secs(1);
        const MAX_REQUESTS: u64 = 100;
        let (sample, start) = (&workload.samples[0], Instant::now());
        let reply = self.runtime.block_on(call(&self.direct, sample))?;
        let requests = TIME.div_duration_f64(start.elapsed()) as u64;
        if !Answer::read(sample.review(), reply)?.summary.allowed {
            return Ok(None);
        }

        let route = |target: &Arc<Target>, form| Route { target: target.clone(), form };
        let mut routes = vec![route(&self.direct, Form::Whole), route(proxy, Form::Whole)];
        if self.connection.is_remote {
            let forms = [Form::Trimmed, Form::Padded].map(|form| form(self.rules.clone()));
            routes.extend(forms.map(|form| route(&self.direct, form)));
        }
        let plan = Plan {
            connections: 1,
            rate: None,
            extent: Extent::Requests(requests.clamp(min_requests, MAX_REQUESTS)),
            warmup: Duration::from_millis(100),
            thresholds: Vec::new(),
        };
        let workloads = std::slice::from_ref(workload);
        let mut result =
            self.runtime.block_on(plan.run_routes(workloads, &routes)).results.remove(0);
        let [direct, wrapped, controls @ ..] = &result.targets[..] else { unreachable!() };
        if let Some(cause) = direct.error_causes.keys().chain(wrapped.error_causes.keys()).next() {
            bail!("a dry run failed: {cause}");
        }

        // The controls may count as failed where the proxy would ask again. No bytes are spared then.
        let network_ms = match controls {
            [trimmed, padded] => (median(padded) - median(trimmed)).max(0.0),
            _ => 0.0,
        };
        /// Fewer ops than this take less time than can be told from noise.
        const MIN_OPS: f64 = 50.0;
        let is_smaller = direct.patch_ops - wrapped.patch_ops >= MIN_OPS;
        let patch_ms = if is_smaller { self.patch_saving(proxy, sample)? } else { 0.0 };
        let (direct_ms, wrapped_ms) = (median(direct), median(wrapped));
        let comparison = result.comparisons.remove(0);
        Ok(Some(Timing {
            name: result.name,
            review_bytes: result.request_bytes,
            saving_ms: direct_ms - wrapped_ms - network_ms + patch_ms,
            direct_ms,
            wrapped_ms,
            network_ms,
            patch_ms,
            differences: comparison.differences,
            varying: comparison.varying,
        }))
    }

    fn patch_saving(&self, proxy: &Target, sample: &Sample) -> Result<f64> {
        let review = sample.review();
        let patch_from = |target| -> Result<Patched> {
            let reply = self.runtime.block_on(call(target, sample))?;
            let patch = review.patch_in(&reply).map_err(NoAnswer::from)?;
            Ok(Patched {
                patch: patch.filter(|it| it.contains(&b'{')).unwrap_or("[]".into()),
                reply,
            })
        };
        let (large, small) = (patch_from(&self.direct)?, patch_from(proxy)?);
        let object = &review.original()[review.place(Part::Subject)];
        patch_cost::saving(self.kubectl, self.connection.directory.path(), object, [large, small])
    }
}

fn median(result: &TargetResult) -> f64 {
    result.latencies.at(Percentile::P50).unwrap_or_default().as_secs_f64() * 1e3
}
