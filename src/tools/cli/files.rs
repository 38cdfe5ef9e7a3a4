//! What `trim`, `diff` and `inspect` accept as objects.

use std::path::Path;
use std::sync::Arc;

use anyhow::{bail, ensure};
use clap::Args;

use crate::engine::rules::{OPERATIONS, RuleBook, Rules, Subject};
use crate::tools::files::{Document, Stream, Value, printable};

/// What a request would tell a rules file, and a file cannot.
#[derive(Args, Debug)]
#[command(next_help_heading = "Choosing a rule from --config")]
pub(super) struct RequestArgs {
    /// The URL path to choose by, if the file names any
    #[arg(long, value_name = "PATH", value_parser = url_path, requires = "config")]
    url_path: Option<String>,

    /// The operation to choose by, where the input is not an AdmissionReview
    #[arg(
        long,
        default_value = "CREATE",
        value_parser = OPERATIONS,
        requires = "config"
    )]
    operation: String,
}

impl RequestArgs {
    /// Without a path, rules that name one would be passed over in silence.
    pub(super) fn check(&self, book: &RuleBook) -> anyhow::Result<()> {
        let mut paths = book.entries().flat_map(|(when, _)| &when.paths);
        if let (None, Some(path)) = (&self.url_path, paths.find(|path| *path != "*")) {
            bail!("the rules depend on the URL path: pass --url-path, such as {}", printable(path));
        }
        Ok(())
    }

    /// The rules for an object or a review.
    pub(super) fn choose<'b>(&self, book: &'b RuleBook, value: &Value) -> &'b Arc<Rules> {
        let path = self.url_path.as_deref().unwrap_or("/");
        let request = &value["request"];
        let (group, kind, operation) = if is_review(value) {
            (request["kind"]["group"].text(), &request["kind"]["kind"], request["operation"].text())
        } else {
            (value.group(), &value["kind"], self.operation.as_str())
        };
        book.choose(Subject { path, group, kind: kind.text(), operation })
    }
}

fn url_path(text: &str) -> Result<String, &'static str> {
    text.starts_with('/').then(|| text.to_owned()).ok_or("expected a path, such as /mutate")
}

/// Reads an input that has to hold something.
pub(super) fn read(path: &Path) -> anyhow::Result<Stream> {
    let stream = Stream::read(path)?;
    ensure!(!stream.documents.is_empty(), "{}: holds no object", stream.name);
    Ok(stream)
}

/// Every object and AdmissionReview of an input, with Lists opened.
pub(super) fn objects(stream: &Stream) -> anyhow::Result<Vec<(&Document, &Value)>> {
    let mut objects = Vec::new();
    for document in &stream.documents {
        objects.extend(objects_of(stream, document)?.into_iter().map(|object| (document, object)));
    }
    Ok(objects)
}

/// The same, of one document.
pub(super) fn objects_of<'a>(
    stream: &Stream,
    document: &'a Document,
) -> anyhow::Result<Vec<&'a Value>> {
    let objects = document.value.objects();
    for object in &objects {
        ensure!(
            object.as_object().is_some(),
            stream.error(document, "expected an object, as from `kubectl get -o yaml`")
        );
        ensure!(
            !is_review(object) || object["request"].as_object().is_some(),
            stream.error(document, "this AdmissionReview has no request")
        );
    }
    Ok(objects)
}

/// The object that a review is about, or `value` itself if it is no review.
pub(super) fn subject(value: &Value) -> &Value {
    let held = ["object", "oldObject"].map(|key| &value["request"][key]);
    held.into_iter()
        .find(|object| is_review(value) && object.as_object().is_some())
        .unwrap_or(value)
}

pub(super) fn is_review(value: &Value) -> bool {
    value["kind"].as_str() == Some("AdmissionReview")
}
