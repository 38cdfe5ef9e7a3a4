//! The webhooks of an operator for the custom resource in `crd.yaml`: defaults, validation, and
//! conversion between its two versions.
//!
//! It takes its settings from `HOOKTRIM_*`, and its cluster from the pod's account or `KUBECONFIG`.

mod admission;
mod conversion;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use hooktrim::{BoxError, Webhook};
use metrics_exporter_prometheus::PrometheusBuilder;
use tracing_subscriber::EnvFilter;

use crate::admission::{Defaults, validate};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).init();
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let defaults = Defaults::new(kube::Client::try_default().await?);

    // A list is converted in one request, which can be far larger than axum's usual limit.
    let convert = post(conversion::convert).layer(DefaultBodyLimit::max(64 << 20));
    Webhook::from_env()?
        .route("/default", defaults.clone())
        .validate("/validate", validate)
        .fallback(Router::new().route("/convert", convert))
        .readiness_check(move || defaults.clone().check())
        .extra_metrics(move || metrics.render())
        .serve()
        .await?;
    Ok(())
}
