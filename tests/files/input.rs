//! What all three commands have in common.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::{command, corpus, file, json, path, run};

const POD: &str = "kind: Pod\nmetadata:\n  name: é\n  managedFields: []\nmode: 0644\n";

#[test]
fn every_command_reads_every_encoding() {
    let plain = file(POD);
    let windows = format!("\u{feff}{}", POD.replace('\n', "\r\n"));
    let powershell: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(POD.as_bytes()).unwrap();

    for bytes in [windows.into_bytes(), powershell, gzip.finish().unwrap()] {
        assert_eq!(
            run(&["trim"], &bytes).success().replace('\r', ""),
            "kind: Pod\nmetadata:\n  name: é\nmode: 0644\n"
        );
        assert_eq!(run(&["diff", path(&plain), "-"], &bytes).success(), "[]\n");
        assert_eq!(json(run(&["inspect", "--json"], &bytes).success())[0]["name"], "é");
    }
}

#[test]
fn bad_input_is_refused_by_name_line_and_cause() {
    let good = file(POD);
    let laughs: String =
        (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    for (content, message) in [
        ("kind: Pod\n---\nkind: Pod\n  name: hunter2\n".to_owned(), "4: invalid YAML: "),
        ("{\n  \"data\": \"hunter2\n}".to_owned(), "2: invalid JSON: control character"),
        ("NAME READY\nhunter2 1/1\n".to_owned(), "1: expected an object"),
        ("kind: List\nitems: [hunter2]\n".to_owned(), "1: expected an object"),
        (
            "kind: AdmissionReview\nresponse: {}\n".to_owned(),
            "1: this AdmissionReview has no request",
        ),
        ("[".repeat(1_000_000), "1: nested more than 1000 levels deep"),
        (format!("a0: &a0 ha\n{laughs}"), "7: aliases expand past the limit of 64 MiB"),
    ] {
        let bad = file(content);
        for arguments in [
            &["trim", path(&bad)][..],
            &["diff", path(&good), path(&bad)],
            &["inspect", path(&good), path(&bad)],
        ] {
            let refusal = run(arguments, "").refusal();
            assert!(
                refusal.starts_with(&format!("hooktrim: {}:{message}", path(&bad))),
                "{refusal}"
            );
            assert!(!refusal.contains("hunter2"), "{refusal}");
        }
    }
}

#[test]
fn a_missing_file_is_named() {
    assert!(run(&["trim", "absent.yaml"], "").refusal().starts_with("hooktrim: absent.yaml: "));
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let review = file(corpus("pod-create.json"));
    let review = path(&review);
    for arguments in [
        &["trim", review][..],
        &["diff", review, review],
        &["inspect", review],
        &["completions", "zsh"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(arguments).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}
