//! What all exchanges share.

use std::sync::Arc;

use crate::proxy::backend::{Backend, Callee, Resources};
use crate::proxy::config::ExchangeConfig;
use crate::proxy::fault::Fault;
use crate::proxy::queue::Queue;
use crate::proxy::reload::FileError;
use crate::proxy::reuse::Store;
use crate::proxy::rule_source::RuleSource;
use crate::proxy::sampling::{Recorder, Verifier};
use crate::proxy::telemetry::Metrics;
use crate::proxy::upstream::{Retry, Upstream};
use crate::proxy::view::Views;
use crate::proxy::wire::Budget;
use crate::proxy::work::Work;

pub(crate) struct Proxy {
    pub(super) observe: bool,
    pub(super) rules: RuleSource,
    pub(super) views: Views,
    pub(super) verifier: Arc<Verifier>,
    pub(super) answers: Store,
    pub(super) callee: Arc<Callee>,
    pub(super) recorder: Option<Recorder>,
    pub(super) metrics: Arc<Metrics>,
}

impl Proxy {
    pub(crate) fn new(
        config: ExchangeConfig,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>, FileError> {
        let ExchangeConfig { backend, memory_budget, resend, observe, .. } = config;
        let for_replies = match backend {
            // It answers with the whole object, where the others send a patch.
            Backend::Function(_) => memory_budget / 2,
            Backend::Webhook(_) | Backend::Mutators(_) => memory_budget / 4,
        };
        let budget = Budget::new(memory_budget, for_replies, config.max_body);
        let retry = if resend { Retry::Once } else { Retry::Never };
        let resources = Resources { budget: budget.clone(), work: Work::new(), retry };
        // Holding a call back is a change too.
        let queue = if observe { None } else { Queue::new(config.max_concurrency) };
        let callee = Arc::new(Callee { backend, resources, queue });
        let recorder = match config.record {
            Some(dir) => Some(Recorder::open(dir, metrics.clone())?),
            None => None,
        };
        Ok(Arc::new(Self {
            observe,
            rules: config.rules,
            views: Views::new(resend, metrics.clone()),
            verifier: Verifier::new(config.verify, callee.clone(), metrics.clone()),
            answers: Store::new(config.reuse, observe, budget, metrics.clone()),
            callee,
            recorder,
            metrics,
        }))
    }

    /// Whether the backend can be reached.
    pub(crate) async fn probe(&self) -> Result<(), Fault> {
        if let Some(upstream) = self.upstream() {
            upstream.probe().await?;
        }
        Ok(())
    }

    pub(crate) fn upstream(&self) -> Option<&Upstream> {
        self.callee.backend.upstream()
    }

    /// Whether any of the present rules has a `protect`.
    pub(crate) fn protects_fields(&self) -> bool {
        self.rules.current().entries().any(|(_, rules)| !rules.protect.is_empty())
    }

    /// Sets the gauges that would cost too much to keep up to date with each request.
    pub(crate) fn update_gauges(&self) {
        self.metrics.buffered_bytes.set(self.callee.resources.budget.held() as f64);
        if let Some(queue) = &self.callee.queue {
            let load = queue.load();
            self.metrics.set_load(load.limit.unwrap_or(0), load.in_flight, load.waiting);
        }
    }

    /// Reloads files and gives idle resources back, blocking.
    pub(crate) fn maintain(&self) {
        if let Some(queue) = &self.callee.queue {
            queue.maintain();
        }
        if let Some(upstream) = self.upstream() {
            upstream.maintain(&self.metrics);
        }
        let before = self.rules.current();
        self.rules.refresh(&self.metrics);
        let after = self.rules.current();
        if !Arc::ptr_eq(&before, &after) {
            self.answers.clear();
        }
        if before != after {
            self.verifier.rules_changed();
        }
        self.answers.sweep();
        self.callee.resources.budget.release_spares();
    }
}
