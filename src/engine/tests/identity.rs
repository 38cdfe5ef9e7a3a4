//! Hidden and protected fields stay with their own element, whichever way an edit is sent. The
//! oracle is the same edit made on the whole object.

use std::collections::BTreeMap;

use super::pods::{self, Case};
use super::*;

const CONTAINERS: &str = "/spec/containers";

/// The object that is stored when the webhook answers the trimmed review with `patch`.
fn stored(object: &Value, rules: &Rules, patch: &Value) -> Result<Value, ResendReason> {
    ops_for(object, rules, patch.clone()).map(|ops| patched(object, &ops))
}

/// One edit as hand-written ops, as a positional diff, as a new array, and as a function's object.
fn forms(object: &Value, rules: &Rules, ops: &Value) -> [(&'static str, Value); 4] {
    let before = shown(&review_of(object, rules));
    let after = patched(&before, ops);
    let [old, new] = [&before, &after].map(Value::to_string);
    let by_name = crate::diff(old.as_bytes(), new.as_bytes(), &Rules::default()).unwrap();
    [
        ("by hand", ops.clone()),
        ("positional", json!(json_patch::diff(&before, &after))),
        ("rewritten", json!([replace(CONTAINERS, after.pointer(CONTAINERS).unwrap().clone())])),
        ("by name", serde_json::from_str(by_name.as_str()).unwrap()),
    ]
}

/// The stored object when a mutator makes the edit, and whether it was called twice.
fn by_mutator(object: &Value, rules: &Rules, ops: &Value) -> (Value, bool) {
    let (ops, calls) = (ops.clone(), Arc::new(std::sync::atomic::AtomicU8::new(0)));
    let counter = Arc::clone(&calls);
    let mutator = move |mut request: crate::Request| {
        counter.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let object = request.object.as_mut().unwrap();
        for op in ops.as_array().unwrap() {
            let path = op["path"].as_str().unwrap();
            match op["op"].as_str().unwrap() {
                "remove" => object.remove(path).map(drop),
                "add" if path.ends_with(|it: char| it.is_ascii_digit() || it == '-') => {
                    object.insert(path, &op["value"])
                }
                _ => object.set(path, &op["value"]),
            }
            .unwrap();
        }
        async move { Ok(request.allow()) }
    };
    let request = json!({"operation": "CREATE", "object": object});
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let admission = runtime.block_on(crate::admit(&mutator, request, rules)).unwrap();
    (admission.object, calls.load(std::sync::atomic::Ordering::Relaxed) > 1)
}

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

fn replace(path: &str, value: Value) -> Value {
    json!({"op": "replace", "path": path, "value": value})
}

fn remove(path: &str) -> Value {
    json!({"op": "remove", "path": path})
}

#[derive(Debug, Default)]
struct Tally {
    right: u64,
    asked_again: u64,
    /// Another element came back with the very content of the one that held the field.
    identical: u64,
    wrong: u64,
}

/// `HOOKTRIM_CASES=100000 cargo test --lib random_edits -- --nocapture` prints the counts.
#[test]
fn random_edits_leave_hidden_fields_with_their_own_element() {
    let cases = std::env::var("HOOKTRIM_CASES").map_or(600, |it| it.parse().unwrap());
    let (mut tallies, mut first_wrong) = (BTreeMap::<_, Tally>::new(), None);
    for seed in 0..cases {
        let Case { object, rules, ops, is_ordinary, has_impostor } = pods::case(seed);
        let expected = patched(&object, &ops);
        let (mutated, twice) = by_mutator(&object, &rules, &ops);
        let results = forms(&object, &rules, &ops)
            .map(|(form, patch)| (form, stored(&object, &rules, &patch).ok()));
        assert!(!twice || mutated == expected, "seed {seed}");
        for (form, result) in results.into_iter().chain([("mutator", (!twice).then_some(mutated))])
        {
            let tally = tallies
                .entry((if is_ordinary { "ordinary" } else { "hostile" }, form))
                .or_default();
            match result {
                None => tally.asked_again += 1,
                Some(result) if result == expected => tally.right += 1,
                Some(_) if has_impostor && form != "mutator" => tally.identical += 1,
                Some(_) => {
                    tally.wrong += 1;
                    first_wrong.get_or_insert(format!("seed {seed}, {form}: {ops} on {object}"));
                }
            }
        }
    }
    tallies.iter().for_each(|(form, tally)| println!("{form:?} {tally:?}"));
    assert_eq!(first_wrong, None);
    // Asking again every time would be right too.
    for form in ["by hand", "rewritten", "by name", "mutator"] {
        let Tally { right, asked_again, .. } = tallies[&("ordinary", form)];
        assert!(right * 10 > asked_again, "{form}");
    }
}

#[test]
fn a_renamed_container_keeps_its_env_and_the_one_that_takes_its_name_gets_none() {
    let rules = dropping("/spec/containers/*/env");
    let mut wrapper = shown(&review_of(pod(), &rules))["spec"]["containers"][0].take();
    wrapper["command"] = json!(["wrap"]);
    for new in [json!({"name": "app", "image": "shim"}), wrapper] {
        for place in ["/spec/containers/0", "/spec/containers/1", "/spec/containers/-"] {
            let ops = json!([
                replace("/spec/containers/0/name", json!("inner")),
                add(place, new.clone())
            ]);
            for (form, patch) in forms(&pod(), &rules, &ops) {
                assert!(stored(&pod(), &rules, &patch).is_err(), "{form}: {ops}");
            }
            assert_eq!(by_mutator(&pod(), &rules, &ops).0, patched(&pod(), &ops));
        }
    }
}

#[test]
fn a_container_that_is_removed_and_added_anew_gets_no_env() {
    let rules = dropping("/spec/containers/*/env");
    let lookalike = shown(&review_of(pod(), &rules))["spec"]["containers"][1].take();
    let first = add("/spec/containers/0", json!({"name": "mesh"}));
    let last = add("/spec/containers/-", json!({"name": "mesh"}));
    let (gone, other) = (remove("/spec/containers/1"), json!({"name": "cache", "image": "other"}));
    for ops in [
        json!([gone, add("/spec/containers/-", other.clone())]),
        json!([gone, add("/spec/containers/0", other.clone())]),
        json!([gone, first, add("/spec/containers/-", other.clone())]),
        json!([gone, last, add("/spec/containers/-", other.clone())]),
        json!([replace("/spec/containers/1", other)]),
        json!([gone, add("/spec/containers/-", lookalike.clone())]),
        json!([replace("/spec/containers/1", lookalike)]),
    ] {
        assert_eq!(stored(&pod(), &rules, &ops), Err(ResendReason::IdentityUnclear), "{ops}");
        assert_eq!(by_mutator(&pod(), &rules, &ops).0, patched(&pod(), &ops));
    }
}

#[test]
fn a_parent_that_is_made_anew_within_an_element_gets_no_hidden_field() {
    let mut object = pod();
    let app = &mut object["spec"]["containers"][0];
    app["securityContext"] = json!({"privileged": true, "runAsUser": 0});
    app["volumeMounts"] = json!([{"name": "data", "mountPath": "/a", "subPath": "x"}]);
    let rules = dropping("/spec/containers/*/securityContext/privileged");
    let rules = rules.with_drop("/spec/containers/*/volumeMounts/*/subPath").unwrap();
    let (context, mount) =
        ("/spec/containers/0/securityContext", "/spec/containers/0/volumeMounts/0");
    let hardened = json!([remove(context), add(context, json!({"runAsNonRoot": true}))]);
    for ops in [
        hardened.clone(),
        json!([remove(context), add(context, json!({"runAsUser": 0}))]),
        json!([add(context, json!({"runAsUser": 1}))]),
        json!([remove(mount), add(mount, json!({"name": "data", "mountPath": "/b"}))]),
    ] {
        assert!(stored(&object, &rules, &ops).is_err(), "{ops}");
        assert_eq!(by_mutator(&object, &rules, &ops).0, patched(&object, &ops));
    }
    for (form, patch) in forms(&object, &rules, &hardened) {
        assert_eq!(stored(&object, &rules, &patch), Err(ResendReason::IdentityUnclear), "{form}");
    }
}

#[test]
fn a_mutator_that_removes_a_parent_and_makes_it_again_removes_the_hidden_field() {
    let object = json!({"security": {"user": 0, "group": 0}});
    let ops = json!([remove("/security"), add("/security", json!({"group": 0}))]);
    assert_eq!(by_mutator(&object, &dropping("/security/user"), &ops).0, patched(&object, &ops));
}

#[test]
fn a_sidecar_put_first_needs_no_second_call_in_any_form() {
    let sidecar = json!({"name": "mesh", "image": "mesh", "env": [{"name": "A", "value": "1"}]});
    let ops = json!([add("/spec/containers/0", sidecar.clone())]);
    for path in ["/spec/containers/*/env", "/spec/containers/*/env/*/value"] {
        let rules = dropping(path);
        let old = shown(&review_of(pod(), &rules))["spec"]["containers"].take();
        let by_element = json!([
            replace("/spec/containers/0", sidecar.clone()),
            replace("/spec/containers/1", old[0].clone()),
            add("/spec/containers/2", old[1].clone()),
        ]);
        for (form, patch) in
            forms(&pod(), &rules, &ops).into_iter().chain([("by element", by_element)])
        {
            assert_eq!(ops_for(&pod(), &rules, patch), Ok(ops.clone()), "{form} under {path}");
        }
        assert_eq!(by_mutator(&pod(), &rules, &ops), (patched(&pod(), &ops), false));
    }
}

#[test]
fn elements_that_differ_only_in_name_may_shift() {
    let worker = |name| json!({"name": name, "image": "worker", "env": [name]});
    let object = json!({"spec": {"containers": [worker("a"), worker("b"), worker("c")]}});
    let rules = dropping("/spec/containers/*/env");
    let insert = json!([add("/spec/containers/0", json!({"name": "mesh", "image": "mesh"}))]);
    for (form, patch) in forms(&object, &rules, &insert) {
        assert_eq!(ops_for(&object, &rules, patch), Ok(insert.clone()), "{form}");
    }
}

#[test]
fn an_edit_of_an_element_is_asked_again_only_if_that_holds_a_hidden_field() {
    let rules = dropping("/spec/containers/0/env");
    for (index, is_asked_again) in [(0, true), (1, false)] {
        let ops = json!([replace(&format!("{CONTAINERS}/{index}/image"), json!("mirror"))]);
        for (form, patch) in forms(&pod(), &rules, &ops) {
            let expected =
                if is_asked_again { Err(ResendReason::IdentityUnclear) } else { Ok(ops.clone()) };
            assert_eq!(ops_for(&pod(), &rules, patch), expected, "{form}");
        }
        assert_eq!(by_mutator(&pod(), &rules, &ops), (patched(&pod(), &ops), is_asked_again));
    }
}

#[test]
fn a_typed_edit_keeps_hidden_fields_in_their_element() {
    let rules = dropping("/spec/containers/*/env");
    let stored = |edit: fn(&mut Vec<Value>)| {
        let mutator = move |mut request: crate::Request| async move {
            request.object.as_mut().unwrap().edit(CONTAINERS, edit)?;
            Ok(request.allow())
        };
        let request = json!({"operation": "CREATE", "object": pod()});
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(crate::admit(&mutator, request, &rules)).unwrap().object
    };
    let edits: [fn(&mut Vec<Value>); 3] = [
        |list| list[1]["image"] = json!("mirror"),
        |list| {
            list[0]["name"] = json!("inner");
            list.insert(0, json!({"name": "app", "image": "shim"}));
        },
        |list| {
            list.remove(0);
            list.push(json!({"name": "app", "image": "other", "args": ["--listen=:8080"]}));
        },
    ];
    for edit in edits {
        let mut expected = pod();
        edit(list_at(&mut expected, CONTAINERS));
        assert_eq!(stored(edit), expected);
    }
}

/// The webhook's structs drop the protected field everywhere, and then it makes the edit.
#[test]
fn after_random_edits_a_protected_field_is_in_the_element_of_its_name_and_no_other() {
    let cases = std::env::var("HOOKTRIM_CASES").map_or(600, |count| count.parse().unwrap());
    let rules = Rules::default().with_protect("/spec/containers/*/restartPolicy").unwrap();
    for seed in 0..cases {
        let Case { mut object, ops, .. } = pods::case(seed);
        let mut expected = patched(&object, &ops);
        let mut lossy = Vec::new();
        for (index, container) in list_at(&mut object, CONTAINERS).iter_mut().enumerate() {
            container["restartPolicy"] = json!(format!("policy-{index}"));
            lossy.push(remove(&format!("{CONTAINERS}/{index}/restartPolicy")));
            for namesake in list_at(&mut expected, CONTAINERS) {
                if namesake["name"] == container["name"] {
                    namesake["restartPolicy"] = container["restartPolicy"].clone();
                }
            }
        }
        lossy.extend(ops.as_array().unwrap().iter().cloned());
        for (form, patch) in forms(&object, &rules, &json!(lossy)) {
            assert_eq!(
                stored(&object, &rules, &patch).as_ref(),
                Ok(&expected),
                "seed {seed}, {form}"
            );
        }
    }
}
