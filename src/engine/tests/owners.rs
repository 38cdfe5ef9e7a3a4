//! With each `fieldsV1` emptied, a patch ends as it would have, or the webhook is asked again.

use super::*;
use crate::ManagedFields;

const ENTRIES: &str = "/metadata/managedFields";

fn owners() -> Rules {
    Rules::default().with_managed_fields(ManagedFields::Owners)
}

fn managed() -> Value {
    let mut object = pod();
    let fields = json!({"f:metadata": {"f:labels": {}}, "f:status": {}});
    list_at(&mut object, ENTRIES).push(json!({"manager": "kubelet", "fieldsV1": fields}));
    object
}

#[test]
fn each_entry_keeps_its_manager_and_an_empty_field_set() {
    assert_eq!(
        shown(&review_of(managed(), &owners()))["metadata"]["managedFields"],
        json!([{"manager": "helm", "fieldsV1": {}}, {"manager": "kubelet", "fieldsV1": {}}])
    );
    let nothing =
        json!({"metadata": {"managedFields": [{"fieldsV1": {}}, {"fieldsV1": null}, {}]}});
    assert!(!review_of(nothing, &owners()).hides_anything());
}

#[test]
fn a_patch_that_repeats_the_emptied_entries_needs_no_second_call() {
    let mut labelled = shown(&review_of(managed(), &owners()));
    labelled["metadata"]["labels"]["tier"] = json!("helm");
    let label = json!({"op": "add", "path": "/metadata/labels/tier", "value": "helm"});
    let repeat = |path| json!({"op": "replace", "path": path, "value": labelled.pointer(path)});
    let manager = format!("{ENTRIES}/0/manager");
    for patch in [
        json!([repeat("")]),
        json!([repeat("/metadata")]),
        json!([repeat(ENTRIES), label]),
        json!([{"op": "copy", "from": manager, "path": "/metadata/labels/tier"}]),
    ] {
        assert_eq!(ops_for(&managed(), &owners(), patch.clone()), Ok(json!([label])), "{patch}");
    }
}

#[test]
fn any_other_patch_to_the_entries_is_asked_again() {
    let entries = shown(&review_of(managed(), &owners()))["metadata"]["managedFields"].take();
    let op = |op: &str, path: &str, value: Value| json!({"op": op, "path": format!("{ENTRIES}{path}"), "value": value});
    let copied = json!({"manager": "heir", "fieldsV1": {}});
    for op in [
        op("remove", "", json!(null)),
        op("remove", "/0", json!(null)),
        op("remove", "/0/fieldsV1", json!(null)),
        op("replace", "", json!([{}])),
        op("replace", "", json!([entries[1], entries[0]])),
        op("replace", "", json!([entries[0], entries[1], copied])),
        op("replace", "/0/manager", json!("other")),
        op("replace", "/0/fieldsV1", json!({})),
        op("add", "/-", copied.clone()),
        op("add", "/0/fieldsV1/f:new", json!({})),
        op("add", "/1/fieldsV1/f:metadata/f:labels/f:tier", json!({})),
        op("test", "/0/fieldsV1", json!({})),
        json!({"op": "move", "from": format!("{ENTRIES}/0"), "path": format!("{ENTRIES}/1")}),
        json!({"op": "copy", "from": format!("{ENTRIES}/0/fieldsV1"), "path": "/spec/owned"}),
        json!({"op": "replace", "path": "/metadata", "value": {"name": "fresh"}}),
    ] {
        let reason = ops_for(&managed(), &owners(), json!([op])).unwrap_err();
        assert!(reason.touches_hidden(), "{op}: {reason}");
    }
}

#[test]
fn a_patch_that_fails_elsewhere_has_not_touched_what_is_hidden() {
    let patch = json!([{"op": "remove", "path": "/spec/absent"}]);
    assert!(!ops_for(&managed(), &owners(), patch).unwrap_err().touches_hidden());
}
