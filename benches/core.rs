//! The request path without sockets: trimming against a bare parse, patching, and how both scale.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::*;
use bytes::Bytes;
use criterion::{BatchSize, Criterion, criterion_group, criterion_main};
use hooktrim::Rules;
use hooktrim::internals::Review;
use serde_json::{Value, json};

criterion_group!(benches, corpus, scaling);
criterion_main!(benches);

fn corpus(criterion: &mut Criterion) {
    let rules = Arc::new(Rules::default());
    for (name, body) in corpus_files() {
        criterion.bench_function(&format!("trim/hooktrim/{name}"), |bencher| {
            bencher.iter(|| Review::read(body.clone(), &rules).unwrap().trimmed());
        });

        // simd-json at its best: a tape, reused buffers, and the copy that it needs left untimed.
        let mut buffers = simd_json::Buffers::new(body.len());
        criterion.bench_function(&format!("trim/simd-json/{name}"), |bencher| {
            let parse = |text: &mut Vec<u8>| {
                simd_json::to_tape_with_buffers(text, &mut buffers).unwrap().0.len()
            };
            bencher.iter_batched_ref(|| body.to_vec(), parse, BatchSize::PerIteration);
        });

        let request = &serde_json::from_slice::<Value>(&body).unwrap()["request"];
        let add = match &request["object"]["metadata"] {
            Value::Null => continue,
            metadata if metadata["labels"].is_null() => ("/metadata/labels", json!({"a": "b"})),
            _ => ("/metadata/labels/a", json!("b")),
        };
        let reply = reply(&request["uid"], json!([{"op": "add", "path": add.0, "value": add.1}]));
        criterion.bench_function(&format!("patch/one-label/{name}"), |bencher| {
            let read = || Review::read(body.clone(), &rules).unwrap();
            let patch = |review: &mut Review| review.rewrite(&reply).unwrap();
            bencher.iter_batched_ref(read, patch, BatchSize::SmallInput);
        });
    }
}

/// An object, and a patch to it.
type Work = fn(usize) -> (Value, Value);

fn scaling(criterion: &mut Criterion) {
    let rules = Arc::new(Rules::default());
    let cases: [(_, Work); 3] =
        [("object-size", one_label), ("array-length", rewritten_array), ("op-count", many_ops)];
    for (name, work) in cases {
        for (scale, count) in [("1x", 1000), ("10x", 10_000)] {
            let (object, patch) = work(count);
            let body = Bytes::from(envelope("request", json!({"uid": "u", "object": object})));
            let reply = reply(&json!("u"), patch);
            criterion.bench_function(&format!("scaling/{name}/{scale}"), |bencher| {
                bencher
                    .iter(|| Review::read(body.clone(), &rules).unwrap().rewrite(&reply).unwrap());
            });
        }
    }
}

fn one_label(count: usize) -> (Value, Value) {
    (pod(count), json!([{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]))
}

/// The whole array comes back, with an element put first and every tenth one edited.
fn rewritten_array(count: usize) -> (Value, Value) {
    let mut env = env(count);
    env.iter_mut().step_by(10).for_each(|variable| variable["value"] = json!("edited"));
    env.insert(0, json!({"name": "FIRST"}));
    (pod(count), json!([{"op": "replace", "path": "/spec/env", "value": env}]))
}

/// What a diff by position sends for an element put first: two ops for each other element.
fn many_ops(count: usize) -> (Value, Value) {
    let (before, mut after) = (pod(count), pod(count));
    after["spec"]["env"].as_array_mut().unwrap().insert(0, json!({"name": "FIRST", "value": ""}));
    let patch = json!(json_patch::diff(&before, &after));
    (before, patch)
}

fn pod(count: usize) -> Value {
    let owned: Value = (0..count).map(|n| (format!(r#"k:{{"name":"V{n}"}}"#), json!({}))).collect();
    json!({"metadata": {"managedFields": [{"fieldsV1": owned}]}, "spec": {"env": env(count)}})
}

fn env(count: usize) -> Vec<Value> {
    (0..count).map(|n| json!({"name": format!("V{n}"), "value": format!("{n:060}")})).collect()
}

fn reply(uid: &Value, patch: Value) -> Bytes {
    let patch = BASE64_STANDARD.encode(patch.to_string());
    let response = json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch});
    envelope("response", response).into()
}

fn envelope(name: &str, member: Value) -> String {
    json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", name: member})
        .to_string()
}

fn corpus_files() -> Vec<(String, Bytes)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/corpus");
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let file_name = entry.file_name().into_string().unwrap();
        let Some((name, packing)) = file_name.split_once(".json") else { continue };
        let mut bytes = std::fs::read(entry.path()).unwrap();
        if packing == ".gz" {
            let packed = std::mem::take(&mut bytes);
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
        }
        files.push((name.to_owned(), bytes.into()));
    }
    files.sort();
    files
}
