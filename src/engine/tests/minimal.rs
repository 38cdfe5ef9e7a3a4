//! The patch that the diff chooses, and inputs on which a careless one is slow or overflows.

use super::*;

fn diff(before: &Value, after: &Value) -> Value {
    let patch =
        crate::diff(before.to_string().as_bytes(), after.to_string().as_bytes(), &Rules::default());
    let ops = serde_json::from_str(patch.unwrap().as_str()).unwrap();
    assert_eq!(patched(before, &ops), *after);
    ops
}

fn summary(ops: &Value) -> Vec<String> {
    let line = |op: &Value| {
        ["op", "from", "path"]
            .iter()
            .filter_map(|key| op[key].as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    ops.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_kind_of_change_gets_its_shortest_ops() {
    let named = |names: &str| json!({"l": names.split(' ').map(container).collect::<Vec<_>>()});
    let rule = |host: &str, port: u32| json!({"host": host.repeat(60), "port": port});
    for (before, after, expected) in [
        (named("a b c"), named("a b c"), vec![]),
        (named("a b c"), named("a c"), vec!["remove /l/1"]),
        (named("a b c"), named("c a b"), vec!["move /l/2 /l/0"]),
        (named("a b c"), named("b c a"), vec!["move /l/0 /l/2"]),
        (named("a b c d"), named("d x b c"), vec!["move /l/3 /l/0", "replace /l/1"]),
        (json!({"l": [1, 2, 3]}), json!({"l": [4, 5, 6]}), vec!["replace /l"]),
        (json!({"l": vec![7; 12]}), json!({"l": vec![7; 13]}), vec!["add /l/-"]),
        (json!({"l": {}}), json!({"l": []}), vec!["replace /l"]),
        (
            json!({"l": [rule("a", 1)]}),
            json!({"l": [rule("b", 5), rule("a", 2)]}),
            vec!["add /l/0", "replace /l/1/port"],
        ),
    ] {
        let ops = diff(&before, &after);
        assert_eq!(summary(&ops), expected, "{ops}");
    }
}

#[test]
fn field_order_whitespace_and_escapes_are_no_change() {
    let (before, after) = (
        br#"{"a":"\u003c","l":[{"x":1,"y":2},3]}"#,
        br#"{ "l": [{"y":2, "x":1}, 3], "\u0061": "<" }"#,
    );
    assert_eq!(crate::diff(before, after, &Rules::default()).unwrap().as_str(), "[]");
}

#[test]
fn any_shuffle_of_a_long_list_is_reached_by_moves() {
    let mut list: Vec<_> =
        (0..3000).map(|n| json!({"name": n.to_string(), "value": "v".repeat(80)})).collect();
    let before = json!({"l": list});
    fastrand::Rng::with_seed(1).shuffle(&mut list);
    assert!(summary(&diff(&before, &json!({"l": list}))).iter().all(|op| op.starts_with("move")));
}

#[test]
fn the_webhooks_patch_is_sent_where_it_is_shorter() {
    let patch = json!([{"op": "copy", "from": "/spec/containers", "path": "/spec/initContainers"}]);
    let rewritten =
        review_of(pod(), &Rules::default()).rewrite(&reply_with(patch), View::Trimmed).unwrap();
    assert_eq!((rewritten.body, rewritten.sent), (None, rewritten.received));
}

#[test]
fn an_edit_ten_thousand_levels_down_is_carried_over() {
    let nested = |leaf| format!("{}{leaf}{}", r#"{"a":["#.repeat(5000), "]}".repeat(5000));
    let object = |leaf| format!(r#"{{"metadata":{{"managedFields":[]}},"spec":{}}}"#, nested(leaf));
    let review = review_of(object(1), &Rules::default());
    for patch in [
        format!(r#"[{{"op":"replace","path":"/spec{}","value":2}}]"#, "/a/0".repeat(5000)),
        format!(
            r#"[{{"op":"replace","path":"","value":{{"metadata":{{}},"spec":{}}}}}]"#,
            nested(2)
        ),
    ] {
        let sent = sent_for(&review, patch).unwrap().unwrap();
        let stored = crate::internals::apply(object(1).into(), sent.into()).unwrap();
        assert!(stored == object(2));
    }
}

#[test]
fn a_long_name_is_not_repeated_for_each_of_many_edits() {
    let object = |value: u32| json!({"k".repeat(100_000): vec![value; 20_000]});
    assert_eq!(diff(&object(0), &object(1)).as_array().unwrap().len(), 1);
}
