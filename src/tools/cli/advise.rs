//! `hooktrim advise`

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;

use super::target::TargetArgs;
use super::{Exit, output, samples};
use crate::tools::advise::Search;

#[derive(Args)]
pub(super) struct Advise {
    /// Reviews in JSON or YAML, a directory that `serve --record` filled, or `-` for stdin.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// The webhook itself, not hooktrim in front of it, with its path. The rules are for that path.
    #[arg(long, value_name = "URL")]
    url: String,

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
        let mut reviews = Vec::new();
        for file in &self.files {
            reviews.extend(samples::read(file)?.samples);
        }
        let min_bytes = self.min_size.as_u64().try_into().unwrap_or(usize::MAX);
        let search = Search { max_calls: self.max_calls, min_bytes };
        let advice = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(
            async {
                let target = self.target.connect("--url", &self.url).await?;
                search.run(&target, &reviews).await
            },
        )?;
        output::print(advice.config())?;
        eprint!("{}", advice.evidence());
        Ok(Exit::Fine)
    }
}
