//! Other projects' suites and files, from the folder that `HOOKTRIM_OUTSIDE` names.

use std::path::PathBuf;

use super::trimming::assert_trims_like_serde;
use super::*;
use crate::engine::json::{Node, UNLIMITED};
use crate::internals::apply;

fn outside(folder: &str) -> Vec<(String, Vec<u8>)> {
    let root = std::env::var_os("HOOKTRIM_OUTSIDE").expect("HOOKTRIM_OUTSIDE names a folder");
    files_in(PathBuf::from(root).join(folder))
}

#[test]
#[ignore = "needs HOOKTRIM_OUTSIDE"]
fn the_json_patch_suite_applies_and_is_derived_again() {
    let (mut applied, mut refused, mut lenient) = (0, 0, Vec::new());
    for (_, suite) in outside("json-patch-tests") {
        let cases: Vec<Value> = serde_json::from_slice(&suite).unwrap();
        for case in cases.iter().filter(|case| case["disabled"] != true) {
            let (document, patch) = (case["doc"].to_string(), case["patch"].to_string());
            let result = apply(document.clone().into(), patch.into());
            let result = result.map(|it| serde_json::from_slice::<Value>(&it).unwrap());
            let Some(expected) = case.get("expected") else {
                match result {
                    Some(_) => lenient.push(case["patch"].clone()),
                    None => refused += 1,
                }
                continue;
            };
            // The server has no `add` at the root.
            let op = &case["patch"][0];
            let is_left_out = op["op"] == "add" && op["path"] == "";
            assert_eq!(result.as_ref(), Some(expected).filter(|_| !is_left_out), "{case}");
            let derived = crate::diff(
                document.as_bytes(),
                expected.to_string().as_bytes(),
                &Rules::default(),
            );
            let derived = serde_json::from_str(derived.unwrap().as_str()).unwrap();
            assert_eq!(patched(&case["doc"], &derived), *expected, "{case}");
            applied += 1;
        }
    }
    assert!(applied >= 70 && refused >= 20, "{applied} applied, {refused} refused");
    // RFC 6902 forbids these, and the server takes them.
    let is_dialect = |op: &Value| {
        let odd_index = ["/-1", "/00", "/01"]
            .iter()
            .any(|end| op["path"].as_str().is_some_and(|it| it.ends_with(end)));
        odd_index || op["op"] == "copy" || (op["op"] != "remove" && op.get("value").is_none())
    };
    assert!(lenient.iter().all(|patch| is_dialect(&patch[0])), "{}", json!(lenient));
}

#[test]
#[ignore = "needs HOOKTRIM_OUTSIDE"]
fn all_valid_json_can_be_hidden_kept_and_written() {
    for (name, text) in outside("json-accepted") {
        let text = String::from_utf8(text).unwrap();
        let object = format!(r#"{{"metadata":{{"managedFields":{text},"a":{text}}}}}"#);
        let trimmed = crate::trim(object.as_bytes(), &Rules::default()).unwrap();
        let value = |text: &[u8]| serde_json::from_slice::<Value>(text).unwrap();
        assert_eq!(value(&trimmed), json!({"metadata": {"a": value(text.as_bytes())}}), "{name}");

        let mut opened = Node::parse(text.clone().into()).unwrap();
        assert_eq!(
            opened.children_mut(UNLIMITED).is_err(),
            name.contains("duplicated_key"),
            "{name}"
        );
        assert_eq!(value(&opened.to_bytes()), value(text.as_bytes()), "{name}");

        let patch =
            format!(r#"[{{"op":"replace","path":"/metadata","value":{{"a":{text},"b":{text}}}}}]"#);
        let sent = sent_for(&review_of(object, &Rules::default()), patch).unwrap().unwrap();
        let expected =
            json!([{"op": "add", "path": "/metadata/b", "value": value(text.as_bytes())}]);
        assert_eq!(value(sent.as_bytes()), expected, "{name}");
    }
}

#[test]
#[ignore = "needs HOOKTRIM_OUTSIDE"]
fn real_crd_upgrades_trim_and_diff() {
    for (name, body) in outside("reviews") {
        assert_trims_like_serde(&name, &body);
        let trimmed = read(body, &Rules::default()).trimmed().concat();
        let request = serde_json::from_slice::<Value>(&trimmed).unwrap()["request"].take();
        let [old, new] = ["oldObject", "object"].map(|it| request[it].to_string());
        let patch = crate::diff(old.as_bytes(), new.as_bytes(), &Rules::default()).unwrap();
        let ops = serde_json::from_str(patch.as_str()).unwrap();
        assert!(patched(&request["oldObject"], &ops) == request["object"], "{name}");
        let by_position = json!(json_patch::diff(&request["oldObject"], &request["object"]));
        assert!(patch.as_str().len() <= by_position.to_string().len(), "{name}");
    }
}
