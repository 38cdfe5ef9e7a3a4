//! `hooktrim inspect`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;

use super::{Exit, files, output, samples};
use crate::tools::files::printable;
use crate::tools::inspect::{Origin, Report};

#[derive(Args, Debug)]
pub(super) struct Inspect {
    /// JSON or YAML objects, Lists or AdmissionReviews, or a directory of such files; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,

    /// Print a JSON array with one report per object
    #[arg(long)]
    json: bool,

    /// The namespace that kubectl would give objects that name none; it counts toward client-side apply
    #[arg(long, short, value_name = "NAME", default_value = "default")]
    namespace: String,
}

impl Inspect {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        let mut paths = Vec::new();
        for path in &self.files {
            let found = samples::expand(path)?;
            let name = path.to_string_lossy();
            ensure!(!found.is_empty(), "{}: holds no JSON or YAML file", printable(&name));
            paths.extend(found);
        }
        let mut reports = Vec::new();
        for path in &paths {
            let stream = files::read(path)?;
            for (document, object) in files::objects(&stream)? {
                let origin =
                    Origin { file: &stream.name, line: document.line, namespace: &self.namespace };
                reports.push(Report::new(files::subject(object), &origin));
            }
        }
        if self.json {
            output::print(serde_json::to_string_pretty(&reports)? + "\n")?;
        } else {
            output::print(reports.iter().map(Report::to_string).collect::<Vec<_>>().join("\n\n"))?;
        }
        Ok(if reports.iter().any(Report::has_warning) { Exit::Finding } else { Exit::Fine })
    }
}
