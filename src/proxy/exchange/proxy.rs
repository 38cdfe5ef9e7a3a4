//! What all exchanges share.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::verify::Sampler;
use super::{Backend, Fault};
use crate::engine::rules::RuleBook;
use crate::proxy::reload::{FileError, Refresh, Watched};
use crate::proxy::sampling::Recorder;
use crate::proxy::telemetry::Metrics;
use crate::proxy::upstream::UpstreamError;
use crate::proxy::wire::Budget;

pub(crate) struct ExchangeConfig {
    pub(crate) backend: Backend,
    pub(crate) rules: RuleSource,
    /// In doubt, ask again with the original bytes. Otherwise answer 502.
    pub(crate) resend: bool,
    /// Change nothing, and only measure what would change.
    pub(crate) observe: bool,
    /// The fraction of reviews whose answer is compared with the answer to the other view.
    pub(crate) verify_sample: Option<f64>,
    /// Where to keep a sample of reviews.
    pub(crate) record: Option<PathBuf>,
    pub(crate) max_body: usize,
    pub(crate) memory_budget: usize,
}

impl ExchangeConfig {
    /// The same defaults as the command line has.
    pub(crate) fn new(backend: Backend) -> Self {
        Self {
            backend,
            rules: RuleSource::Fixed(Arc::default()),
            resend: true,
            observe: false,
            verify_sample: None,
            record: None,
            // Escapes can swell the API server's largest review to 36 MiB.
            max_body: 64 << 20,
            memory_budget: 128 << 20,
        }
    }
}

pub(crate) enum RuleSource {
    Fixed(Arc<RuleBook>),
    File(Watched<RuleBook>),
}

impl RuleSource {
    #[cfg(feature = "rules-file")]
    pub(crate) fn file(
        path: PathBuf,
        unsaid: crate::engine::rules::ManagedFields,
    ) -> Result<Self, FileError> {
        let parse = move |files: &[crate::proxy::reload::Content]| {
            RuleBook::from_yaml(&files[0].bytes, unsaid).map_err(|error| files[0].error(error))
        };
        Watched::load(vec![path], parse, false).map(Self::File)
    }

    pub(crate) fn current(&self) -> Arc<RuleBook> {
        match self {
            Self::Fixed(rules) => rules.clone(),
            Self::File(rules) => rules.current().unwrap_or_default(),
        }
    }
}

pub(crate) struct Proxy {
    pub(super) backend: Backend,
    pub(super) resend: bool,
    pub(super) observe: bool,
    pub(super) max_body: usize,
    pub(super) budget: Arc<Budget>,
    pub(super) sampler: Option<Sampler>,
    pub(super) recorder: Option<Recorder>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) rules: RuleSource,
    /// One permit a core, which also bounds the memory that open trees take.
    heavy_work: Arc<Semaphore>,
}

impl Proxy {
    pub(crate) fn new(
        config: ExchangeConfig,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<Self>, FileError> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let for_replies = match &config.backend {
            // A function answers with the whole object, where others send a patch.
            Backend::Logic(logic) if logic.upstream().is_some() => config.memory_budget / 2,
            _ => config.memory_budget / 8,
        };
        Ok(Arc::new(Self {
            backend: config.backend,
            resend: config.resend,
            observe: config.observe,
            max_body: config.max_body,
            budget: Budget::new(config.memory_budget, for_replies),
            sampler: config.verify_sample.map(|fraction| Sampler::new(fraction, &metrics)),
            recorder: config.record.map(|dir| Recorder::open(dir, metrics.clone())).transpose()?,
            metrics,
            rules: config.rules,
            heavy_work: Arc::new(Semaphore::new(cores)),
        }))
    }

    /// Whether the backend can be reached.
    pub(crate) async fn probe(&self) -> Result<(), UpstreamError> {
        match self.backend.upstream() {
            Some(upstream) => upstream.probe().await,
            None => Ok(()),
        }
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.budget.held()
    }

    /// Reloads files and gives idle resources back, blocking.
    pub(crate) fn maintain(&self) {
        if let Some(upstream) = self.backend.upstream() {
            upstream.maintain(&self.metrics);
        }
        if let RuleSource::File(rules) = &self.rules {
            let failed = rules.refresh() == Refresh::Failed;
            self.metrics.reload_failures("config").increment(failed.into());
        }
        self.budget.release_idle();
    }

    /// Runs and times `work`: in place, or if it is `heavy`, off the threads that serve sockets.
    pub(super) async fn compute<T: Send + 'static>(
        &self,
        heavy: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(T, Duration), Fault> {
        let timed = move || {
            let start = Instant::now();
            Ok((catch_fault(work)?, start.elapsed()))
        };
        if !heavy {
            return timed();
        }
        let permit = self.heavy_work.clone().acquire_owned().await;
        let worker = tokio::task::spawn_blocking(move || {
            // Held here, since the work goes on when its request is cancelled.
            let _permit = permit;
            timed()
        });
        worker.await.map_err(|_| Fault::Internal)?
    }
}

/// A bug in `work` fails one request, and not its connection.
pub(super) fn catch_fault<T>(work: impl FnOnce() -> T) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| Fault::Internal)
}
