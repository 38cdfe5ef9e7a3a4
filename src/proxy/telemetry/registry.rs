//! A Prometheus recorder that is used directly, so that none has to be installed for the process.

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusRecorder};

/// A metric's name and its help text.
#[derive(Clone, Copy)]
pub(super) struct Family(pub(super) &'static str, pub(super) &'static str);

pub(super) type Labels<'a> = &'a [(&'static str, &'a str)];

pub(super) struct Registry(PrometheusRecorder);

impl Registry {
    pub(super) fn new() -> Self {
        let powers_of_four = |first: f64, count| (0..count).map(move |n| first * 4f64.powi(n));
        let bytes: Vec<_> = powers_of_four(64.0, 11).collect();
        let ops: Vec<_> = std::iter::once(0.0).chain(powers_of_four(1.0, 9)).collect();
        let mut builder = PrometheusBuilder::new();
        for (suffix, buckets) in [("_seconds", &SECONDS[..]), ("_bytes", &bytes), ("_ops", &ops)] {
            builder = builder
                .set_buckets_for_metric(Matcher::Suffix(suffix.to_owned()), buckets)
                .expect("no list of buckets is empty");
        }
        Self(builder.build_recorder())
    }

    pub(super) fn counter(&self, Family(name, help): Family, labels: Labels) -> Counter {
        self.0.describe_counter(name.into(), None, help.into());
        self.0.register_counter(&key(name, labels), &METADATA)
    }

    pub(super) fn gauge(&self, Family(name, help): Family, labels: Labels) -> Gauge {
        self.0.describe_gauge(name.into(), None, help.into());
        self.0.register_gauge(&key(name, labels), &METADATA)
    }

    pub(super) fn histogram(&self, Family(name, help): Family, labels: Labels) -> Histogram {
        self.0.describe_histogram(name.into(), None, help.into());
        self.0.register_histogram(&key(name, labels), &METADATA)
    }

    pub(super) fn render(&self) -> String {
        self.0.handle().render()
    }

    pub(super) fn upkeep(&self) {
        self.0.handle().run_upkeep();
    }
}

/// From below a small trim to the API server's longest timeout.
const SECONDS: [f64; 18] = [
    0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0,
    2.5, 5.0, 10.0, 30.0,
];

const METADATA: Metadata = Metadata::new("hooktrim", Level::INFO, None);

fn key(name: &'static str, labels: Labels) -> Key {
    let labels = labels.iter().map(|&(name, value)| Label::new(name, value.to_owned()));
    Key::from_parts(name, labels.collect::<Vec<_>>())
}
