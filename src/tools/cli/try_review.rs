//! `hooktrim try`

use std::path::PathBuf;

use anyhow::bail;
use clap::Args;

use super::rules::RuleArgs;
use super::target::TargetArgs;
use super::{Exit, output, samples};
use crate::engine::rules::ManagedFields;
use crate::tools::try_review::{Outcome, render};

#[derive(Args)]
pub(super) struct Try {
    /// One AdmissionReview in JSON or YAML, or `-` for stdin. A plain object is sent as a CREATE.
    #[arg(value_name = "FILE", default_value = "-")]
    file: PathBuf,

    /// The webhook, with its path, such as https://127.0.0.1:9443/mutate.
    #[arg(long, value_name = "URL")]
    url: String,

    /// Print JSON, with `allowed`, `patch` and the resulting `object`.
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    rules: RuleArgs,
}

impl Try {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        let book = self.rules.book_with(ManagedFields::Auto)?;
        let workload = samples::read(&self.file)?;
        let [sample] = &workload.samples[..] else {
            bail!("{}: holds {} objects, and try sends one", workload.name, workload.samples.len());
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let target = runtime.block_on(self.target.connect("--url", &self.url))?;
        let outcome = match runtime.block_on(Outcome::of(&target, sample, &book)) {
            Ok(outcome) => outcome,
            Err(failure) => {
                eprintln!("hooktrim: {}: {failure}", target.url());
                return Ok(Exit::Finding);
            }
        };
        output::print(if self.json { render::json(&outcome)? } else { render::text(&outcome)? })?;
        Ok(if outcome.is_fine() { Exit::Fine } else { Exit::Finding })
    }
}
