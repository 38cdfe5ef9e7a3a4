//! The record that `wrap` leaves and `unwrap` follows.

use serde_json::json;

use crate::support::{CONTAINER, Manifests, POD, TEMPLATE, WEBHOOK, unwrap, wrap};

const ANNOTATIONS: &str = "/1/spec/template/metadata/annotations";

#[test]
fn version_1_as_clusters_store_it_is_undone() {
    // Never regenerate this file: it stands for what earlier releases wrote.
    assert_eq!(unwrap(include_str!("wrapped-v1.yaml")).success().0, WEBHOOK);
}

#[test]
fn a_record_that_cannot_be_followed_is_refused() {
    let wrapped = Manifests::by_number().wrap(&[]).objects;
    for (record, words) in [
        (r#"{"v":2,"undo":[]}"#, "has version 2; use a newer hooktrim"),
        (r#"{"v":1,"undo":[["swap","/spec"]]}"#, "is damaged"),
        (r#"{"v":1,"undo":[["set"]]}"#, "is damaged"),
        (r#"{"v":1"#, "is damaged"),
    ] {
        let input = wrapped.clone().with(ANNOTATIONS, json!({"hooktrim/undo": record}));
        unwrap(&input.yaml()).refusal(words);
        input.refused(&[], words);
    }
    let edited = wrapped.with(CONTAINER, json!({"args": ["--port=1"]}));
    unwrap(&edited.yaml()).refusal("--port=7443 has been changed since it was wrapped");
}

#[test]
fn what_others_changed_since_is_kept() {
    let change = |manifests: Manifests| {
        let mut changed = manifests
            .with(
                TEMPLATE,
                json!({"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}),
            )
            .with(CONTAINER, json!({"image": "registry.example.com/labeler:2.0"}))
            .plus(&format!("{POD}/volumes"), json!({"name": "cache", "emptyDir": {}}));
        for (list, first) in [
            (format!("{CONTAINER}/args"), json!("--verbose")),
            (format!("{POD}/containers"), json!({"name": "mesh"})),
        ] {
            changed.0.pointer_mut(&list).unwrap().as_array_mut().unwrap().insert(0, first);
        }
        changed
    };
    let live = change(Manifests::by_number().wrap(&[]).objects);
    assert_eq!(Manifests::parse(&unwrap(&live.yaml()).success().0), change(Manifests::by_number()));
}

#[test]
fn wrapping_again_with_other_flags_replaces_the_first_wrap() {
    let (first, _) = wrap(WEBHOOK, &["--take-name", "--", "--observe"]).success();
    let (second, _) = wrap(&first, &[]).success();
    assert_eq!(Manifests::parse(&second), Manifests::by_name().wrap(&[]).objects);
    assert_eq!(unwrap(&second).success().0, WEBHOOK);
}

#[test]
fn input_that_is_not_wrapped_passes_through_with_a_warning() {
    let (text, notes) = unwrap(WEBHOOK).success();
    assert_eq!(text, WEBHOOK);
    assert!(notes.contains("nothing in the input is wrapped"));
}

#[test]
fn a_component_is_not_made_from_wrapped_input() {
    Manifests::by_name().wrap(&[]).objects.refused(&["--kustomize"], "it is wrapped already");
}
