//! Which of a cluster's webhooks take the API server's time, and what would help.
//!
//! Everything is read through the user's kubectl. Only [`measure`] calls a webhook.

mod configuration;
mod hints;
pub mod html;
mod kubectl;
pub mod measure;
mod metrics;
mod overload;
mod report;
pub mod text;
mod traffic;
mod workload;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::configuration::{Key, Webhook};
use self::kubectl::ApiResource;
pub use self::kubectl::Kubectl;
use self::metrics::Reading;
pub use self::report::Report;
use self::report::{Figures, Row, Settings};
use self::workload::Backend;
use crate::tools::files::Value;
use crate::tools::wrap;

/// A cluster's webhooks, and what is behind them.
pub struct Cluster {
    kubectl: Kubectl,
    webhooks: Vec<Webhook>,
    /// One for each of `webhooks`.
    backends: Vec<Backend>,
    /// Empty if they cannot be read.
    namespaces: Vec<Value>,
    /// Likewise.
    served: Vec<ApiResource>,
    has_configurations: bool,
    /// What could not be read.
    findings: Vec<String>,
}

impl Cluster {
    /// Fails if there is no kubectl or no cluster. A missing right is a finding.
    pub fn read(kubectl: Kubectl, wrap: &wrap::Options) -> Result<Self> {
        let mut findings = Vec::new();
        let mut namespaces = Vec::new();
        let mut served = Vec::new();
        let (webhooks, has_configurations) = match configuration::read(&kubectl) {
            Err(error) if kubectl::is_forbidden(&error) => {
                findings.push(format!("cannot read the webhook configurations: {error:#}"));
                (Vec::new(), false)
            }
            webhooks => (webhooks?, true),
        };
        if !webhooks.is_empty() {
            match kubectl.list("/api/v1/namespaces") {
                Ok(list) => namespaces = list,
                Err(error) => findings.push(format!("cannot read the namespaces: {error:#}")),
            }
            match kubectl.api_resources() {
                Ok(list) => served = list,
                Err(error) => findings.push(format!("cannot read the API's resources: {error:#}")),
            }
        }
        let backends = workload::find(&kubectl, &webhooks, wrap);
        Ok(Self { kubectl, webhooks, backends, namespaces, served, has_configurations, findings })
    }

    /// Ranks the webhooks by their time since the server's start, or within the next `window`.
    pub fn survey(&self, window: Option<Duration>) -> Result<Report> {
        let mut findings = self.findings.clone();
        let (reading, window) = match self.read_metrics(window, &mut findings) {
            Ok((reading, window)) => (Some(reading), window),
            Err(error) if self.has_configurations => {
                findings.push(format!("no timings, since /metrics cannot be read: {error:#}"));
                (None, None)
            }
            Err(error) => {
                return Err(error.context("can read neither webhook configurations nor /metrics"));
            }
        };
        Ok(Report {
            version: 2,
            server_started: reading.as_ref().and_then(Reading::started),
            window_seconds: window.map(|window| window.as_secs_f64()),
            webhooks: self.rows(reading.as_ref()),
            measurement: None,
            findings,
        })
    }

    /// Also returns the time that the reading covers, unless that is since the server's start.
    fn read_metrics(
        &self,
        window: Option<Duration>,
        findings: &mut Vec<String>,
    ) -> Result<(Reading, Option<Duration>)> {
        /// Behind a load balancer, each reading may reach another server.
        const TRIES: usize = 8;
        let read = || Reading::parse(&self.kubectl.get("/metrics")?);
        let first = read()?;
        let Some(window) = window else { return Ok((first, None)) };
        let start = Instant::now();
        let progress = crate::tools::report::progress(100);
        progress.set_message("waiting for the second reading");
        for _ in 0..100 {
            std::thread::sleep(window / 100);
            progress.inc(1);
        }
        progress.finish_and_clear();
        for _ in 0..TRIES {
            if let Some(difference) = read()?.since(&first) {
                return Ok((difference, Some(start.elapsed())));
            }
        }
        findings.push(
            "the second reading came from another server, or the server restarted: \
             the figures are since its start, and not for the window"
                .into(),
        );
        Ok((read()?, None))
    }

    /// The server counts by name and type, so webhooks that share both share a row.
    fn rows(&self, reading: Option<&Reading>) -> Vec<Row> {
        let mut keys: BTreeSet<_> = self.webhooks.iter().map(Webhook::key).collect();
        // The server remembers webhooks that have since been removed.
        for (key, series) in reading.iter().flat_map(|reading| &reading.series) {
            if series.calls > 0 {
                keys.insert(key.clone());
            }
        }
        let mut rows: Vec<_> = keys.into_iter().map(|key| self.row(key, reading)).collect();
        rows.sort_by(|left, right| right.seconds().total_cmp(&left.seconds()));
        rows
    }

    fn row(&self, key: Key, reading: Option<&Reading>) -> Row {
        let sources = |webhooks: &[&Webhook]| match reading {
            Some(reading) => traffic::sources(webhooks, &reading.writes, &self.served),
            None => Vec::new(),
        };
        let mut webhooks = Vec::new();
        let mut settings = None;
        let mut hints = Vec::new();
        for (webhook, backend) in self.webhooks.iter().zip(&self.backends) {
            if webhook.key() == key {
                webhooks.push(webhook);
                settings.get_or_insert_with(|| Settings::new(webhook, backend));
                hints.extend(hints::find(self, webhook, backend, &sources(&[webhook])));
            }
        }
        let figures = reading.map(|reading| Figures::new(reading, &key)).unwrap_or_default();
        Row {
            name: key.0,
            kind: key.1,
            configurations: webhooks.iter().map(|webhook| webhook.configuration.clone()).collect(),
            overload: webhooks
                .first()
                .and_then(|first| overload::find(&figures, first.timeout_seconds)),
            resources: sources(&webhooks),
            figures,
            settings,
            hints,
        }
    }

    fn namespace(&self, name: &str) -> Option<&Value> {
        self.namespaces.iter().find(|namespace| namespace.name() == name)
    }
}
