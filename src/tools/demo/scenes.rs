//! What the demo measures, and what it prints of that, in 80 columns.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures_util::future::join_all;

use super::Stage;
use super::webhook::POLICY_COST;
use crate::tools::bench::report::{TargetResult, WorkloadResult};
use crate::tools::bench::{Extent, Form, Load, Plan, Route};
use crate::tools::replay::client::Target;
use crate::tools::replay::generate::Shape;
use crate::tools::replay::latency::Percentile;
use crate::tools::replay::sample::{Sample, Workload};
use crate::tools::report::{terminal, units};

pub const SMALL_POD: usize = 8_000;
pub const BURST_PATH: &str = "/validate-burst";
pub const REUSE: Duration = Duration::from_secs(60);

const WAYS: [&str; 2] = ["direct", "hooktrim"];
/// The longest that the API server waits.
const PATIENCE: Duration = Duration::from_secs(30);
const BURST_PODS: u64 = 100;
const FLOOD_TIME: Duration = Duration::from_secs(7);
const FLOOD_TIMEOUT: Duration = Duration::from_secs(2);
/// Pods a second: three times what the policy can judge.
const FLOOD_RATE: f64 = 60.0;
const NEIGHBOUR_RATE: f64 = 2.0;

pub async fn play(stage: &Stage, print: impl Fn(String) -> Result<()>) -> Result<()> {
    print(
        "
1. A large pod

A webhook adds a label and a sidecar. hooktrim hides the bulk of managedFields
from it, and shrinks its patch. The pod comes out the same.

"
        .into(),
    )?;
    print(large_pod(stage).await?)?;
    print(small_pod(stage).await?)?;

    let [cost, time, timeout] =
        [POLICY_COST, FLOOD_TIME, FLOOD_TIMEOUT].map(humantime::format_duration);
    let capacity = Duration::from_secs(1).div_duration_f64(POLICY_COST);
    print(format!(
        "
2. Overload

A policy needs {cost} of a simulated core for each pod, so it can judge {capacity} a
second. For {time} a Job sends {FLOOD_RATE} a second, and another namespace {NEIGHBOUR_RATE}. A call times
out after {timeout}. hooktrim lets a few calls through at once, and queues the rest.

"
    ))?;
    print(overload(stage).await?)?;

    print(format!(
        "
3. A burst

A ReplicaSet sends the same policy {BURST_PODS} pods, one after another. With --reuse,
hooktrim gives most of them an answer that the policy has just given.

"
    ))?;
    print(burst(stage).await?)
}

async fn large_pod(stage: &Stage) -> Result<String> {
    let targets = stage.targets("/inject", PATIENCE)?;
    let (time, warmup) = (Extent::Time(Duration::from_secs(3)), Duration::from_millis(300));
    let result = compare(&targets, Shape::Pod, 1_000_000, time, warmup).await?;
    let table = table(["webhook got", "patch", "ops", "p50", "p99"], |way| {
        let target = &result.targets[way];
        [
            units::bytes(stage.webhook.replica(targets[way].path()).last_received),
            units::bytes(target.patch_bytes as usize),
            format!("{:.0}", target.patch_ops),
            latency(target, Percentile::P50),
            latency(target, Percentile::P99),
        ]
    });
    Ok(format!("{table}\n{}", terminal::histogram(&WAYS, &result.latencies(), 6)))
}

async fn small_pod(stage: &Stage) -> Result<String> {
    let targets = stage.targets("/inject", PATIENCE)?;
    let (time, warmup) = (Extent::Time(Duration::from_secs(1)), Duration::from_millis(100));
    let result = compare(&targets, Shape::Pod, SMALL_POD, time, warmup).await?;
    let [direct, proxied] = [0, 1].map(|way| latency(&result.targets[way], Percentile::P50));
    Ok(format!(
        "\nA small pod pays for the extra hop: {proxied} a call, against {direct} direct.\n"
    ))
}

async fn overload(stage: &Stage) -> Result<String> {
    let targets = stage.targets("/validate", FLOOD_TIMEOUT)?;
    let (job, neighbour) = (&pod_in("jobs")?, &pod_in("shop")?);
    let floods = targets.map(async |target| {
        let route = Route { target, form: Form::Whole };
        let (job, neighbour) = (Load::new(route.clone(), job), Load::new(route, neighbour));
        // A quiet moment comes first, as it would in a cluster.
        neighbour.batch(Extent::Requests(10), 1, None).await;
        let send = async |load: Arc<Load>, rate: f64| {
            // Enough for every call that has not timed out.
            let connections = (rate * FLOOD_TIMEOUT.as_secs_f64()) as usize + 2;
            let stats = load.batch(Extent::Time(FLOOD_TIME), connections, Some(rate)).await;
            stats.into_result(String::new(), 0)
        };
        tokio::join!(send(job, FLOOD_RATE), send(neighbour, NEIGHBOUR_RATE))
    });
    let results = join_all(floods).await;
    let verdicts =
        |sent: &TargetResult| format!("{} of {}", sent.requests, sent.requests + sent.errors);
    Ok(table(["verdicts for the Job", "for the other namespace", "its p50"], |way| {
        let (job, neighbour) = &results[way];
        [verdicts(job), verdicts(neighbour), latency(neighbour, Percentile::P50)]
    }))
}

async fn burst(stage: &Stage) -> Result<String> {
    let targets = stage.targets(BURST_PATH, PATIENCE)?;
    // No warm-up, so that the calls which earn reuse are counted.
    let pods = Extent::Requests(BURST_PODS);
    let result = compare(&targets, Shape::ValidatingBurst, SMALL_POD, pods, Duration::ZERO).await?;
    Ok(table(["policy calls", "p50", "all pods"], |way| {
        let target = &result.targets[way];
        let calls = stage.webhook.replica(targets[way].path()).calls;
        [calls.to_string(), latency(target, Percentile::P50), units::seconds(target.seconds)]
    }))
}

/// Measures the two ways in turns, and fails unless they give the same answers.
async fn compare(
    targets: &[Arc<Target>; 2],
    shape: Shape,
    bytes: usize,
    extent: Extent,
    warmup: Duration,
) -> Result<WorkloadResult> {
    let plan = Plan { connections: 1, rate: None, extent, warmup, thresholds: Vec::new() };
    let routes = targets.clone().map(|target| Route { target, form: Form::Whole });
    let mut report =
        plan.run_routes(&[Workload::generated("pods".into(), shape, bytes)], &routes).await;
    if let Some(finding) = report.findings.first() {
        bail!("{finding}");
    }
    Ok(report.results.remove(0))
}

fn pod_in(namespace: &str) -> Result<Workload> {
    let review = Shape::Pod.review(SMALL_POD);
    let review =
        review.replace(r#""namespace":"default""#, &format!(r#""namespace":"{namespace}""#));
    let sample = Sample::new(review.into()).map_err(|cause| anyhow!(cause))?;
    Ok(Workload { name: namespace.into(), samples: vec![Arc::new(sample)] })
}

/// A row for each of [`WAYS`].
fn table<const N: usize>(headings: [&str; N], cells: impl Fn(usize) -> [String; N]) -> String {
    let row = |name: &str, cells: [String; N]| [&[name.to_owned()], &cells[..]].concat();
    let headings = row("", headings.map(String::from));
    terminal::table(&[headings, row(WAYS[0], cells(0)), row(WAYS[1], cells(1))])
}

fn latency(target: &TargetResult, percentile: Percentile) -> String {
    target.latencies.at(percentile).map_or("-".into(), units::time)
}
