//! `hooktrim trim`.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use clap::Args;

use super::files::{self, RequestArgs};
use super::rules::RuleArgs;
use super::{Exit, output};
use crate::Rules;
use crate::engine::review::Review;
use crate::tools::files::{Stream, Value};

#[derive(Args, Debug)]
pub(super) struct Trim {
    /// JSON or YAML; `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,

    #[command(flatten)]
    rules: RuleArgs,

    #[command(flatten)]
    request: RequestArgs,
}

impl Trim {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        let book = self.rules.book()?;
        self.request.check(&book)?;
        let by_rules =
            |value: &Value, json: &str| trim(value, json, self.request.choose(&book, value));
        let trimmed = Stream::rewrite(&self.file, |stream, document| {
            // What is no object would pass through, and look as if it had been trimmed.
            files::objects_of(stream, document)?;
            anyhow::Ok(stream.trim(document, by_rules)?)
        })?;
        output::print(trimmed)?;
        Ok(Exit::Fine)
    }
}

/// A review goes through the proxy's own code, so the result is what a webhook would be sent.
fn trim(value: &Value, json: &str, rules: &Arc<Rules>) -> anyhow::Result<String> {
    let trimmed = if files::is_review(value) {
        Review::read(Bytes::from(json.to_owned()), |_| rules)?.trimmed().concat()
    } else {
        crate::trim(json.as_bytes(), rules)?
    };
    Ok(String::from_utf8(trimmed)?)
}
