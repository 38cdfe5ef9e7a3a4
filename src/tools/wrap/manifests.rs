//! The objects of the input files, and the files' text once the objects have changed.

use anyhow::{Result, ensure};

use super::kustomize;
use crate::tools::files::{Format, Stream, Value};

/// What a change has to say, besides the changed objects.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Lines for the user to read.
    pub notes: Vec<String>,
    /// The values that the change was worked out from: an object's index, and a JSON Pointer.
    pub(super) inputs: Vec<(usize, String)>,
}

impl Outcome {
    pub(super) fn done(&mut self, text: String) {
        self.notes.push(text);
    }

    pub(super) fn warn(&mut self, text: String) {
        let warning = format!("warning: {text}");
        if !self.notes.contains(&warning) {
            self.notes.push(warning);
        }
    }
}

pub struct Manifests {
    streams: Vec<Stream>,
    /// Every object of every stream, out of its list if it came in one.
    pub objects: Vec<Value>,
}

impl Manifests {
    pub fn new(streams: Vec<Stream>) -> Result<Self> {
        for stream in &streams {
            for document in &stream.documents {
                let is_object = |object: &&Value| object["kind"].as_str().is_some();
                if !document.value.objects().iter().all(is_object) {
                    return Err(stream
                        .error(document, "not a Kubernetes object: it has no `kind`")
                        .into());
                }
            }
        }
        let objects: Vec<_> = originals(&streams).cloned().collect();
        // As when the command before this one in a pipe has failed.
        ensure!(!objects.is_empty(), "the input holds no objects");
        Ok(Self { streams, objects })
    }

    /// The input with the changes made. Documents without any keep every byte.
    pub fn to_text(&self, outcome: &mut Outcome) -> String {
        let mut changed = self.objects.iter();
        let mut texts = Vec::new();
        for stream in &self.streams {
            let mut replacements = Vec::new();
            for (index, document) in stream.documents.iter().enumerate() {
                let mut value = document.value.clone();
                for (object, changed) in value.objects_mut().into_iter().zip(&mut changed) {
                    object.clone_from(changed);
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
        self.join(texts)
    }

    /// The changes alone, as a kustomize Component.
    pub fn to_kustomize(&self, outcome: &Outcome) -> String {
        kustomize::component(originals(&self.streams).zip(&self.objects), &outcome.inputs)
    }

    /// kubectl reads a stream as JSON values or as YAML documents, going by how it starts.
    fn join(&self, mut texts: Vec<String>) -> String {
        if texts.len() == 1 {
            return texts.remove(0);
        }
        let is_json = |stream: &Stream| {
            stream.text.trim_start().starts_with('{')
                && stream.documents.iter().all(|document| document.format == Format::Json)
        };
        let separator = if self.streams.iter().all(is_json) { "" } else { "---\n" };
        texts
            .iter()
            .flat_map(|text| [separator, text, if text.ends_with('\n') { "" } else { "\n" }])
            .collect()
    }
}

fn originals(streams: &[Stream]) -> impl Iterator<Item = &Value> {
    streams
        .iter()
        .flat_map(|stream| &stream.documents)
        .flat_map(|document| document.value.objects())
}
