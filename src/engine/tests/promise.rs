//! The promise, on random input: the patch that is sent does to the whole object what the
//! webhook's patch does to the trimmed one, and no hidden field is lost.

use std::io::Write;

use super::generate::{self, Case};
use super::*;
use crate::internals::apply;

const SEEDS: u64 = 3000;

#[test]
fn the_promise_holds_for_random_objects_rules_and_edits() {
    let (mut answered, mut with_hidden_in_arrays) = (0, 0);
    for seed in 0..SEEDS {
        let Case { object, rules, mut marked, mut random } = Case::new(seed);
        let before = generate::visible(&marked);
        for _ in 0..random.usize(1..16) {
            generate::edit(&mut marked, &mut random);
        }
        let (after, expected) = (generate::visible(&marked), generate::whole(&marked));
        let review = review_of(&object, &rules);

        let replace_root = json!([{"op": "replace", "path": "", "value": after}]);
        for patch in [json!(json_patch::diff(&before, &after)), replace_root] {
            let sent = match sent_for(&review, &patch) {
                Ok(sent) => sent.unwrap_or("[]".into()),
                // Elements without a visible name cannot always be followed.
                Err(reason) if reason.touches_hidden() && !rules.is_about_managed_fields_only() => {
                    continue;
                }
                Err(reason) => panic!("seed {seed}: {reason}"),
            };
            let ops: Value = serde_json::from_str(&sent).unwrap();
            assert_eq!(patched(&object, &ops), expected, "seed {seed}");
            assert_eq!(sent == "[]", object == expected, "seed {seed}");
            if as_the_server_would(&object, &patch).as_ref() == Some(&expected) {
                assert!(sent.len() <= patch.to_string().len(), "seed {seed}: {sent} for {patch}");
            }
            emit(&object, &ops, &expected);
            answered += 1;
            with_hidden_in_arrays +=
                usize::from(rules.drop.iter().any(|it| it.to_string().contains("/*/")));
        }
    }
    // Asking again every time would keep the promise too.
    assert!(answered > SEEDS * 2 * 4 / 5, "{answered} were answered");
    assert!(with_hidden_in_arrays > 1000, "{with_hidden_in_arrays}");
}

#[test]
fn the_promise_holds_for_random_ops() {
    let mut answered = 0;
    for seed in 0..SEEDS * 2 {
        let Case { object, mut random, .. } = Case::new(seed);
        let review = review_of(&object, &Rules::default());
        let trimmed = shown(&review);
        let patch: Value =
            (0..random.usize(1..4)).map(|_| generate::op(&trimmed, &mut random)).collect();
        let Ok(sent) = sent_for(&review, &patch) else { continue };

        let mut expected = as_the_server_would(&trimmed, &patch).unwrap();
        emit(&trimmed, &patch, &expected);
        let mut by_the_rfc = trimmed.clone();
        let strict = serde_json::from_value::<json_patch::Patch>(patch.clone()).unwrap();
        if json_patch::patch(&mut by_the_rfc, &strict).is_ok() {
            assert_eq!(by_the_rfc, expected, "seed {seed}");
        }

        assert_eq!(expected["metadata"].get("managedFields"), None, "seed {seed}");
        expected["metadata"]["managedFields"] = object["metadata"]["managedFields"].clone();
        let ops = serde_json::from_str(sent.as_deref().unwrap_or("[]")).unwrap();
        assert_eq!(as_the_server_would(&object, &ops).as_ref(), Some(&expected), "seed {seed}");
        emit(&object, &ops, &expected);
        answered += 1;
    }
    assert!(answered > SEEDS / 3, "{answered} were answered");
}

impl Rules {
    fn is_about_managed_fields_only(&self) -> bool {
        self.drop.is_empty()
            && self.keep.is_empty()
            && self.managed_fields != crate::ManagedFields::Owners
    }
}

fn as_the_server_would(object: &Value, patch: &Value) -> Option<Value> {
    let patched = apply(object.to_string().into(), patch.to_string().into())?;
    Some(serde_json::from_slice(&patched).unwrap())
}

/// CI has the server's own Go library apply each of these, as a third opinion.
fn emit(object: &Value, patch: &Value, expected: &Value) {
    if let Some(path) = std::env::var_os("HOOKTRIM_EMIT_PATCHES") {
        let line = format!("{}\n", json!({"object": object, "patch": patch, "expected": expected}));
        let file = std::fs::File::options().create(true).append(true).open(path);
        file.unwrap().write_all(line.as_bytes()).unwrap();
    }
}
