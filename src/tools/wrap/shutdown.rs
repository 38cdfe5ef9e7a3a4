//! Making the webhook outlive the proxy.
//!
//! The kubelet stops a pod's containers together. The proxy goes on serving for its drain delay and
//! then finishes what is in flight, so the webhook has to wait that long before it gets its signal.

use anyhow::{Result, bail};
use serde_json::json;

use super::object::mapping_at;
use super::target::Target;
use crate::tools::files::Value;

const GRACE: &str = "terminationGracePeriodSeconds";
const DEFAULT_GRACE: u64 = 30;

pub struct Shutdown {
    pub drain_seconds: u64,
    pub warnings: Vec<String>,
    /// The webhook's new preStop sleep.
    sleep_seconds: Option<u64>,
    grace_seconds: Option<u64>,
}

impl Shutdown {
    pub fn plan(target: &Target) -> Result<Self> {
        let slept = seconds_slept(&target.container["lifecycle"]["preStop"]);
        // A sleep there is how long this cluster takes to forget an endpoint, which is now the proxy's.
        let drain_seconds = target.options.serve.drain_seconds.max(slept.unwrap_or(0));
        let needed = drain_seconds.saturating_add(target.timeout_seconds());
        let grace = target.pod()[GRACE].as_u64().unwrap_or(DEFAULT_GRACE);

        let mut warnings = Vec::new();
        if target.workload["spec"]["strategy"]["type"].text() == "Recreate" {
            warnings.push(format!(
                "its strategy is Recreate, so the old pods stop before the new ones start: calls fail \
                 in each rollout, now for up to {needed} s longer, and for good if the sidecar cannot start"
            ));
        }
        if target.options.keep_pre_stop {
            warnings.push(format!(
                "with --keep-pre-stop, calls fail in a rollout unless the webhook keeps serving \
                 for {needed} s after its pod is deleted"
            ));
            let grace_seconds = (grace < needed).then_some(needed);
            return Ok(Self { drain_seconds, warnings, sleep_seconds: None, grace_seconds });
        }
        let Some(slept) = slept else {
            bail!(
                "the webhook must keep serving for {needed} s after its pod is deleted, and its preStop \
                 hook is more than a sleep, so wrap cannot lengthen it; make it last that long, \
                 and pass --keep-pre-stop"
            );
        };
        // The webhook keeps all the time that it had for its own shutdown.
        let grace_seconds = Some(grace.saturating_sub(slept).max(1).saturating_add(needed));
        Ok(Self { drain_seconds, warnings, sleep_seconds: Some(needed), grace_seconds })
    }

    pub fn apply(&self, target: &Target, template: &mut Value) -> Result<()> {
        if let Some(seconds) = self.sleep_seconds {
            // The kubelet's own sleep, since few webhook images have a shell.
            mapping_at(target.container_in(template)?, &["lifecycle"])?
                .insert("preStop".into(), json!({"sleep": {"seconds": seconds}}).into());
        }
        // Another webhook of this pod may need longer.
        if let Some(seconds) =
            self.grace_seconds.filter(|&own| template["spec"][GRACE].as_u64() < Some(own))
        {
            mapping_at(template, &["spec"])?.insert(GRACE.into(), seconds.into());
        }
        Ok(())
    }
}

/// How long a hook sleeps, if that is all it does.
fn seconds_slept(hook: &Value) -> Option<u64> {
    if *hook == Value::Null {
        return Some(0);
    }
    if let Some(sleep) = hook.get("sleep") {
        return sleep["seconds"].as_u64();
    }
    let words =
        hook["exec"]["command"].items().iter().flat_map(|word| word.text().split_whitespace());
    let words: Vec<_> = words.collect();
    let is = |word: &str, programs: &[&str]| {
        word.rsplit('/').next().is_some_and(|name| programs.contains(&name))
    };
    let (sleep, seconds) = match words[..] {
        [shell, "-c", sleep, seconds] if is(shell, &["sh", "bash"]) => (sleep, seconds),
        [sleep, seconds] => (sleep, seconds),
        _ => return None,
    };
    seconds.trim_end_matches('s').parse().ok().filter(|_| is(sleep, &["sleep"]))
}
