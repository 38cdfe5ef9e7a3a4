//! Latency distributions, and the figures that reports take from them.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::ser::{Serialize, SerializeMap, Serializer};

/// Latencies to three significant digits, in constant space.
#[derive(Clone, Debug)]
pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        // A day is beyond any timeout, and far within what the histogram can grow to.
        let nanos = latency.min(Duration::from_secs(86_400)).as_nanos() as u64;
        self.0.record(nanos.max(1)).expect("the histogram resizes itself");
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("the histogram resizes itself");
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The latency that this fraction of the requests stayed within, if there were any.
    fn quantile(&self, fraction: f64) -> Option<Duration> {
        (!self.0.is_empty()).then(|| Duration::from_nanos(self.0.value_at_quantile(fraction)))
    }

    pub fn at(&self, percentile: Percentile) -> Option<Duration> {
        self.quantile(percentile.fraction())
    }

    /// How many requests fell in each of the bins, and then how many fell beyond them.
    pub fn binned(&self, bins: &Bins) -> Vec<u64> {
        let mut counts = vec![0; bins.len + 1];
        for step in self.0.iter_recorded() {
            counts[bins.index_of(step.value_iterated_to() as f64 / 1e9)] += step.count_at_value();
        }
        counts
    }
}

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are supported"))
    }
}

/// Milliseconds by percentile, or null if nothing was recorded.
impl Serialize for Latencies {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_empty() {
            return serializer.serialize_none();
        }
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("min", &(self.0.min() as f64 / 1e6))?;
        map.serialize_entry("mean", &(self.0.mean().round() / 1e6))?;
        for percentile in Percentile::ALL {
            let nanos = self.0.value_at_quantile(percentile.fraction());
            map.serialize_entry(percentile.name(), &(nanos as f64 / 1e6))?;
        }
        map.end()
    }
}

/// The points of a distribution that are reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Percentile {
    P50,
    P90,
    P99,
    P999,
    Max,
}

impl Percentile {
    pub const ALL: [Self; 5] = [Self::P50, Self::P90, Self::P99, Self::P999, Self::Max];

    pub fn name(self) -> &'static str {
        ["p50", "p90", "p99", "p99.9", "max"][self as usize]
    }

    pub fn fraction(self) -> f64 {
        [0.5, 0.9, 0.99, 0.999, 1.0][self as usize]
    }
}

/// Bins of equal width on a logarithmic scale, shared by distributions that are drawn together.
pub struct Bins {
    lowest: f64,
    growth: f64,
    len: usize,
}

impl Bins {
    /// `len` bins from the fastest request to the highest value of `end`, or `None` if there were no
    /// requests. Slower ones are counted apart.
    pub fn spanning<'a>(
        all: impl Iterator<Item = &'a Latencies> + Clone,
        end: Percentile,
        len: usize,
    ) -> Option<Self> {
        let lowest = all.clone().filter_map(|one| one.quantile(0.0)).min()?.as_secs_f64();
        // A little more, so that rounding cannot push that very value out.
        let highest = all.filter_map(|one| one.at(end)).max()?.as_secs_f64() * 1.002;
        // A narrow distribution is not stretched so far that neighbouring bins get the same label.
        let growth = (highest / lowest).powf(1.0 / len as f64).max(1.02);
        Some(Self { lowest, growth, len })
    }

    /// Where bin `index` starts, in seconds. The one past the last gives the end of the range.
    pub fn edge(&self, index: usize) -> f64 {
        self.lowest * self.growth.powi(index as i32)
    }

    fn index_of(&self, seconds: f64) -> usize {
        ((seconds / self.lowest).log(self.growth) as usize).min(self.len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(micros: impl IntoIterator<Item = u64>) -> Latencies {
        let mut latencies = Latencies::default();
        micros.into_iter().for_each(|micros| latencies.record(Duration::from_micros(micros)));
        latencies
    }

    #[test]
    fn percentiles_are_right_to_three_digits() {
        let figures = serde_json::to_value(of(1..=10_000)).unwrap();
        for (name, expected) in
            [("p50", 5.0), ("p90", 9.0), ("p99", 9.9), ("p99.9", 9.99), ("max", 10.0)]
        {
            let got = figures[name].as_f64().unwrap();
            assert!((got / expected - 1.0).abs() < 0.002, "{name}: {got}");
        }
    }

    #[test]
    fn no_requests_give_no_figures() {
        let none = Latencies::default();
        assert_eq!(none.at(Percentile::P50), None);
        assert!(serde_json::to_value(&none).unwrap().is_null());
        assert!(Bins::spanning([&none].into_iter(), Percentile::Max, 4).is_none());
    }

    #[test]
    fn every_request_lands_in_its_bin() {
        let (fast, slow) = (of([10, 11, 300]), of([3_000, 100_000]));
        let bins = Bins::spanning([&fast, &slow].into_iter(), Percentile::Max, 4).unwrap();
        assert_eq!(fast.binned(&bins), [2, 1, 0, 0, 0]);
        assert_eq!(slow.binned(&bins), [0, 0, 1, 1, 0]);

        let bins = Bins::spanning([&fast].into_iter(), Percentile::P50, 1).unwrap();
        assert_eq!(fast.binned(&bins), [2, 1]);

        let single = of([500]);
        assert_eq!(
            single.binned(&Bins::spanning([&single].into_iter(), Percentile::Max, 2).unwrap()),
            [1, 0, 0]
        );
    }
}
