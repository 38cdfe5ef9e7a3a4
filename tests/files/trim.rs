use std::fs;
use std::io::Read;

use crate::{command, corpus, file, json, path, run};

#[test]
fn json_keeps_its_bytes_but_for_the_cut_fields() {
    let object = |first: &str, middle: &str, last: &str| {
        format!(
            "{{\n    \"kind\": \"List\",\n    \"items\": [\n        {{\n            \"metadata\": {{{first}\n                \"z\": 1.50,{middle}\n                \"a\": \"\\u003c\"{last}\n            }},\n            \"spec\": {{ \"managedFields\" : 9007199254740993 }}\n        }}\n    ]\n}}\n"
        )
    };
    let field = "\n                \"managedFields\": [ {\"manager\": \"a\"} ]";
    let (leading, trailing) = (format!("{field},"), format!(",{field}"));
    for input in [object(&leading, "", ""), object("", &leading, ""), object("", "", &trailing)] {
        assert_eq!(run(&["trim"], input).success(), object("", "", ""));
    }
}

#[test]
fn concatenated_json_stays_concatenated() {
    let stream =
        "{\"metadata\":{\"managedFields\":[]}}\n{\"a\":1}  [{\"metadata\":{\"managedFields\":[]}}]";
    assert_eq!(
        run(&["trim"], stream).success(),
        "{\"metadata\":{}}\n{\"a\":1}  [{\"metadata\":{}}]"
    );
}

#[test]
fn yaml_keeps_its_comments_and_spelling() {
    let stream = |managed: &str, status: &str| {
        format!(
            "# Source: a.yaml\n---\n---\nkind: List\nitems:\n- kind: Pod   # why\n  metadata:\n{managed}    name: 'on'\n  spec: {{mode: 0644}}\n{status}--- # next\nkind:    Untouched\n"
        )
    };
    let input = stream(
        "    managedFields:\n    - manager: a\n      fieldsV1:\n        f:spec: {}\n",
        "  status:\n    phase: Running\n",
    );
    assert_eq!(run(&["trim", "--drop", "status"], input).success(), stream("", ""));
}

#[test]
fn yaml_that_has_to_be_written_anew_keeps_its_meaning() {
    let input = "metadata: {managedFields: &a [], labels: {a: 'on', b: 'y', c: '1e3'}}\nmode: 0644\nz: *a\n";
    let expected =
        "metadata:\n  labels:\n    a: \"on\"\n    b: \"y\"\n    c: \"1e3\"\nmode: 420\nz: []\n";
    assert_eq!(run(&["trim"], input).success(), expected);
}

#[test]
fn a_review_loses_the_hidden_fields_of_both_objects() {
    let review = corpus("deployment-update.json");
    let mut expected = json(&review);
    for key in ["object", "oldObject"] {
        expected["request"][key]["metadata"]
            .as_object_mut()
            .unwrap()
            .remove("managedFields")
            .unwrap();
    }
    assert_eq!(json(run(&["trim"], &review).success()), expected);
    assert_eq!(run(&["trim", "--managed-fields", "keep"], &review).success().as_bytes(), review);
}

#[test]
fn the_flags_choose_what_goes() {
    let object = "kind: A\nmetadata:\n  managedFields:\n  - fieldsV1:\n      f:spec: {}\n    manager: m\nspec:\n  a: 1\n  b: 2\n";
    for (flags, expected) in [
        (
            ["--managed-fields", "owners"],
            "kind: A\nmetadata:\n  managedFields:\n  - fieldsV1: {}\n    manager: m\nspec:\n  a: 1\n  b: 2\n",
        ),
        (["--keep", "/spec/b"], "kind: A\nmetadata: {}\nspec:\n  b: 2\n"),
        (["--drop", "/spec/*"], "kind: A\nmetadata: {}\nspec: {}\n"),
    ] {
        assert_eq!(run(&["trim", flags[0], flags[1]], object).success(), expected);
    }
}

#[test]
fn an_empty_stream_passes_through() {
    assert_eq!(
        run(&["trim"], "---\n# nothing was rendered\n").success(),
        "---\n# nothing was rendered\n"
    );
}

#[test]
fn a_rules_file_chooses_by_object_path_and_operation() {
    let config = file(
        "version: 1\nrules:\n\
         - {match: {paths: [/p], operations: [UPDATE]}, drop: [/b]}\n\
         - {match: {groups: [apps], kinds: [Deployment]}, drop: [/a]}\n",
    );
    let left = |flags: &[&str]| {
        let list = r#"[{"apiVersion":"apps/v1","kind":"Deployment","a":1,"b":1},{"apiVersion":"v1","kind":"Deployment","a":1,"b":1}]"#;
        let trimmed =
            json(run(&[&["trim", "--config", path(&config)], flags].concat(), list).success());
        [0, 1].map(|index| {
            ["a", "b"].into_iter().filter(|key| trimmed[index][key] == 1).collect::<String>()
        })
    };
    let refusal = |flags: &[&str]| {
        run(&[&["trim", "--config", path(&config)], flags].concat(), "{}").refusal()
    };
    assert!(refusal(&[]).contains("pass --url-path, such as /p"));
    assert!(refusal(&["--url-path", "p"]).contains("expected a path"));
    assert_eq!(left(&["--url-path", "/p"]), ["b", "ab"]);
    assert_eq!(left(&["--url-path", "/p", "--operation", "UPDATE"]), ["a", "a"]);
}

#[test]
fn an_item_that_is_written_anew_stays_in_line_with_the_others() {
    let list = "items:\n  - a: ~ # lost\n    <<: {metadata: {managedFields: []}}\n    b: 1\n  - c: 2 # kept\n";
    assert_eq!(
        run(&["trim"], list).success(),
        "items:\n  - a: null\n    metadata: {}\n    b: 1\n  - c: 2 # kept\n"
    );
}

#[test]
fn a_fault_in_the_last_item_names_its_line_and_prints_nothing() {
    let refusal = run(&["trim"], "kind: List\nitems:\n- a: 1\n- a: 2\n  b: .inf\n").refusal();
    assert!(refusal.contains("stdin:5: JSON has no infinity"), "{refusal}");
}

#[test]
#[cfg(target_os = "linux")]
fn memory_grows_by_less_than_three_times_the_input() {
    // The result is too large for a pipe, so the process is still there when it starts to arrive.
    let peak = |text: &str| {
        let input = file(text);
        let mut child = command(&["trim", path(&input)]).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        assert!(child.wait_with_output().unwrap().status.success());
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    };
    let json = format!(r#"{{"env":[{}{{}}]}}"#, r#"{"name":"a","value":"b"},"#.repeat(40));
    let yaml = format!("  env:\n{}", "  - name: a\n    value: b\n".repeat(40));
    for (head, item, tail) in [
        ("", format!("{json}\n"), ""),
        (r#"{"items":["#, format!("{json},"), "{}]}"),
        ("", format!("---\n{yaml}"), ""),
        ("items:\n", format!("-\n{yaml}"), "kind: List\n"),
    ] {
        let [small, large] = [200, 2200].map(|count| [head, &item.repeat(count), tail].concat());
        let growth = peak(&large).saturating_sub(peak(&small));
        assert!(growth < 3 * (large.len() - small.len()), "{growth} bytes for {item}");
    }
}
