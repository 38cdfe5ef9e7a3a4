use serde_json::{Value, json};

use crate::{file, json, path, run};

fn diff(flags: &[&str], before: &str, after: &str) -> Value {
    let before = file(before);
    let ran = run(&[&["diff", path(&before), "-"], flags].concat(), after);
    json(ran.success())
}

#[test]
fn an_insert_is_one_op_whatever_the_formats() {
    let before = r#"{"metadata":{"managedFields":[{"manager":"a"}]},"spec":{"containers":[{"name":"app","mode":420}]}}"#;
    let after =
        "metadata: {}\nspec:\n  containers:\n  - name: proxy\n  - {mode: 0644, name: app}\n";
    assert_eq!(
        diff(&[], before, after),
        json!([{"op": "add", "path": "/spec/containers/0", "value": {"name": "proxy"}}])
    );
}

#[test]
fn large_numbers_are_compared_and_written_exactly() {
    let before = file("n1: 9007199254740992\n");
    let patch = run(&["diff", path(&before), "-"], "n1: 9007199254740993\n").success();
    assert_eq!(
        json(patch),
        json!([{"op": "replace", "path": "/n1", "value": 9_007_199_254_740_993_u64}])
    );
}

#[test]
fn hidden_fields_are_not_compared() {
    assert_eq!(diff(&["--drop", "status"], "kind: A\nstatus: 1", "kind: A\nstatus: 2"), json!([]));
}

#[test]
fn a_parent_is_emptied_rather_than_removed_with_its_hidden_field() {
    let before =
        "metadata: {annotations: {a: b, kubectl.kubernetes.io/last-applied-configuration: '{}'}}";
    assert_eq!(
        diff(&["--drop", "last-applied"], before, "metadata: {}"),
        json!([{"op": "remove", "path": "/metadata/annotations/a"}])
    );
}

/// BEFORE is often a manifest, or the output of `kubectl get`, which leaves managedFields out.
#[test]
fn fields_that_only_the_live_object_has_survive() {
    let visible = |v: u8| json!({"metadata": {"a": v, "b": v, "c": v, "d": v}, "e": v, "f": v, "g": v, "h": v});
    let live = |v| {
        let mut object = visible(v);
        object["metadata"]["managedFields"] = json!([{"manager": "m"}]);
        object["status"] = json!("kept");
        object
    };
    let patch = diff(&["--drop", "status"], &visible(1).to_string(), &visible(2).to_string());
    let mut patched = live(1);
    json_patch::patch(&mut patched, &serde_json::from_value::<json_patch::Patch>(patch).unwrap())
        .unwrap();
    assert_eq!(patched, live(2));
}

#[test]
fn a_list_of_one_and_a_review_stand_for_their_object() {
    let review = "{kind: AdmissionReview, request: {object: {a: 2}}}";
    assert_eq!(
        diff(&[], "{kind: List, items: [{a: 1}]}", review),
        json!([{"op": "replace", "path": "/a", "value": 2}])
    );
}

#[test]
fn each_side_is_one_object() {
    let one = file("a: 1");
    let refusal = run(&["diff", path(&one), "-"], "a: 1\n---\na: 2\n").refusal();
    assert_eq!(refusal, "hooktrim: stdin: holds 2 objects, and diff compares one with one\n");
    assert!(run(&["diff", "-", "-"], "a: 1").refusal().contains("only one of BEFORE and AFTER"));
}

#[test]
fn an_element_moves_with_its_hidden_fields_but_is_not_removed_with_them() {
    let before = "containers: [{name: a, image: old, env: [1]}, {name: b}]";
    let flags = ["--drop", "/containers/*/env"];
    assert_eq!(
        diff(&flags, before, "containers: [{name: c}, {name: a, image: new}, {name: b}]"),
        json!([{"op": "add", "path": "/containers/0", "value": {"name": "c"}}, {"op": "replace", "path": "/containers/1/image", "value": "new"}])
    );
    for after in
        ["containers: [{name: renamed, image: old, env: [1]}, {name: b}]", "containers: []", "a: 1"]
    {
        let refusal = run(&["diff", path(&file(before)), "-", flags[0], flags[1]], after).refusal();
        assert!(refusal.starts_with("hooktrim: the patch would lose hidden fields"), "{refusal}");
    }
}

