//! Faults that webhook operators have reported, each with its right result.

use super::*;

fn by_default(object: &Value, patch: Value) -> Value {
    ops_for(object, &Rules::default(), patch).unwrap()
}

#[test]
fn replacing_metadata_or_the_root_to_add_a_label_is_one_op() {
    let mut labelled = shown(&review_of(pod(), &Rules::default()));
    labelled["metadata"]["labels"]["tier"] = json!("gold");
    for (path, value) in [("/metadata", &labelled["metadata"]), ("", &labelled)] {
        let ops = by_default(&pod(), json!([{"op": "replace", "path": path, "value": value}]));
        assert_eq!(ops, json!([{"op": "add", "path": "/metadata/labels/tier", "value": "gold"}]));
    }
}

#[test]
fn removing_managed_fields_on_purpose_goes_to_the_server_as_sent() {
    let patch = json!([{"op": "remove", "path": "/metadata/managedFields"}]);
    let review = review_of(pod(), &Rules::default());
    assert_eq!(sent_for(&review, &patch), Err(ResendReason::HiddenField));
    assert_eq!(review.rewrite(&reply_with(patch), View::Original).unwrap().body, None);
}

#[test]
fn a_positional_diff_of_a_sidecar_put_first_is_one_add() {
    let insert = |pod: &mut Value| list_at(pod, "/spec/containers").insert(0, container("proxy"));
    let patch = positional(&pod(), &Rules::default(), insert);
    assert!(patch.as_array().unwrap().len() > 5);
    let expected =
        json!([{"op": "add", "path": "/spec/containers/0", "value": container("proxy")}]);
    assert_eq!(by_default(&pod(), patch), expected);
}

#[test]
fn rewriting_all_containers_to_add_an_env_var_is_one_add_each() {
    let (mut containers, token) =
        (pod()["spec"]["containers"].take(), json!({"name": "TOKEN", "value": "/t"}));
    list_at(&mut containers, "/0/env").push(token.clone());
    list_at(&mut containers, "/1/env").push(token.clone());
    assert_eq!(
        by_default(&pod(), json!([{"op": "add", "path": "/spec/containers", "value": containers}])),
        json!([
            {"op": "add", "path": "/spec/containers/0/env/2", "value": token},
            {"op": "add", "path": "/spec/containers/1/env/2", "value": token},
        ])
    );
}

#[test]
fn a_patch_that_changes_nothing_is_left_out() {
    let review = review_of(json!({"spec": {"replicas": 2}}), &Rules::default());
    assert_eq!(
        sent_for(&review, json!([{"op": "replace", "path": "/spec/replicas", "value": 2}])),
        Ok(None)
    );
}

#[test]
fn a_patch_as_an_array_of_bytes_is_read_like_base64() {
    let review = review_of(pod(), &Rules::default());
    let sent = |patch: &str| {
        let reply = envelope(
            json!({"uid": "u", "allowed": true, "patchType": "JSONPatch", "patch": patch.as_bytes()}),
        );
        patch_in(&review.rewrite(&reply, View::Trimmed).unwrap().body.unwrap())
    };
    assert_eq!(sent("[]"), None);
    let patch = r#"[{"op":"add","path":"/spec/priority","value":1}]"#;
    assert_eq!(sent(patch).as_deref(), Some(patch));
}

#[test]
fn an_add_under_missing_annotations_is_not_repaired() {
    let patch = json!([{"op": "add", "path": "/metadata/annotations/team", "value": "a"}]);
    assert_eq!(ops_for(&pod(), &Rules::default(), patch.clone()), Err(ResendReason::PatchFailed));
    assert_eq!(by_default(&json!({"metadata": {}}), patch.clone()), patch);
}

#[test]
fn new_keys_are_escaped_in_paths() {
    let mut labels = pod()["metadata"]["labels"].take();
    labels["acme.test/tier"] = json!("1");
    labels["a~1b"] = json!("2");
    let ops =
        by_default(&pod(), json!([{"op": "replace", "path": "/metadata/labels", "value": labels}]));
    let expected = json!([
        {"op": "add", "path": "/metadata/labels/acme.test~1tier", "value": "1"},
        {"op": "add", "path": "/metadata/labels/a~01b", "value": "2"},
    ]);
    assert_eq!(ops, expected);
}

