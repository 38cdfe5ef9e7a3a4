//! Which of a cluster's webhooks take the API server's time, and what would help.
//!
//! Everything is read through the user's kubectl. Only [`measure`] calls a webhook.

mod configuration;
mod hints;
pub mod html;
mod kubectl;
pub mod measure;
mod metrics;
mod report;
mod selector;
pub mod text;
mod workload;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::configuration::{Key, Webhook};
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
    has_configurations: bool,
    /// What could not be read.
    findings: Vec<String>,
}

impl Cluster {
    /// Fails if there is no kubectl or no cluster. A missing right is a finding.
    pub fn read(kubectl: Kubectl, wrap: &wrap::Options) -> Result<Self> {
        let mut findings = Vec::new();
        let webhooks = match configuration::read(&kubectl) {
            Err(error) if kubectl::is_forbidden(&error) => {
                findings.push(format!("cannot read the webhook configurations: {error:#}"));
                None
            }
            webhooks => Some(webhooks?),
        };
        let (has_configurations, webhooks) = (webhooks.is_some(), webhooks.unwrap_or_default());
        let namespaces = match has_configurations.then(|| kubectl.list("/api/v1/namespaces")) {
            Some(Ok(namespaces)) => namespaces,
            Some(Err(error)) => {
                findings.push(format!("cannot read the namespaces: {error:#}"));
                Vec::new()
            }
            None => Vec::new(),
        };
        let backends = workload::find(&kubectl, &webhooks, wrap);
        Ok(Self { kubectl, webhooks, backends, namespaces, has_configurations, findings })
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
            version: 1,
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
        let mut rows = BTreeMap::<Key, Row>::new();
        let row = |key: &Key| Row::new(key, reading.map(|reading| Figures::new(reading, key)));
        for (webhook, backend) in self.webhooks.iter().zip(&self.backends) {
            let row = rows.entry(webhook.key()).or_insert_with_key(row);
            row.configurations.push(webhook.configuration.clone());
            row.settings.get_or_insert_with(|| Settings::new(webhook, backend));
            row.hints.extend(hints::find(webhook, backend, &self.namespaces));
        }
        // The server remembers webhooks that have since been removed.
        for (key, _) in reading.iter().flat_map(|it| &it.series).filter(|(_, it)| it.calls > 0) {
            rows.entry(key.clone()).or_insert_with_key(row);
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        let seconds = |row: &Row| row.figures.seconds.unwrap_or_default();
        rows.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        rows
    }
}
