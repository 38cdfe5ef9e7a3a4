//! `hooktrim advise`

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;

use super::target::TargetArgs;
use super::{Exit, output, samples};
use crate::tools::advise::{Advice, Mode, Search, Unreliable, routing};
use crate::tools::replay::sample::Input;

#[derive(Args)]
pub(super) struct Advise {
    /// Reviews in JSON or YAML, a directory that `serve --record` filled, or `-` for stdin.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// The webhook itself, not hooktrim in front of it, with its path. The flag can be repeated.
    ///
    /// A recording is sent to the path that it came by. If that path holds a token, give the whole
    /// URL here. Other reviews are sent to each URL.
    #[arg(long, value_name = "URL", required = true)]
    url: Vec<String>,

    /// The webhook can deny, whatever the samples show. Advise nothing beyond managedFields.
    #[arg(long)]
    validating: bool,

    /// Hide every field that changes no sample's answer. This can switch a policy off.
    #[arg(long, conflicts_with = "validating")]
    aggressive: bool,

    /// The most calls to make. What is left untried stays visible.
    #[arg(long, value_name = "N", default_value = "5000")]
    max_calls: usize,

    /// Leave fields visible that are smaller than this in an average sample, such as 1kB.
    #[arg(long, value_name = "SIZE", default_value = "0")]
    min_size: ByteSize,

    #[command(flatten)]
    target: TargetArgs,
}

impl Advise {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        let mut inputs = Vec::new();
        for file in &self.files {
            inputs.extend(samples::inputs(file)?);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        match runtime.block_on(self.search(&inputs)) {
            Ok(advice) => {
                output::print(advice.config())?;
                eprint!("{}", advice.evidence());
                Ok(Exit::Fine)
            }
            Err(error) => {
                eprintln!("hooktrim: {}", error.downcast::<Unreliable>()?);
                Ok(Exit::Finding)
            }
        }
    }

    async fn search(&self, inputs: &[Input]) -> anyhow::Result<Advice> {
        let connect = async |url: &str| self.target.connect("--url", url).await;
        let mut targets = Vec::new();
        for url in &self.url {
            targets.push(connect(url).await?);
        }
        let mode = match (self.validating, self.aggressive) {
            (true, _) => Mode::Validating,
            (_, true) => Mode::Aggressive,
            _ => Mode::Default,
        };
        let min_bytes = self.min_size.as_u64().try_into().unwrap_or(usize::MAX);
        let search = Search { mode, max_calls: self.max_calls, min_bytes };
        search.run(&routing::assign(inputs, &targets, connect).await?).await
    }
}
