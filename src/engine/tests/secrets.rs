//! The audit log keeps patches, so ours for a Secret holds no value that the webhook's did not.

use fastrand::Rng;

use super::*;

fn request(kind: &str, object: &Value) -> Value {
    let kind = json!({"group": "", "version": "v1", "kind": kind});
    json!({"uid": "u", "kind": kind, "operation": "UPDATE", "object": object})
}

fn review(kind: &str, object: &Value, rules: &Rules) -> Review {
    let request = request(kind, object);
    let body =
        json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request});
    read(body.to_string(), rules)
}

fn secret() -> Value {
    json!({"metadata": {"managedFields": []}, "data": {"password": "cA==", "x": "eA==", "y": "eQ=="}})
}

#[test]
fn edits_beside_a_password_do_not_fold_into_a_replace_that_holds_it() {
    let patch = json!([
        {"op": "remove", "path": "/data/x"},
        {"op": "remove", "path": "/data/y"},
        {"op": "add", "path": "/data/z", "value": "eg=="},
    ]);
    let sent =
        |kind| sent_for(&review(kind, &secret(), &Rules::default()), &patch).unwrap().unwrap();
    assert!(sent("ConfigMap").contains("cA=="));
    assert_eq!(serde_json::from_str::<Value>(&sent("Secret")).unwrap(), patch);

    let mutator = |mut request: crate::Request| async move {
        let secret = request.object.as_mut().unwrap();
        secret.set(
            "/data",
            json!({"password": secret.get::<String>("/data/password")?, "z": "eg=="}),
        )?;
        Ok(request.allow())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for rules in
        [Rules::default(), Rules::default().with_managed_fields(crate::ManagedFields::Keep)]
    {
        let admission =
            runtime.block_on(crate::admit(&mutator, request("Secret", &secret()), &rules));
        assert_eq!(
            serde_json::from_str::<Value>(admission.unwrap().patch.as_str()).unwrap(),
            patch
        );
    }
}

#[test]
fn a_password_that_is_moved_is_not_written_out() {
    let review = review("Secret", &secret(), &Rules::default());
    let moved = json!({"op": "move", "from": "/data/password", "path": "/data/token"});
    let patch = json!([moved, {"op": "replace", "path": "/data/x", "value": "eA=="}]);
    assert_eq!(sent_for(&review, &patch), Ok(Some(patch.to_string())));
    // This one cannot be sent as it is, since it would lose managedFields.
    let patch = json!([moved, {"op": "replace", "path": "/metadata", "value": {}}]);
    assert_eq!(sent_for(&review, patch), Err(ResendReason::SecretValue));
}

#[test]
fn no_random_patch_makes_ours_hold_another_value() {
    let mut answered = 0;
    for seed in 0..2000 {
        let mut random = Rng::with_seed(seed);
        // Each value is unique, and short, so that writing it out is tempting.
        let mut values = (0..).map(|number| format!("<{number}>"));
        let mut some = |count| values.by_ref().take(count).collect::<Vec<_>>();
        let data: Value = ["a", "b", "c", "d"].into_iter().zip(some(random.usize(1..5))).collect();
        let metadata = json!({"managedFields": [], "finalizers": some(random.usize(..5))});
        let object = json!({"metadata": metadata, "data": data});
        let rules = Rules::default().with_protect(["/none", "/data/a"][random.usize(..2)]).unwrap();
        let review = review("Secret", &object, &rules);

        let (mut edited, mut patch) = (shown(&review), Vec::new());
        for _ in 0..random.usize(1..8) {
            let op = generate::op(&edited, &mut random);
            let ops = serde_json::from_value::<json_patch::Patch>(json!([op])).unwrap();
            if json_patch::patch(&mut edited, &ops).is_ok() {
                patch.push(op);
            }
        }
        let patch = json!(patch).to_string();
        let Ok(Some(sent)) = sent_for(&review, &patch) else { continue };
        for value in (0..10).map(|number| format!("<{number}>")) {
            assert!(patch.contains(&value) || !sent.contains(&value), "seed {seed}: {sent}");
        }
        let as_config_map = sent_for(&self::review("ConfigMap", &object, &rules), &patch);
        let stored = |ops: String| crate::internals::apply(object.to_string().into(), ops.into());
        let stored = |ops| serde_json::from_slice::<Value>(&stored(ops).unwrap()).unwrap();
        assert_eq!(stored(sent), stored(as_config_map.unwrap().unwrap()), "seed {seed}");
        answered += 1;
    }
    assert!(answered > 500, "{answered} were answered");
}
