//! From timings to one line: wrap, wrap with reuse, or skip.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::tools::report::units;
use crate::tools::survey::configuration::{Type, Webhook};
use crate::tools::survey::kubectl::Kubectl;
use crate::tools::survey::report::{Measurement, Timing, Verdict};
use crate::tools::survey::workload::{Backend, Wrap};

/// The `--reuse` that is measured and advised.
pub const REUSE: Duration = Duration::from_secs(10);

/// `command` gives the command to run, with reuse or without.
pub fn decide(
    name: &str,
    objects: Vec<Timing>,
    burst: Option<Timing>,
    notes: Vec<String>,
    command: impl Fn(bool) -> Result<String, String>,
) -> Measurement {
    let mean = |of: fn(&Timing) -> f64| objects.iter().map(of).sum::<f64>() / objects.len() as f64;
    let (saving_ms, direct_ms) = (mean(|it| it.saving_ms), mean(|it| it.direct_ms - it.network_ms));
    let gain = format!(
        "would {} {}",
        if saving_ms < 0.0 { "lose" } else { "save" },
        units::millis(saving_ms.abs())
    );
    let (verdict, words) = match (objects.iter().find(|it| !it.differences.is_empty()), &burst) {
        (Some(it), _) => {
            let places = units::list(&it.differences);
            (Verdict::Skip, format!("skip: trimming changes the answer at {places}"))
        }
        (None, Some(burst)) => {
            let in_burst = units::millis(burst.saving_ms);
            let words =
                format!("a pod in a burst would save {in_burst}, and any other write {gain}");
            (Verdict::WrapWithReuse, format!("wrap with reuse: {words}"))
        }
        _ if is_worthwhile(saving_ms, direct_ms) => {
            (Verdict::Wrap, format!("wrap: a write {gain}"))
        }
        _ if saving_ms < 0.0 => (Verdict::Skip, format!("skip: a write {gain}")),
        _ => (Verdict::Skip, format!("skip: a write {gain}, which is not worth a sidecar")),
    };
    let command = (verdict != Verdict::Skip).then(|| command(verdict == Verdict::WrapWithReuse));
    let summary = match &command {
        None => format!("{words}."),
        Some(Ok(command)) => format!("{words}. Run: {command}"),
        Some(Err(obstacle)) => format!("{words}. But first: {obstacle}"),
    };
    let command = command.and_then(Result::ok);
    Measurement { name: name.into(), verdict, saving_ms, command, summary, objects, burst, notes }
}

/// Why reuse is not advised, from the timings of a pod alone and of a burst of its copies.
pub fn against_reuse(alone: &Timing, burst: &Timing) -> Option<String> {
    if let Some(it) = [alone, burst].into_iter().find(|it| !it.differences.is_empty()) {
        return Some(format!("it changed the answer at {}", units::list(&it.differences)));
    }
    let extra = burst.saving_ms - alone.saving_ms.max(0.0);
    // If the proxy kept no answer, as for a webhook that adds the time, any gain is noise.
    let was_reused = burst.wrapped_ms < alone.wrapped_ms * 0.75;
    let gains = was_reused && is_worthwhile(extra, burst.direct_ms - burst.network_ms);
    let too_little = (!gains).then(|| "a burst gained too little by it".into());
    variation(alone).or(variation(burst)).or(too_little)
}

pub fn variation(timing: &Timing) -> Option<String> {
    let places = units::list(&timing.varying);
    (!timing.varying.is_empty()).then(|| format!("its answers vary by themselves at {places}"))
}

/// What wraps the live workload behind `webhooks`, or what stands in the way.
pub fn command(
    kubectl: &Kubectl,
    webhooks: &[&Webhook],
    backend: &Backend,
    reuse: bool,
) -> Result<String, String> {
    let reuse = reuse.then(|| format!(" --reuse {}", humantime::format_duration(REUSE)));
    let Some((namespace, service)) = webhooks[0].service() else {
        let origin = shell_words::quote(webhooks[0].client_config.split_url().0);
        let validates = webhooks.iter().any(|it| it.kind == Type::Validating);
        return Ok(format!(
            "hooktrim serve --tls-cert tls.crt --tls-key tls.key --upstream {origin} \
             --upstream-ca ca.crt{}{}",
            if validates { " --managed-fields owners" } else { "" },
            reuse.unwrap_or_default()
        ));
    };
    let Some(workload) = backend.name().filter(|_| backend.wrap == Wrap::Possible) else {
        let state = if backend.wrap == Wrap::Unknown { "cannot be checked" } else { "refuses" };
        return Err(format!("`wrap` {state}: {}", backend.reason.as_deref().unwrap_or_default()));
    };
    let configurations: BTreeSet<_> =
        webhooks.iter().map(|it| format!("{}/{}", it.kind.resource(), it.configuration)).collect();
    let objects =
        [workload.clone(), format!("service/{service}")].into_iter().chain(configurations);
    let kubectl = kubectl.shell_words();
    Ok(format!(
        "{kubectl} get -n {} -o yaml {} | hooktrim wrap --image \"$IMAGE\" --workload {}{} \
         | {kubectl} replace -f -",
        shell_words::quote(namespace),
        shell_words::join(objects),
        shell_words::quote(&workload),
        reuse.map(|flag| format!(" --{flag}")).unwrap_or_default(),
    ))
}

/// A smaller gain is within the noise of a short run, and does not pay for another container.
fn is_worthwhile(saving_ms: f64, call_ms: f64) -> bool {
    saving_ms >= 2.0 && saving_ms >= call_ms / 10.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timing(direct_ms: f64, wrapped_ms: f64) -> Timing {
        Timing { direct_ms, wrapped_ms, saving_ms: direct_ms - wrapped_ms, ..Timing::default() }
    }

    fn summary(object: Timing, burst: Option<Timing>) -> String {
        decide("", vec![object], burst, Vec::new(), |reuse| Ok(format!("reuse={reuse}"))).summary
    }

    #[test]
    fn only_a_gain_that_is_worth_a_sidecar_is_advised() {
        assert_eq!(summary(timing(1.0, 1.5), None), "skip: a write would lose 0.50 ms.");
        assert!(summary(timing(3.0, 1.5), None).starts_with("skip: a write would save 1.50 ms"));
        assert!(summary(timing(200.0, 195.0), None).starts_with("skip"));
        assert_eq!(
            summary(timing(20.0, 12.0), None),
            "wrap: a write would save 8.00 ms. Run: reuse=false"
        );
        assert_eq!(
            summary(timing(20.0, 20.5), Some(timing(20.0, 1.0))),
            "wrap with reuse: a pod in a burst would save 19.0 ms, and any other write would lose \
             0.50 ms. Run: reuse=true"
        );
    }

    #[test]
    fn no_gain_makes_up_for_another_answer() {
        let differs = || Timing { differences: vec!["the verdict".into()], ..timing(90.0, 1.0) };
        let varies = || Timing { varying: vec!["/spec/x".into()], ..timing(90.0, 89.0) };
        assert!(summary(differs(), Some(timing(90.0, 1.0))).starts_with("skip: trimming changes"));
        assert_eq!(against_reuse(&timing(90.0, 89.0), &timing(90.0, 1.0)), None);
        assert!(against_reuse(&timing(90.0, 89.0), &differs()).unwrap().contains("the verdict"));
        assert!(against_reuse(&varies(), &timing(90.0, 1.0)).unwrap().contains("/spec/x"));
        assert!(against_reuse(&timing(90.0, 89.0), &timing(110.0, 89.0)).is_some());
    }
}
