use super::*;

#[test]
fn missing_and_null_parents_are_made() {
    let after = edited(json!({"metadata": {"labels": null}}), |object| {
        object.set("/metadata/labels/acme.test~1tier", "gold")?;
        object.set("/data/deep/0", 1)?;
        object.insert("/spec/volumes/-", "b")?;
        object.insert("/spec/volumes/0", "a")?;
        object.insert("/spec/volumes/2", "c")
    });
    let expected = json!({
        "metadata": {"labels": {"acme.test/tier": "gold"}},
        "data": {"deep": {"0": 1}},
        "spec": {"volumes": ["a", "b", "c"]},
    });
    assert_eq!(after, expected);
}

#[test]
fn reads_see_earlier_edits_and_take_null_for_absent() {
    let mut object = object(json!({"list": [1, 2, 3], "nothing": null, "big": u64::MAX}));
    object.set("/list/1", 5).unwrap();
    assert_eq!([object.remove("/list/0"), object.remove("/list/2")], [Ok(true), Ok(false)]);
    assert_eq!(object.get("/list"), Ok(Some(vec![5, 3])));
    assert_eq!(object.get("/big"), Ok(Some(u64::MAX)));
    assert_eq!(["/list", "", "/big", "/none"].map(|at| object.len(at).unwrap()), [2, 3, 0, 0]);
    for absent in ["/nothing", "/none", "/none/deeper", "/big/0", "/list/2", "/list/x"] {
        assert_eq!((object.get::<Value>(absent), object.contains(absent)), (Ok(None), Ok(false)));
    }
    assert_eq!(object.remove("/nothing"), Ok(true));
}

#[test]
fn a_failed_edit_names_its_pointer_and_changes_nothing() {
    let before = json!({"list": [1], "text": "hunter2", "nothing": null});
    let mut object = object(before.clone());
    for (error, cause) in [
        (object.set("text", 1), "\"text\": a pointer starts with `/`"),
        (object.set("/a~b", 1), "`~` is written `~0`"),
        (object.set("/text/a", 1), "neither object nor array"),
        (object.set("/list/1", 1), "element that does not exist"),
        (object.set("/spec/containers/0/image", 1), "element that does not exist"),
        (object.set("/nothing/0/image", 1), "element that does not exist"),
        (object.insert("/list/2", 1), "element that does not exist"),
        (object.insert("/spec/volumes/1", 1), "element that does not exist"),
        (object.insert("/text/0", 1), "does not point into an array"),
        (object.insert("", 1), "does not point into an array"),
        (object.remove("").map(drop), "the object itself cannot go"),
    ] {
        let message = error.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(object.get(""), Ok(Some(before)));
}

#[test]
fn the_patch_is_minimal_and_goes_around_managed_fields() {
    let pod = json!({
        "metadata": {"labels": {"a": "1"}, "managedFields": [{"manager": "helm"}]},
        "spec": {"containers": [{"name": "app"}]},
    });
    let admission = admitted_under(&Rules::default(), pod, |object| {
        assert!(!object.contains("/metadata/managedFields")?);
        object.set("/metadata", json!({"labels": {"a": "1", "b": "2"}}))?;
        object.insert("/spec/containers/0", json!({"name": "mesh"}))
    });
    let expected = json!([
        {"op": "add", "path": "/metadata/labels/b", "value": "2"},
        {"op": "add", "path": "/spec/containers/0", "value": {"name": "mesh"}},
    ]);
    assert_eq!(ops(&admission.unwrap()), expected);
}

#[test]
fn an_edit_of_a_hidden_field_is_made_again_on_the_whole_object() {
    let rules = Rules::default().with_drop("status").unwrap();
    let before = json!({"metadata": {"managedFields": []}, "status": {"a": 1}});
    let after = |edit: fn(&mut Object) -> Result<(), Error>| {
        admitted_under(&rules, before.clone(), edit).unwrap().object
    };
    assert_eq!(
        after(|object| object.set("/status/b", 2)),
        json!({"metadata": {"managedFields": []}, "status": {"a": 1, "b": 2}})
    );
    assert_eq!(
        after(|object| object.remove("/metadata/managedFields").map(drop)),
        json!({"metadata": {}, "status": {"a": 1}})
    );
    assert_eq!(after(|object| object.set("/status", json!({})))["status"], json!({}));
    assert_eq!(after(|object| object.remove("/metadata/absent").map(drop)), before);
}

#[test]
fn protected_fields_come_back_with_a_warning() {
    let rules = Rules::default().with_protect("/a").unwrap();
    let admission =
        admitted_under(&rules, json!({"a": 1}), |object| object.remove("/a").map(drop)).unwrap();
    assert!(admission.patch.is_empty());
    assert_eq!(admission.warnings, ["hooktrim kept /a, which the webhook removed"]);
}
