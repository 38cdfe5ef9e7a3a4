//! What all exchanges share.

use std::sync::Arc;

use crate::proxy::backend::Caller;
use crate::proxy::config::ExchangeConfig;
use crate::proxy::fault::Fault;
use crate::proxy::reload::FileError;
use crate::proxy::resources::Resources;
use crate::proxy::reuse::Store;
use crate::proxy::rule_source::RuleSource;
use crate::proxy::sampling::{Recorder, Verifier};
use crate::proxy::telemetry::Metrics;
use crate::proxy::wire::Budget;

pub(crate) struct Proxy {
    pub(super) caller: Arc<Caller>,
    pub(super) observe: bool,
    pub(super) rules: RuleSource,
    pub(super) answers: Arc<Store>,
    pub(super) verifier: Option<Arc<Verifier>>,
    pub(super) recorder: Option<Recorder>,
    pub(super) metrics: Arc<Metrics>,
}

impl Proxy {
    pub(crate) fn new(
        config: ExchangeConfig,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>, FileError> {
        let ExchangeConfig { backend, memory_budget, resend, .. } = config;
        let budget = Budget::new(memory_budget, backend.room_for_replies(memory_budget));
        let answers = Store::new(config.reuse, budget.clone(), metrics.clone());
        let resources = Resources::new(budget, config.max_body);
        let caller = Arc::new(Caller { backend, resources, resend });
        let verifier = |config| Verifier::new(config, caller.clone(), metrics.clone());
        Ok(Arc::new(Self {
            observe: config.observe,
            rules: config.rules,
            verifier: config.verify.map(verifier),
            recorder: config.record.map(|dir| Recorder::open(dir, metrics.clone())).transpose()?,
            answers,
            caller,
            metrics,
        }))
    }

    /// Whether the backend can be reached.
    pub(crate) async fn probe(&self) -> Result<(), Fault> {
        if let Some(upstream) = self.caller.backend.upstream() {
            upstream.probe().await?;
        }
        Ok(())
    }

    pub(crate) fn upstream(&self) -> Option<&crate::proxy::upstream::Upstream> {
        self.caller.backend.upstream()
    }

    /// Whether any of the present rules has a `protect`.
    pub(crate) fn protects_fields(&self) -> bool {
        self.rules.current().entries().any(|(_, rules)| !rules.protect.is_empty())
    }

    /// Whether a review waits when the budget is full, since it cannot stream through.
    pub(crate) fn waits_for_budget(&self) -> bool {
        !self.caller.backend.takes_any_request()
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.caller.resources.budget.held()
    }

    /// Reloads files and gives idle resources back, blocking.
    pub(crate) fn maintain(&self) {
        if let Some(upstream) = self.caller.backend.upstream() {
            upstream.maintain(&self.metrics);
        }
        let before = self.rules.current();
        self.rules.refresh(&self.metrics);
        let after = self.rules.current();
        if !Arc::ptr_eq(&before, &after) {
            self.answers.clear();
        }
        self.answers.sweep();
        if before != after
            && let Some(verifier) = &self.verifier
        {
            verifier.rules_changed();
        }
        self.caller.resources.budget.release_idle();
    }
}
