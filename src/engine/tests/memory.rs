//! What the allowance counts is at least what the allocator hands out.

use super::*;
use crate::engine::json::allowance;

/// What any piece of work takes, whatever its size.
const FIXED: usize = 16 << 10;
const COUNT: usize = 5000;

#[track_caller]
fn assert_counted(object: &Value, rules: &Rules, patch: impl ToString) {
    let (review, reply) = (review_of(object, rules), reply_with(patch));
    let mut spent = 0;
    let heap = allocation_counter::measure(|| {
        spent = allowance::within(usize::MAX, || review.rewrite(&reply, View::Trimmed)).1;
    });
    let peak = heap.bytes_max as usize;
    assert!(peak > 4 * FIXED, "too small to tell: {peak}");
    assert!(peak <= spent + FIXED, "took {peak} and counted {spent}");
    assert!(spent <= 8 * peak, "took {peak} and counted {spent}");
}

fn holding(list: impl Fn(usize) -> Value) -> Value {
    json!({"metadata": {"managedFields": []}, "list": Vec::from_iter((0..COUNT).map(list))})
}

fn variable(index: usize) -> Value {
    json!({"name": format!("V{index}"), "value": format!("{index:040}")})
}

fn replace(list: impl Fn(usize) -> Value) -> Value {
    json!([{"op": "replace", "path": "/list", "value": holding(list)["list"]}])
}

#[test]
fn an_array_that_is_written_anew_is_counted() {
    let rules = Rules::default();
    let append = json!([{"op": "add", "path": "/list/-", "value": 2}]);
    assert_counted(&holding(|_| json!(1)), &rules, append);
    assert_counted(&holding(|n| json!(n % 3)), &rules, replace(|n| json!(n % 7)));
    assert_counted(&holding(|n| json!(n)), &rules, replace(|n| json!(COUNT - n)));
    assert_counted(&holding(|n| json!({"a": n})), &rules, replace(|n| json!({"a": n, "b": 1})));
    assert_counted(&holding(|n| json!([[n]])), &rules, replace(|n| json!([[n], {}])));
}

#[test]
fn many_ops_are_counted_with_and_without_rules() {
    let object = holding(variable);
    let protecting = Rules::default().with_protect("/list/*/value").unwrap();
    for rules in [Rules::default(), dropping("/list/*/value"), protecting] {
        let insert = |object: &mut Value| list_at(object, "/list").insert(0, json!({"name": "A"}));
        assert_counted(&object, &rules, positional(&object, &rules, insert));
        assert_counted(&object, &rules, replace(|n| json!({"name": format!("V{n}"), "b": n})));
    }
}

#[test]
fn long_names_long_values_and_deep_nesting_are_counted() {
    let (object, rules, long) = (holding(variable), Rules::default(), "n".repeat(200));
    let adds = (0..COUNT).map(|n| json!({"op": "add", "path": format!("/{long}{n}"), "value": 1}));
    assert_counted(&object, &rules, Value::from_iter(adds));
    assert_counted(
        &object,
        &rules,
        json!([{"op": "add", "path": "/a", "value": long.repeat(COUNT)}]),
    );

    let fields: Value = (0..COUNT).map(|n| (n.to_string(), json!(n))).collect();
    let edited: Value = (0..COUNT).map(|n| (n.to_string(), json!(n + n % 2))).collect();
    let object = json!({"metadata": {"managedFields": []}, &long: fields});
    assert_counted(
        &object,
        &rules,
        json!([{"op": "add", "path": format!("/{long}"), "value": edited}]),
    );

    let nested = format!("{}{}", "[".repeat(COUNT), "]".repeat(COUNT));
    let (add, path) = (r#"{"op":"add","path":"#, "/0".repeat(COUNT));
    let patch = format!(r#"[{add}"/a","value":{nested}}},{add}"/a{path}","value":1}}]"#);
    assert_counted(&object, &rules, patch);
}

#[test]
fn hidden_fields_that_no_op_comes_near_cost_nothing() {
    let review = review_of(holding(variable), &dropping("/list/*/value"));
    let reply = reply_with(json!([{"op": "add", "path": "/metadata/labels", "value": {}}]));
    let (rewritten, _) = allowance::within(FIXED, || review.rewrite(&reply, View::Trimmed));
    let rewritten = rewritten.unwrap().unwrap();
    assert_eq!(rewritten.sent.unwrap().ops, 1);
}
