//! Reviews and replies.

use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;

use super::{Bytes, Value, json};

pub fn data(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "data", name].iter().collect()
}

pub fn corpus_names() -> Vec<String> {
    let files = fs::read_dir(data("corpus")).unwrap().map(|file| file.unwrap().file_name());
    files.filter_map(|name| Some(name.to_str()?.split_once(".json")?.0.to_owned())).collect()
}

/// A review as kube-apiserver sent it.
pub fn corpus(name: &str) -> Bytes {
    let plain = fs::read(data(&format!("corpus/{name}.json")));
    plain.unwrap_or_else(|_| gunzipped(&format!("corpus/{name}.json.gz"))).into()
}

/// The reviews of 20 pods of one controller, as kube-apiserver sent them.
pub fn burst(name: &str) -> Vec<Bytes> {
    let text = String::from_utf8(gunzipped(&format!("bursts/{name}.jsonl.gz"))).unwrap();
    text.lines().map(|line| line.to_owned().into()).collect()
}

fn gunzipped(name: &str) -> Vec<u8> {
    let mut text = Vec::new();
    flate2::read::GzDecoder::new(fs::File::open(data(name)).unwrap())
        .read_to_end(&mut text)
        .unwrap();
    text
}

pub fn pod() -> Bytes {
    corpus("pod-create")
}

pub fn parse(text: &[u8]) -> Value {
    serde_json::from_slice(text).unwrap()
}

/// The creation of a custom resource that has managedFields and this `spec`, given as JSON text.
pub fn widget(spec: impl std::fmt::Display) -> Bytes {
    let request = r#""uid":"u-1","kind":{"group":"example.com","version":"v1","kind":"Widget"},"operation":"CREATE""#;
    let metadata = r#"{"name":"w","namespace":"default","managedFields":[{"manager":"kubectl","fieldsV1":{"f:spec":{}}}]}"#;
    let object = format!(
        r#"{{"apiVersion":"example.com/v1","kind":"Widget","metadata":{metadata},"spec":{spec}}}"#
    );
    let head = r#""kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1""#;
    format!(r#"{{{head},"request":{{{request},"object":{object}}}}}"#).into()
}

/// A review of exactly this many bytes.
pub fn widget_of(length: usize) -> Bytes {
    widget(format!("\"{}\"", "x".repeat(length - widget("\"\"").len())))
}

/// A patch that fits every object.
pub fn rename() -> Value {
    json!([{"op": "add", "path": "/metadata/generateName", "value": "renamed-"}])
}

pub fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

pub fn contains(text: &[u8], part: &str) -> bool {
    memchr::memmem::find(text, part.as_bytes()).is_some()
}
