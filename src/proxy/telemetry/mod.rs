//! Metrics, and help with logging. Nothing here is global: each server has a registry of its own.

mod log;
mod metrics;
mod registry;
mod routes;

pub(crate) use self::log::{Causes, Throttle, throttled};
pub(crate) use self::metrics::TlsDirMetrics;
pub(crate) use self::metrics::{Metrics, Open, Report, ReviewReport};
pub(crate) use self::routes::{Outcome, Route, RouteLabels};
