//! What a `Room` counts is at least what the allocator hands out, and no entry point takes more
//! than its limit.

use super::*;
use crate::ErrorKind;
use crate::engine::compare::{Answer, NoAnswer};
use crate::engine::json::Room;
use crate::engine::review::MAX_WORK_BYTES;

/// What any piece of work takes, whatever its size.
const FIXED: usize = 16 << 10;
const COUNT: usize = 5000;

#[track_caller]
fn assert_counted(object: &Value, rules: &Rules, patch: impl ToString) {
    let (review, reply) = (review_of(object, rules), reply_with(patch));
    let room = Room::of(usize::MAX);
    let heap =
        allocation_counter::measure(|| drop(review.rewrite_within(&reply, View::Trimmed, &room)));
    let (peak, spent) = (heap.bytes_max as usize, usize::MAX - room.left().unwrap());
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
    let rewritten = review.rewrite_within(&reply, View::Trimmed, &Room::of(FIXED)).unwrap();
    assert_eq!(rewritten.sent.unwrap().ops, 1);
}

#[track_caller]
fn within_the_limit<T>(work: impl FnOnce() -> T) -> T {
    let mut result = None;
    let heap = allocation_counter::measure(|| result = Some(work()));
    assert!(heap.bytes_max as usize <= MAX_WORK_BYTES, "took {}", heap.bytes_max);
    result.unwrap()
}

/// An object with a list of a million `item`s, and then `last`.
fn crowded(metadata: &str, item: &str, last: &str) -> String {
    format!(
        r#"{{"metadata":{{{metadata}}},"list":[{}{last}]}}"#,
        format!("{item},").repeat(1_000_000)
    )
}

const MANAGED: &str = r#""managedFields":[]"#;

#[test]
fn a_small_patch_cannot_open_a_tree_of_any_size() {
    let review = review_of(crowded(MANAGED, "1", "1"), &Rules::default());
    let reply = reply_with(r#"[{"op":"add","path":"/list/-","value":2}]"#);
    let rewrite = |view| within_the_limit(|| review.rewrite(&reply, view).map(|sent| sent.body));
    assert_eq!(rewrite(View::Trimmed), Err(ResendReason::TooCostly));
    assert_eq!(rewrite(View::Original), Ok(None));
    let answer = within_the_limit(|| Answer::read(&review, View::Original, &reply));
    assert_eq!(answer.err(), Some(NoAnswer::Unusable(ResendReason::TooCostly)));
}

#[test]
fn a_denial_cannot_build_a_tree_of_any_size() {
    let status = format!("[{}0]", r#"{"a":0},"#.repeat(200_000));
    let reply = envelope(json!({"uid": "u", "allowed": false, "status": "STATUS"}));
    let reply = String::from_utf8_lossy(&reply).replace(r#""STATUS""#, &status);
    let review = review_of(pod(), &Rules::default());
    let answer = within_the_limit(|| Answer::read(&review, View::Original, reply.as_bytes()));
    assert_eq!(answer.err(), Some(NoAnswer::Unusable(ResendReason::TooCostly)));
}

#[test]
fn a_review_with_too_many_fields_to_hide_is_left_whole() {
    let body = review_of(crowded("", r#"{"a":1}"#, "1"), &Rules::default()).original().clone();
    let review = within_the_limit(|| read(body, &dropping("/list/*/a")));
    assert!(review.is_too_costly_to_trim() && !review.hides_anything());
    assert!(review.trimmed() == [review.original().clone()]);
    assert!(!review_of(pod(), &Rules::default()).is_too_costly_to_trim());
}

#[test]
fn a_costly_answer_of_a_function_is_asked_for_again_and_then_replaces_its_field() {
    let review = review_of(crowded(MANAGED, "1", "1"), &Rules::default());
    let (trimmed, whole) = (crowded("", "1", "2").into(), crowded(MANAGED, "1", "2").into());
    let first = within_the_limit(|| returned(&review, View::Trimmed, trimmed));
    assert!(matches!(first, Ok(Err(ResendReason::TooCostly))));

    // Only a review that names its kind is known not to be a Secret's.
    let kind = r#""kind":{"kind":"Widget"},"uid""#;
    let widget = String::from_utf8_lossy(review.original()).replace(r#""uid""#, kind);
    let widget = read(widget, &Rules::default());
    let second =
        |review| within_the_limit(|| returned(review, View::Original, Bytes::clone(&whole)));
    let Ok(Ok(reply)) = second(&widget) else { panic!("no patch was made") };
    assert!(
        patch_in(&reply).unwrap().starts_with(r#"[{"op":"replace","path":"/list","value":[1,"#)
    );
    assert_eq!(second(&review).err().map(|error| error.kind()), Some(ErrorKind::Patch));
}
