//! `hooktrim diff`.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use clap::Args;

use super::files::{self, RequestArgs};
use super::rules::RuleArgs;
use super::{Exit, output};
use crate::api::diff_with_guard;
use crate::tools::files::{Stream, Value};

#[derive(Args, Debug)]
pub(super) struct Diff {
    /// The object as it is, in JSON or YAML; `-` is standard input
    before: PathBuf,

    /// The object as it should be
    after: PathBuf,

    /// Add `test` ops, so that the patch is refused if an array element that it names by index has moved
    #[arg(long)]
    guard: bool,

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
        let patch = diff_with_guard(&json(before), &json(after), rules, self.guard)?;
        output::print(format!("{patch}\n"))?;
        Ok(if self.exit_code && !patch.is_empty() { Exit::Finding } else { Exit::Fine })
    }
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
