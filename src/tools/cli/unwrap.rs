//! `hooktrim unwrap`.

use std::path::PathBuf;

use clap::Args;

use super::{Exit, manifests};
use crate::tools::wrap;

#[derive(Args, Debug)]
pub(super) struct Unwrap {
    /// Manifests in YAML or JSON, or the output of `kubectl get`; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
}

impl Unwrap {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        manifests::filter(&self.files, false, |manifests| wrap::unwrap(&mut manifests.objects))
    }
}
