//! What becomes of hidden and protected fields when a patch comes near them.

use super::*;

#[test]
fn an_op_that_depends_on_a_hidden_field_is_asked_again() {
    let hidden = "/metadata/managedFields";
    for (op, reason) in [
        (json!({"op": "add", "path": hidden, "value": null}), ResendReason::HiddenField),
        (json!({"op": "replace", "path": hidden, "value": []}), ResendReason::HiddenField),
        (json!({"op": "test", "path": hidden, "value": null}), ResendReason::HiddenField),
        (json!({"op": "copy", "from": hidden, "path": "/b"}), ResendReason::HiddenField),
        (json!({"op": "move", "from": "/kind", "path": hidden}), ResendReason::HiddenField),
        (
            json!({"op": "add", "path": "x/metadata/managedFields/-", "value": {}}),
            ResendReason::HiddenField,
        ),
        (json!({"op": "copy", "from": "/metadata", "path": "/b"}), ResendReason::AncestorMoved),
        (
            json!({"op": "move", "from": "/metadata", "path": "/metadata"}),
            ResendReason::AncestorMoved,
        ),
        (
            json!({"op": "add", "path": "/metadata", "value": {"managedFields": null}}),
            ResendReason::HiddenOverwritten,
        ),
        (json!({"op": "remove", "path": "/metadata"}), ResendReason::ParentGone),
        (json!({"op": "replace", "path": "/metadata", "value": []}), ResendReason::ParentGone),
    ] {
        assert_eq!(ops_for(&pod(), &Rules::default(), json!([op])), Err(reason), "{op}");
    }
}

#[test]
fn a_covered_path_that_the_object_lacks_is_ordinary() {
    let patch = json!([{"op": "add", "path": "/status", "value": {"conditions": {}}}]);
    assert_eq!(ops_for(&pod(), &dropping("status"), patch.clone()), Ok(patch));
}

#[test]
fn what_typed_structs_emit_for_a_hidden_field_is_discarded() {
    let object = json!({"status": {"ready": true}});
    let added = |value| {
        ops_for(
            &object,
            &dropping("status"),
            json!([{"op": "add", "path": "/status", "value": value}]),
        )
    };
    for empty in [json!({}), json!(null), json!({"loadBalancer": {}, "time": null})] {
        assert_eq!(added(empty), Ok(json!([])));
    }
    for real in [json!({"ready": false}), json!({"count": 0}), json!({"list": []}), json!("")] {
        assert_eq!(added(real), Err(ResendReason::HiddenField));
    }
}

#[test]
fn a_hidden_field_follows_its_element_through_a_positional_diff() {
    let rules = dropping("/spec/containers/*/env");
    let edit = |pod: &mut Value| {
        list_at(pod, "/spec/containers").reverse();
        list_at(pod, "/spec/containers").insert(0, container("proxy"));
    };
    let ops = ops_for(&pod(), &rules, positional(&pod(), &rules, edit)).unwrap();
    let mut expected = pod();
    edit(&mut expected);
    assert_eq!(patched(&pod(), &ops), expected);
    assert_eq!(ops.as_array().unwrap().len(), 2);
}

#[test]
fn an_empty_field_of_a_new_element_is_not_taken_for_a_placeholder() {
    let object = json!({"list": [{"name": "app", "resources": {"cpu": 1}}]});
    let rules = dropping("/list/*/resources");
    let insert =
        |it: &mut Value| list_at(it, "/list").insert(0, json!({"name": "proxy", "resources": {}}));
    let ops = ops_for(&object, &rules, positional(&object, &rules, insert)).unwrap();
    assert_eq!(
        ops,
        json!([{"op": "add", "path": "/list/0", "value": {"name": "proxy", "resources": {}}}])
    );
}

