//! `hooktrim bench`

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, ValueEnum, value_parser};

use super::rules::RuleArgs;
use super::target::{TargetArgs, duration, period};
use super::{Exit, output, samples};
use crate::engine::rules::ManagedFields;
use crate::tools::bench::report::{Report, Threshold};
use crate::tools::bench::{Extent, Form, Plan, Route, html, text};
use crate::tools::files::printable;
use crate::tools::replay::generate::Shape;
use crate::tools::replay::latency::Percentile;
use crate::tools::replay::sample::Workload;

#[derive(Args)]
// The HOOKTRIM_* variables are for a proxy, which may run in the same shell or pod.
#[command(mut_args(|arg| arg.env(None)), mut_group("RuleArgs", |group| group.requires("vs_trimmed")))]
pub(super) struct Bench {
    /// Reviews to send, in JSON or YAML, or `-` for stdin. A plain object is sent as a CREATE.
    ///
    /// Each FILE gives one result. The reviews in a directory, or in one file, are sent in rotation.
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The webhook, with its path, such as https://127.0.0.1:9443/mutate.
    #[arg(long, value_name = "URL")]
    url: String,

    /// A second webhook, measured in turns with the first and checked to give the same objects.
    #[arg(long, value_name = "URL")]
    vs: Option<String>,

    /// Compare whole reviews with trimmed ones on the same URL, which needs no proxy.
    #[arg(long, conflicts_with = "vs")]
    vs_trimmed: bool,

    /// Send made-up reviews: of a pod, a configmap, a custom resource or a burst, at each SIZE.
    ///
    /// A burst is the pods of one ReplicaSet, for measuring `serve --reuse`. A validating-burst is
    /// the same as a validating webhook gets it.
    /// With no FILE, the default is pod:10k,100k,1M.
    #[arg(long, value_name = "SHAPE:SIZE,...", value_parser = generated)]
    generate: Vec<Generated>,

    #[command(flatten)]
    load: LoadArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    rules: RuleArgs,
}

impl Bench {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        let workloads = self.workloads()?;
        let runtime = match self.load.threads {
            1 => tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            threads => tokio::runtime::Builder::new_multi_thread()
                .worker_threads(threads.into())
                .enable_all()
                .build()?,
        };
        let report = runtime.block_on(self.measure(&workloads))?;

        let text = if self.output.json {
            serde_json::to_string_pretty(&report)? + "\n"
        } else {
            text::report(&report)
        };
        output::print(&text)?;
        report.findings.iter().for_each(|finding| eprintln!("hooktrim: {}", printable(finding)));
        if let Some(path) = &self.output.html {
            output::write(path, html::page(&report))?;
        }
        Ok(if report.findings.is_empty() { Exit::Fine } else { Exit::Finding })
    }

    fn workloads(&self) -> anyhow::Result<Vec<Workload>> {
        let mut workloads =
            self.files.iter().map(|file| samples::read(file)).collect::<Result<Vec<_>, _>>()?;
        let default = [generated("pod:10k,100k,1M").expect("the default is valid")];
        let wanted = if workloads.is_empty() && self.generate.is_empty() {
            &default
        } else {
            &self.generate[..]
        };
        for Generated { shape, sizes } in wanted {
            workloads.extend(
                sizes.iter().map(|(name, size)| Workload::generated(name.clone(), *shape, *size)),
            );
        }
        Ok(workloads)
    }

    async fn measure(&self, workloads: &[Workload]) -> anyhow::Result<Report> {
        let trimmed = Form::Trimmed(self.rules.clone().book_with(ManagedFields::Auto)?);
        let target = self.target.connect("--url", &self.url).await?;
        let mut routes = vec![Route { target: target.clone(), form: Form::Whole }];
        if let Some(url) = &self.vs {
            routes
                .push(Route { target: self.target.connect("--vs", url).await?, form: Form::Whole });
        } else if self.vs_trimmed {
            routes.push(Route { target, form: trimmed });
        }
        if let Some(path) = &self.output.html {
            output::check_writable(path, &self.files)?;
        }
        let LoadArgs { connections, rate, duration, requests, warmup, .. } = self.load;
        let plan = Plan {
            // The API server keeps 25 connections to a webhook.
            connections: connections.unwrap_or(if rate.is_some() { 25 } else { 1 }).into(),
            rate,
            extent: requests
                .map_or(Extent::Time(duration), |requests| Extent::Requests(requests.into())),
            warmup: warmup.unwrap_or(duration / 10),
            thresholds: self.output.threshold.clone(),
        };
        Ok(plan.run_routes(workloads, &routes).await)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Load")]
struct LoadArgs {
    /// How many requests may be under way at once [default: 1, or 25 with --rate]
    #[arg(long, short, value_name = "N", value_parser = value_parser!(u16).range(1..=128))]
    connections: Option<u16>,

    /// Send this many requests a second, and time each from when it was due.
    ///
    /// Without it, each connection sends its next request when it has an answer.
    #[arg(long, value_name = "N", value_parser = rate)]
    rate: Option<f64>,

    /// How long to measure, shared among all files and targets.
    #[arg(long, short, value_name = "DURATION", default_value = "10s", value_parser = period)]
    duration: Duration,

    /// Instead of a duration, measure this many requests for each file and target.
    #[arg(long, short = 'n', value_name = "N", conflicts_with = "duration", value_parser = value_parser!(u32).range(1..))]
    requests: Option<u32>,

    /// How long to send before measuring, shared likewise [default: a tenth of the duration]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    warmup: Option<Duration>,

    /// Threads that send requests.
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u16).range(1..=128))]
    threads: u16,
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
struct OutputArgs {
    /// Print JSON instead of tables.
    #[arg(long)]
    json: bool,

    /// Also write a self-contained page with plots.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Exit with 1 if any result is slower than this, such as p99=20ms.
    ///
    /// The percentile is p50, p90, p99, p99.9 or max. The flag can be repeated.
    #[arg(long, value_name = "PERCENTILE=DURATION", value_parser = threshold)]
    threshold: Vec<Threshold>,
}

#[derive(Clone)]
struct Generated {
    shape: Shape,
    /// Each with the name of its result.
    sizes: Vec<(String, usize)>,
}

fn generated(text: &str) -> Result<Generated, &'static str> {
    const FORM: &str = "expected pod, configmap, custom, burst or validating-burst, a colon, and sizes, such as pod:10k,1M";
    let (name, sizes) = text.split_once(':').ok_or(FORM)?;
    let shape = Shape::from_str(name, true).map_err(|_| FORM)?;
    let size = |size: &str| match size.trim().parse::<ByteSize>().map_err(|_| FORM)? {
        bytes if bytes > ByteSize::mib(64) => Err("a size can be 64 MiB at most"),
        bytes => Ok((format!("{name}:{}", size.trim()), bytes.as_u64() as usize)),
    };
    Ok(Generated { shape, sizes: sizes.split(',').map(size).collect::<Result<_, _>>()? })
}

fn threshold(text: &str) -> Result<Threshold, &'static str> {
    const FORM: &str = "expected p50, p90, p99, p99.9 or max, and a time, such as p99=20ms";
    let (name, limit) = text.split_once('=').ok_or(FORM)?;
    let percentile =
        Percentile::ALL.into_iter().find(|percentile| percentile.name() == name).ok_or(FORM)?;
    Ok(Threshold { percentile, limit: period(limit)? })
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| (0.01..=1e6).contains(rate));
    rate.ok_or("expected from 0.01 to 1000000 requests a second")
}
