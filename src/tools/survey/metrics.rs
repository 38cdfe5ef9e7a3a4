//! The API server's own count of its writes, and of its calls to webhooks.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use prometheus_parse::{Labels, Scrape, Value};

use super::configuration::{Key, Resource, Type};
use super::traffic::Write;

const DURATION: &str = "apiserver_admission_webhook_admission_duration_seconds";
const FAILED_OPEN: &str = "apiserver_admission_webhook_fail_open_count";
const REJECTIONS: &str = "apiserver_admission_webhook_rejection_count";
const REQUESTS: &str = "apiserver_request_total";
const START: &str = "process_start_time_seconds";

/// What one server has counted.
#[derive(Default)]
pub struct Reading {
    /// In seconds since 1970. It tells servers apart.
    start_time: Option<f64>,
    pub series: BTreeMap<Key, Series>,
    pub writes: BTreeMap<Write, u64>,
}

/// One webhook's calls, over all operations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    pub calls: u64,
    pub seconds: f64,
    pub rejected: u64,
    pub failed_open: u64,
    pub failed_closed: u64,
    /// The calls that took at most so long. The slowest are in `calls` alone.
    pub buckets: BTreeMap<Duration, u64>,
}

impl Reading {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(text);
        ensure!(text.contains("\napiserver_"), "it has no metrics of an API server");
        // Without the lines that give their types, all samples come out as plain numbers.
        let names = [DURATION, FAILED_OPEN, REJECTIONS, REQUESTS, START];
        let lines = text.lines().filter(|line| names.iter().any(|name| line.starts_with(name)));
        let mut reading = Self::default();
        for sample in Scrape::parse(lines.map(|line| Ok(line.into())))?.samples {
            let Value::Untyped(value) = sample.value else { continue };
            let add = |count: &mut u64| *count = count.saturating_add(value as u64);
            if sample.metric == START {
                reading.start_time = Some(value);
            } else if sample.metric == REQUESTS
                && let Some(write) = write_of(&sample.labels)
            {
                add(reading.writes.entry(write).or_default());
            }
            let Some(name) = sample.labels.get("name") else { continue };
            let is_mutating = sample.labels.get("type") == Some("admit");
            let kind = if is_mutating { Type::Mutating } else { Type::Validating };
            let series = reading.series.entry((name.into(), kind)).or_default();
            match sample.metric.strip_prefix(DURATION) {
                Some("_sum") => series.seconds += value,
                Some("_count") => {
                    add(&mut series.calls);
                    if sample.labels.get("rejected") == Some("true") {
                        add(&mut series.rejected);
                    }
                }
                Some("_bucket") => {
                    let bound = sample.labels.get("le").and_then(|bound| bound.parse().ok());
                    if let Some(Ok(bound)) = bound.map(Duration::try_from_secs_f64) {
                        add(series.buckets.entry(bound).or_default());
                    }
                }
                _ if sample.metric == FAILED_OPEN => add(&mut series.failed_open),
                _ if sample.labels.get("error_type") == Some("calling_webhook_error") => {
                    add(&mut series.failed_closed);
                }
                _ => {}
            }
        }
        Ok(reading)
    }

    /// When the server started, in RFC 3339.
    pub fn started(&self) -> Option<String> {
        let time = UNIX_EPOCH + Duration::from_secs((self.start_time? as u32).into());
        Some(humantime::format_rfc3339_seconds(time).to_string())
    }

    /// What was counted after `earlier`, or `None` if that is not a reading of the same server.
    pub fn since(mut self, earlier: &Self) -> Option<Self> {
        if self.start_time != earlier.start_time {
            return None;
        }
        // Servers can start in the same instant, but no count of one server ever falls.
        for (key, before) in &earlier.series {
            let now = self.series.get_mut(key)?;
            now.calls = now.calls.checked_sub(before.calls)?;
            now.rejected = now.rejected.checked_sub(before.rejected)?;
            now.failed_open = now.failed_open.checked_sub(before.failed_open)?;
            now.failed_closed = now.failed_closed.checked_sub(before.failed_closed)?;
            now.seconds = if now.calls == 0 { 0.0 } else { now.seconds - before.seconds };
            for (bound, count) in &mut now.buckets {
                *count = count.checked_sub(*before.buckets.get(bound)?)?;
            }
        }
        for (write, before) in &earlier.writes {
            let now = self.writes.get_mut(write)?;
            *now = now.checked_sub(*before)?;
        }
        Some(self)
    }
}

/// What admission makes of the requests with these labels, if they get that far.
fn write_of(labels: &Labels) -> Option<Write> {
    let label = |name| labels.get(name).unwrap_or_default();
    let operation = match (label("verb"), label("code")) {
        // There was no such object, or the server was too busy to look.
        (_, "404" | "429") => return None,
        ("POST", _) | ("PUT" | "APPLY", "201") => "CREATE",
        ("PUT" | "APPLY" | "PATCH", _) => "UPDATE",
        ("DELETE", _) => "DELETE",
        // Reading a log is counted as CONNECT, but is not admitted.
        ("CONNECT", _) if label("subresource") != "log" => "CONNECT",
        _ => return None,
    };
    if label("resource").is_empty() {
        return None;
    }
    let [group, resource, subresource, version] =
        ["group", "resource", "subresource", "version"].map(|name| label(name).to_owned());
    Some(Write { to: Resource { group, resource, subresource }, version, operation })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(start: f64, fast: u64, slow: u64) -> Reading {
        let name = "apiserver_admission_webhook_admission_duration_seconds";
        let mut text = format!("process_start_time_seconds {start:e}\n# TYPE {name} histogram\n");
        for (rejected, calls, within, each) in [(false, fast, fast, 0.0625), (true, slow, 0, 32.0)]
        {
            let labels =
                format!(r#"name="a.b.c",operation="CREATE",rejected="{rejected}",type="admit""#);
            text += &format!("{name}_bucket{{{labels},le=\"0.1\"}} {within}\n");
            text += &format!("{name}_bucket{{{labels},le=\"+Inf\"}} {calls}\n");
            text += &format!("{name}_sum{{{labels}}} {}\n", calls as f64 * each);
            text += &format!("{name}_count{{{labels}}} {:e}\n", calls as f64);
        }
        Reading::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn a_window_is_the_difference_of_two_readings() {
        let window = reading(1.7e9, 2_000_016, 3).since(&reading(1.7e9, 2_000_000, 1)).unwrap();
        let buckets = [(Duration::from_millis(100), 16)].into();
        assert_eq!(
            window.series[&("a.b.c".into(), Type::Mutating)],
            Series { calls: 18, seconds: 65.0, rejected: 2, buckets, ..Series::default() }
        );
        assert_eq!(window.started().unwrap(), "2023-11-14T22:13:20Z");
    }

    #[test]
    fn another_server_is_known_by_its_start_or_by_a_count_that_fell() {
        assert!(reading(2.0, 9, 9).since(&reading(1.0, 1, 1)).is_none());
        assert!(reading(1.0, 99, 1).since(&reading(1.0, 1, 2)).is_none());
    }

    #[test]
    fn a_login_page_is_not_a_server_with_no_calls() {
        assert!(Reading::parse(b"<html>\nSign in\n</html>").is_err());
    }
}