#[test]
fn an_element_that_cannot_be_told_from_another_is_asked_again() {
    let rules = dropping("/list/*/secret");
    let append = json!([{"op": "add", "path": "/list/-", "value": {"name": "a"}}]);
    for (list, patch, reason) in [
        (json!([{"name": "a", "secret": 1}]), append.clone(), ResendReason::IdentityUnclear),
        (json!([{"secret": 1}, {"secret": 2}]), append, ResendReason::IdentityUnclear),
        (
            json!([{"a": 1, "secret": 1}]),
            json!([{"op": "add", "path": "/list/0/a", "value": 2}]),
            ResendReason::IdentityUnclear,
        ),
        (
            json!([{"name": "a", "secret": 1}]),
            json!([{"op": "add", "path": "/list/0/name", "value": "b"}]),
            ResendReason::IdentityUnclear,
        ),
    ] {
        assert_eq!(ops_for(&json!({"list": list}), &rules, patch), Err(reason), "{list}");
    }
}

#[test]
fn many_edits_never_fold_into_a_replace_of_a_hidden_fields_ancestor() {
    let object = json!({"metadata": {"a": 1, "b": 1, "c": 1, "managedFields": []}});
    let ops = ops_for(
        &object,
        &Rules::default(),
        json!([{"op": "replace", "path": "/metadata", "value": {}}]),
    );
    let remove = |name| json!({"op": "remove", "path": format!("/metadata/{name}")});
    assert_eq!(ops, Ok(json!(["a", "b", "c"].map(remove))));
}

#[test]
fn protection_undoes_removals_and_nothing_else() {
    let object = json!({"spec": {"new": {"field": 1, "other": 2}}, "list": [{"a": 1, "new": 1}, {"a": 2, "new": 2}]});
    let rules = Rules::default()
        .with_protect("/spec/new/field")
        .unwrap()
        .with_protect("/list/*/new")
        .unwrap();
    let stored = |op| patched(&object, &ops_for(&object, &rules, json!([op])).unwrap());
    let list =
        |value| stored(json!({"op": "replace", "path": "/list", "value": value}))["list"].take();

    assert_eq!(stored(json!({"op": "remove", "path": "/spec/new/field"})), object);
    assert_eq!(stored(json!({"op": "replace", "path": "/spec/new/field", "value": null})), object);
    assert_eq!(
        stored(json!({"op": "remove", "path": "/spec/new"}))["spec"],
        json!({"new": {"field": 1}})
    );
    assert_eq!(
        stored(json!({"op": "add", "path": "/spec/new/field", "value": 5}))["spec"]["new"]["field"],
        5
    );
    assert_eq!(list(json!([{"a": 2}])), json!([{"a": 2, "new": 2}]));
    assert_eq!(
        list(json!([{"b": 0}, {"a": 2, "b": 1}, {"a": 1}])),
        json!([{"b": 0}, {"a": 2, "b": 1}, {"a": 1, "new": 1}])
    );
}

#[test]
fn protection_never_lands_on_another_element() {
    let rules = Rules::default().with_protect("/list/*/seconds").unwrap();
    let toleration = |key: &str| json!({"key": key, "operator": "Exists", "seconds": 30});
    let other = json!({"key": "gpu", "operator": "Exists"});
    let object = json!({"list": [toleration("a"), toleration("b")]});
    for list in [json!([other, toleration("b")]), json!([other, toleration("a")])] {
        let patch = json!([{"op": "replace", "path": "/list", "value": list}]);
        assert_eq!(patched(&object, &ops_for(&object, &rules, patch).unwrap())["list"], list);
    }
}

#[test]
fn two_protected_fields_of_an_unnamed_element_survive_an_append() {
    let rules =
        Rules::default().with_protect("/list/*/x").and_then(|it| it.with_protect("/list/*/y"));
    let object = json!({"list": [{"key": "zone", "x": 1, "y": 2}]});
    let patch =
        json!([{"op": "replace", "path": "/list", "value": [{"key": "zone"}, {"key": "host"}]}]);
    let append = json!([{"op": "add", "path": "/list/1", "value": {"key": "host"}}]);
    assert_eq!(ops_for(&object, &rules.unwrap(), patch), Ok(append));
}