#[test]
fn numbers_never_pass_through_a_float() {
    let review = review_of(r#"{"a":9007199254740993,"b":1.50,"c":1e400}"#, &Rules::default());
    let patch = r#"[{"op":"replace","path":"","value":{"a":9007199254740992,"b":1.50,"c":1e400}}]"#;
    let expected = r#"[{"op":"replace","path":"/a","value":9007199254740992}]"#;
    assert_eq!(sent_for(&review, patch).unwrap().unwrap(), expected);
}

#[test]
fn five_label_adds_in_any_order_give_the_same_bytes() {
    let mut well_labelled = pod();
    well_labelled["metadata"]["labels"]["long"] = json!("x".repeat(500));
    for object in [pod(), well_labelled] {
        let review = review_of(object, &Rules::default());
        let add =
            |key| json!({"op": "add", "path": format!("/metadata/labels/{key}"), "value": "v"});
        let mut ops = ["a", "b", "c", "d", "e"].map(add);
        let first = sent_for(&review, json!(ops)).unwrap();
        for seed in 0..50 {
            fastrand::Rng::with_seed(seed).shuffle(&mut ops);
            assert_eq!(sent_for(&review, json!(ops)).unwrap(), first);
        }
    }
}

#[test]
fn changes_that_only_look_equivalent_are_kept() {
    let object = json!({"duration": "2h", "volume": {"name": "scratch-space"}});
    let patch = json!([
        {"op": "replace", "path": "/duration", "value": "2h0m0s"},
        {"op": "add", "path": "/volume/emptyDir", "value": {}},
    ]);
    assert_eq!(by_default(&object, patch.clone()), patch);
}

#[test]
fn protection_follows_an_init_container_to_its_new_index() {
    let mut object = pod();
    object["spec"]["initContainers"] = json!([container("shipper")]);
    object["spec"]["initContainers"][0]["restartPolicy"] = json!("Always");
    let as_old_structs = json!([container("fetcher"), container("shipper")]);
    let patch = positional(&object, &Rules::default(), |pod| {
        pod["spec"]["initContainers"] = as_old_structs.clone()
    });
    assert_eq!(
        patched(&object, &by_default(&object, patch.clone()))["spec"]["initContainers"],
        as_old_structs
    );

    let rules = Rules::default().with_protect("/spec/initContainers/*/restartPolicy").unwrap();
    for view in [View::Trimmed, View::Original] {
        let rewritten = review_of(&object, &rules).rewrite(&reply_with(&patch), view).unwrap();
        let reply = rewritten.body.unwrap();
        let insert =
            json!([{"op": "add", "path": "/spec/initContainers/0", "value": container("fetcher")}]);
        assert_eq!(serde_json::from_str::<Value>(&patch_in(&reply).unwrap()).unwrap(), insert);
        let warnings =
            serde_json::from_slice::<Value>(&reply).unwrap()["response"]["warnings"].take();
        assert_eq!(
            warnings,
            json!([
                "hooktrim kept /spec/initContainers/*/restartPolicy, which the webhook removed"
            ])
        );
        assert_eq!(rewritten.protected, 1);
    }
}

#[test]
fn protection_gives_no_container_the_field_of_one_that_was_removed() {
    let rules = Rules::default().with_protect("/spec/*/*/securityContext/appArmorProfile").unwrap();
    let rules = rules.with_protect("/spec/*/*/restartPolicy").unwrap();
    let app = json!({"name": "app", "image": "web:1", "restartPolicy": "Always"});
    let profile = json!({"appArmorProfile": {"type": "Unconfined"}});
    let old = json!({"name": "old", "image": "web:1", "securityContext": profile});
    for containers in [[&app, &old], [&old, &app]] {
        let object = json!({"spec": {"initContainers": containers}});
        let known = json!([{"name": "app", "image": "web:1"}]);
        let rewritten = json!([{"op": "replace", "path": "/spec/initContainers", "value": known}]);
        let diffed = positional(&object, &rules, |pod| pod["spec"]["initContainers"] = known);
        for patch in [rewritten, diffed] {
            let stored = patched(&object, &ops_for(&object, &rules, patch).unwrap());
            assert_eq!(stored["spec"]["initContainers"], json!([app]));
        }
    }
}

#[test]
fn a_null_creation_timestamp_from_older_go_types_is_no_patch() {
    let null = |path: &str| json!({"op": "add", "path": path, "value": null});
    let timestamp = null("/metadata/creationTimestamp");
    assert_eq!(by_default(&pod(), json!([timestamp])), json!([]));
    let nested = null("/spec/creationTimestamp");
    assert_eq!(by_default(&pod(), json!([timestamp, nested])), json!([nested]));

    let mut stored = pod();
    stored["metadata"]["creationTimestamp"] = json!("2026-01-01T00:00:00Z");
    let cleared = patched(&stored, &by_default(&stored, json!([timestamp])));
    assert_eq!(cleared["metadata"].get("creationTimestamp"), Some(&Value::Null));
}

#[test]
fn the_last_applied_annotation_is_hidden_only_on_request() {
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": "{}"});
    let object = json!({"metadata": {"annotations": annotations}});
    assert_eq!(shown(&review_of(&object, &Rules::default())), object);
    assert_eq!(
        shown(&review_of(&object, &dropping("last-applied"))),
        json!({"metadata": {"annotations": {}}})
    );
}

#[test]
fn false_is_a_real_value_whether_or_not_the_field_was_hidden() {
    let rules = Rules::default().with_keep("/spec/containers").unwrap();
    let patch =
        json!([{"op": "add", "path": "/spec/automountServiceAccountToken", "value": false}]);
    let mut object = pod();
    assert_eq!(ops_for(&object, &rules, patch.clone()), Ok(patch.clone()));
    object["spec"]["automountServiceAccountToken"] = json!(true);
    assert_eq!(ops_for(&object, &rules, patch), Err(ResendReason::HiddenField));
}

#[test]
fn rewriting_containers_with_an_env_of_the_webhooks_own_is_asked_again() {
    let patch = json!([{"op": "replace", "path": "/spec/containers", "value": [container("app"), container("cache")]}]);
    assert_eq!(
        ops_for(&pod(), &dropping("/spec/containers/*/env"), patch),
        Err(ResendReason::IdentityUnclear)
    );
}
