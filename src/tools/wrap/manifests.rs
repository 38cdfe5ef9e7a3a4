//! The objects of the input files, and the files' text once the objects have changed.

use anyhow::{Result, ensure};

use super::outcome::Outcome;
use crate::tools::files::{Format, Stream, Value};

/// Every object of every stream, out of its list if it came in one.
pub fn objects_in(streams: &[Stream]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for stream in streams {
        for document in &stream.documents {
            for object in document.value.objects() {
                let cause = "not a Kubernetes object: it has no `kind`";
                ensure!(object["kind"].as_str().is_some(), stream.error(document, cause));
                objects.push(object.clone());
            }
        }
    }
    // As when the command before this one in a pipe has failed.
    ensure!(!objects.is_empty(), "the input holds no objects");
    Ok(objects)
}

/// The streams with `objects` in place of their own. Documents without a change keep every byte.
pub fn to_text(streams: &[Stream], objects: Vec<Value>, outcome: &mut Outcome) -> String {
    let mut objects = objects.into_iter();
    let mut texts = Vec::new();
    for stream in streams {
        let mut replacements = Vec::new();
        for (index, document) in stream.documents.iter().enumerate() {
            let mut value = document.value.clone();
            for (object, changed) in value.objects_mut().into_iter().zip(&mut objects) {
                *object = changed;
            }
            if value != document.value {
                let text = stream.edit(document, &value).unwrap_or_else(|| {
                    let cause = "this document cannot be edited in place, \
                                 so it loses its comments, anchors and layout";
                    outcome.warn(stream.error(document, cause).to_string());
                    stream.render(document, &value)
                });
                replacements.push((index, text));
            }
        }
        texts.push(stream.splice(replacements));
    }
    if texts.len() == 1 {
        return texts.remove(0);
    }
    // kubectl reads a stream as JSON values or as YAML documents, going by how it starts.
    let separator = if streams.iter().all(is_json) { "" } else { "---\n" };
    let mut joined = String::new();
    for text in texts {
        joined.extend([separator, &text, if text.ends_with('\n') { "" } else { "\n" }]);
    }
    joined
}

fn is_json(stream: &Stream) -> bool {
    stream.text.trim_start().starts_with('{')
        && stream.documents.iter().all(|document| document.format == Format::Json)
}