#[test]
fn protection_follows_content_that_is_unchanged_but_for_the_protected_fields() {
    let rules =
        Rules::default().with_protect("/list/*/in/x").unwrap().with_protect("/list/*/y").unwrap();
    let element = |key: &str, value: u8| json!({"key": key, "in": {"x": value}, "y": value});
    let stored = |list: Value, answer: Value| {
        let (object, patch) =
            (json!({"list": list}), json!([{"op": "replace", "path": "/list", "value": answer}]));
        patched(&object, &ops_for(&object, &rules, patch).unwrap())["list"].take()
    };
    assert_eq!(
        stored(
            json!([element("a", 1), element("b", 2)]),
            json!([{"key": "b", "in": {}}, {"key": "a", "y": 1}])
        ),
        json!([element("b", 2), element("a", 1)])
    );
    // Elements that look alike are followed only where nothing has moved.
    let alike = json!([element("a", 1), element("a", 2)]);
    assert_eq!(stored(alike.clone(), json!([{"key": "a"}, {"key": "a"}])), alike);
    assert_eq!(stored(alike, json!([{"key": "a"}])), json!([{"key": "a"}]));
}

#[test]
fn a_patch_that_is_too_costly_to_shrink_is_still_protected() {
    let list = |item| vec![item; 1_000_000];
    let object = json!({"spec": {"keep": "it", "list": list(1)}});
    let review = review_of(&object, &Rules::default().with_protect("/spec/keep").unwrap());
    let replace = json!({"op": "replace", "path": "/spec", "value": {"list": list(2)}});
    let rewritten = review.rewrite(&reply_with(json!([replace])), View::Trimmed).unwrap();
    let restore = json!({"op": "add", "path": "/spec/keep", "value": "it"});
    let sent: Value = serde_json::from_str(&patch_in(&rewritten.body.unwrap()).unwrap()).unwrap();
    assert!(sent == json!([replace, restore]) && rewritten.protected == 1);
}

#[test]
fn a_reply_that_escapes_protection_says_so() {
    let review = review_of(json!({"a": 1}), &Rules::default().with_protect("/a").unwrap());
    let rewritten = review.rewrite(&"response: {allowed: true}".into(), View::Original).unwrap();
    assert!(rewritten.unprotected && rewritten.body.is_none());
}

#[test]
fn an_element_that_was_edited_to_look_like_another_does_not_get_its_hidden_fields() {
    let rules = dropping("/list/*/host");
    let weights =
        json!({"list": [{"host": "blue", "weight": 100}, {"host": "green", "weight": 0}]});
    let swap = positional(&weights, &rules, |it| list_at(it, "/list").reverse());
    assert_eq!(ops_for(&weights, &rules, swap), Err(ResendReason::IdentityUnclear));
    // An insert says by itself where the others went.
    let insert = json!([{"op": "add", "path": "/list/0", "value": {"weight": 5}}]);
    assert_eq!(ops_for(&weights, &rules, insert.clone()), Ok(insert));

    let rename_and_reuse = json!([
        {"op": "replace", "path": "/spec/containers/0/name", "value": "app-inner"},
        {"op": "add", "path": "/spec/containers/-", "value": {"name": "app", "image": "shim"}},
    ]);
    let sent = ops_for(&pod(), &dropping("/spec/containers/*/env"), rename_and_reuse);
    assert_eq!(sent, Err(ResendReason::IdentityUnclear));
}

#[test]
fn a_parent_that_is_removed_and_made_again_does_not_get_its_hidden_fields_back() {
    let patch = json!([{"op": "remove", "path": "/security"}, {"op": "add", "path": "/security", "value": {}}]);
    let sent = ops_for(&json!({"security": {"user": 0}}), &dropping("/security/user"), patch);
    assert_eq!(sent, Err(ResendReason::ParentGone));
}

#[test]
fn a_value_that_names_a_field_twice_is_left_to_the_server() {
    let review =
        review_of(r#"{"metadata":{"managedFields":[]},"s":{"a":{"x":1}}}"#, &Rules::default());
    let patch = r#"[{"op":"replace","path":"/s","value":{"a":{"y":2},"a":{"x":1}}}]"#;
    assert_eq!(sent_for(&review, patch), Err(ResendReason::Unreadable));
}
