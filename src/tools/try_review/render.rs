//! The output of `try`. Unlike a log, it shows values: they are what the user asked for.

use anyhow::Result;
use bytes::Bytes;
use serde_json::json;
use similar::TextDiff;

use super::{Outcome, Proxied};
use crate::engine::compare::{Answer, names};
use crate::tools::files::{Stream, Value, printable};
use crate::tools::report::units;

pub fn text(outcome: &Outcome) -> Result<String> {
    let Proxied { answer, received_patch, patch: sent_patch, .. } = &outcome.proxied;
    let mut lines = vec![verdict(answer)];
    lines.extend(answer.warnings.iter().map(|warning| format!("Warning: {warning}")));
    let annotations = answer.audit_annotations.iter();
    lines.extend(annotations.map(|(key, value)| format!("Audit annotation: {key}={value}")));

    if let Some(after) = &answer.object {
        let review = parse(outcome.trimmed.review().original())?;
        let (before, after) = (&review["request"]["object"], &parse(&after.to_bytes())?);
        lines.push(String::new());
        if before == after {
            lines.push("The object is not changed.".into());
        } else {
            let (before, after) = (before.to_yaml(), after.to_yaml());
            let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&before, &after);
            let diff = diff.unified_diff().header("sent", "admitted").to_string();
            lines.extend(diff.lines().map(String::from));
        }
    }
    if received_patch.is_some() || sent_patch.is_some() {
        lines.extend(patch("Patch as received", received_patch)?);
        lines.extend(patch("Patch as hooktrim would send it", sent_patch)?);
    }
    lines.push(String::new());
    lines.extend(effect_of_rules(outcome));
    Ok(lines.iter().map(|line| format!("{}\n", printable(line))).collect())
}

/// One line, in which the object's numbers keep their text.
pub fn json(outcome: &Outcome) -> Result<String> {
    let Proxied { answer, received_patch, patch, resend } = &outcome.proxied;
    let object = answer.object.as_ref().map(|object| parse(&object.to_bytes())).transpose()?;
    let report = Value::object([
        ("version", 1.into()),
        ("allowed", object.is_some().into()),
        ("status", answer.status.clone().into()),
        ("warnings", json!(answer.warnings).into()),
        ("audit_annotations", json!(answer.audit_annotations).into()),
        ("patch", Value::Array(operations(patch)?)),
        ("received_patch", Value::Array(operations(received_patch)?)),
        ("object", object.unwrap_or_default()),
        ("resend", json!(resend.map(|reason| reason.to_string())).into()),
        ("differences", json!(names(&outcome.differences)).into()),
        ("varying", json!(names(&outcome.varying)).into()),
    ]);
    Ok(report.to_json() + "\n")
}

/// After this, the diff is still right but may not be the shortest.
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(2);

fn verdict(answer: &Answer) -> String {
    if answer.object.is_some() {
        return "Allowed".into();
    }
    let code = answer.status["code"].as_u64().map(|code| format!(" ({code})")).unwrap_or_default();
    // The API server falls back on the reason in the same way.
    let words = ["message", "reason"].map(|key| answer.status[key].as_str().unwrap_or_default());
    match words.into_iter().find(|words| !words.is_empty()) {
        Some(words) => format!("Denied{code}: {words}"),
        None => format!("Denied{code}"),
    }
}

fn patch(title: &str, patch: &Option<Bytes>) -> Result<Vec<String>> {
    const SHOWN: usize = 40;
    let Some(text) = patch else { return Ok(vec![String::new(), format!("{title}: none")]) };
    let operations = operations(patch)?;
    let (count, size) = (units::count(operations.len(), "op"), units::bytes(text.len()));
    let mut lines = vec![String::new(), format!("{title}: {count}, {size}")];
    lines.extend(operations.iter().take(SHOWN).map(|op| format!("  {}", op.to_json())));
    if operations.len() > SHOWN {
        lines.push(format!("  and {} more, which --json lists", operations.len() - SHOWN));
    }
    Ok(lines)
}

fn effect_of_rules(outcome: &Outcome) -> Vec<String> {
    let Outcome { trimmed, differences, varying, .. } = outcome;
    let whole_bytes = trimmed.review().original().len();
    let hidden = match whole_bytes - trimmed.review().trimmed_len() {
        0 => "nothing in this review".into(),
        hidden => format!("{} of {}", units::bytes(hidden), units::bytes(whole_bytes)),
    };
    let mut lines = Vec::new();
    if differences.is_empty() {
        lines.push(format!("The rules hide {hidden}, and do not change the answer."));
    } else {
        let places = units::list(&names(differences));
        lines.push(format!("The rules hide {hidden}, and CHANGE the answer: {places}."));
        lines.push(format!("Without hooktrim: {}", verdict(&outcome.direct)));
    }
    if !varying.is_empty() {
        lines.push(format!("The answers vary by themselves at {}.", units::list(&names(varying))));
    }
    if let Some(reason) = outcome.proxied.resend {
        lines.push(format!("hooktrim would ask again with the whole review: {reason}."));
    }
    lines
}

fn operations(patch: &Option<Bytes>) -> Result<Vec<Value>> {
    Ok(parse(patch.as_deref().unwrap_or_default())?.items().to_vec())
}

fn parse(json: &[u8]) -> Result<Value> {
    let document = Stream::parse("the answer", json)?.documents.pop();
    Ok(document.map(|document| document.value).unwrap_or_default())
}
