//! `hooktrim diff`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;

use super::files::{self, RequestArgs};
use super::rules::RuleArgs;
use super::{Exit, output};
use crate::Patch;
use crate::api::{Guards, guarded_diff};
use crate::tools::files::{Stream, Value};

#[derive(Args, Debug)]
pub(super) struct Diff {
    /// The object as it is, in JSON or YAML; `-` is standard input
    before: PathBuf,

    /// The object as it should be
    after: PathBuf,

    /// For a file with no resourceVersion: add `test` ops, so that the patch is refused if an array element that it names by index has moved
    #[arg(long)]
    guard: bool,

    /// Leave out the `test` of the first file's resourceVersion, so that the patch applies even if the object has changed since
    #[arg(long, conflicts_with = "guard")]
    no_guard: bool,

    /// Exit with 1 if the patch is not empty
    #[arg(long)]
    exit_code: bool,

    #[command(flatten)]
    rules: RuleArgs,

    #[command(flatten)]
    request: RequestArgs,
}

impl Diff {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        let stdin = Path::new("-");
        ensure!(
            self.before != stdin || self.after != stdin,
            "only one of BEFORE and AFTER can be standard input"
        );
        let book = self.rules.book()?;
        self.request.check(&book)?;
        let (before, after) = (files::read(&self.before)?, files::read(&self.after)?);
        let (before, after) = (only_object(&before)?, only_object(&after)?);

        let json = |value| files::subject(value).to_json().into_bytes();
        let rules = self.request.choose(&book, before);
        let (before, after) = (json(before), json(after));
        let guards = Guards { version: !self.no_guard, elements: self.guard };
        let (patch, result) = guarded_diff(&before, &after, rules, guards)?;
        prove(&patch, &before, &result.to_bytes())
            .context("the patch failed its check, which is a bug in hooktrim")?;
        output::print(format!("{patch}\n"))?;
        Ok(if self.exit_code && !patch.is_empty() { Exit::Finding } else { Exit::Fine })
    }
}

/// Has the json-patch crate, which shares no code with our diff, apply the patch.
fn prove(patch: &Patch, before: &[u8], result: &[u8]) -> anyhow::Result<()> {
    let read = serde_json::from_slice::<serde_json::Value>;
    // serde_json refuses more than 128 levels, and a number that no double can hold.
    let (Ok(mut object), Ok(result), Ok(ops)) =
        (read(before), read(result), json_patch::Patch::try_from(patch))
    else {
        return Ok(());
    };
    json_patch::patch_unsafe(&mut object, &ops)?;
    ensure!(object == result, "it gives another object");
    Ok(())
}

fn only_object(stream: &Stream) -> anyhow::Result<&Value> {
    match files::objects(stream)?.as_slice() {
        [(_, object)] => Ok(object),
        objects => bail!(
            "{}: holds {} objects, and diff compares one with one",
            stream.name,
            objects.len()
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_that_fails_or_gives_another_object_is_not_proved() {
        let patch = crate::diff(br#"{"a":1}"#, b"{}", &crate::Rules::default()).unwrap();
        assert!(prove(&patch, br#"{"a":1}"#, b"{}").is_ok());
        assert!(prove(&patch, br#"{"a":1,"b":2}"#, b"{}").is_err());
        assert!(prove(&patch, b"{}", b"{}").is_err());
    }
}