#[test]
fn protected_fields_are_not_removed() {
    assert_eq!(
        diff(&["--protect", "/a"], "{a: 1, b: 2}", "{}"),
        json!([{"op": "remove", "path": "/b"}])
    );
}

#[test]
fn a_difference_is_a_finding_only_on_request() {
    let before = file("a: 1");
    let code = |after| run(&["diff", "--exit-code", path(&before), "-"], after).code;
    assert_eq!([code("a: 0x1"), code("a: 2")], [Some(0), Some(1)]);
}

#[test]
fn a_guarded_patch_applies_only_while_its_indices_hold() {
    let object = |finalizers: Value, containers: Value, rules: Value| json!({"finalizers": finalizers, "containers": containers, "rules": rules});
    let named = |name: &str, image: u8| json!({"name": name, "image": image});
    let rule = |host: &str, port: u8| json!({"host": host, "port": port, "tls": null});
    let before = object(
        json!(["a", "b", "c"]),
        json!([named("x", 1), named("y", 1)]),
        json!([rule("p", 1), rule("q", 1)]),
    );
    let after =
        object(json!(["a", "c"]), json!([named("x", 1), named("y", 2)]), json!([rule("p", 1)]));
    let patch = diff(&["--guard"], &before.to_string(), &after.to_string());
    let patch: json_patch::Patch = serde_json::from_value(patch).unwrap();
    let applied = |pointer: &str, value: Value| {
        let mut live = before.clone();
        *live.pointer_mut(pointer).unwrap() = value;
        json_patch::patch(&mut live, &patch).ok().map(|()| live)
    };

    assert_eq!(applied("", before.clone()), Some(after));
    assert_eq!(
        applied("/containers/0/image", json!(5)).unwrap()["containers"],
        json!([named("x", 5), named("y", 2)])
    );
    assert_eq!(applied("/finalizers", json!(["b", "c"])), None);
    assert_eq!(applied("/containers", json!([named("y", 1), named("x", 1)])), None);
    assert_eq!(applied("/rules", json!([rule("o", 1), rule("p", 1), rule("q", 1)])), None);
    assert_eq!(diff(&["--guard"], r#"{"l":[{"a":1}]}"#, "l: [{a: 1}]"), json!([]));
}

#[test]
fn a_patch_begins_with_a_test_of_the_resource_version() {
    let before = "metadata: {resourceVersion: '7', finalizers: [a, b, c]}";
    let after = "metadata: {resourceVersion: '7', finalizers: [a, c]}";
    let test = json!({"op": "test", "path": "/metadata/resourceVersion", "value": "7"});
    let remove = json!({"op": "remove", "path": "/metadata/finalizers/1"});
    assert_eq!(diff(&[], before, after), json!([test, remove]));
    assert_eq!(diff(&["--guard"], before, after)[0], test);
    assert_eq!(diff(&["--drop=/metadata/resourceVersion"], before, after), json!([test, remove]));
    assert_eq!(diff(&["--no-guard"], before, after), json!([remove]));
    assert_eq!(diff(&[], before, before), json!([]));
    let [before, after] = [before, after].map(|text| text.replace('7', ""));
    assert_eq!(diff(&[], &before, &after), json!([remove]));
}

#[test]
fn an_object_that_serde_json_cannot_read_is_still_compared() {
    let nested =
        |leaf| format!(r#"{{"a":{}{leaf}{},"b":{leaf}}}"#, "[".repeat(200), "]".repeat(200));
    let patch = run(&["diff", path(&file(nested(1))), "-"], nested(2)).success();
    assert!(patch.ends_with("{\"op\":\"replace\",\"path\":\"/b\",\"value\":2}]\n"), "{patch}");
}
