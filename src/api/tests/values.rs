//! An object as a value, and the errors of its methods.

use std::collections::BTreeMap;
use std::error::Error as _;

use super::*;
use crate::ErrorKind;

#[test]
fn an_edit_that_fails_changes_nothing_and_returns_its_own_error() {
    let mut list = object(json!({"list": [1]}));
    let mut append = |text: &str| {
        list.try_edit("/list", |list: &mut Vec<u8>| {
            list.push(0);
            list.push(text.parse()?);
            Ok(list.len())
        })
    };
    assert!(append("x").unwrap_err().is::<std::num::ParseIntError>());
    assert_eq!(append("7").unwrap(), 3);
    assert_eq!(json!(list), json!({"list": [1, 0, 7]}));
}

#[test]
fn an_object_serializes_with_its_edits_and_exact_integers() {
    let numbers = json!([i64::MIN, u64::MAX, 0.1, 1.7976931348623157e308]);
    let mut edited = object(json!({"numbers": numbers, "old": "é\n"}));
    edited.set("/copy", edited.clone()).unwrap();
    edited.remove("/old").unwrap();
    let expected = json!({"copy": {"numbers": numbers, "old": "é\n"}, "numbers": numbers});
    assert_eq!(serde_json::to_string(&edited).unwrap(), expected.to_string());
}

#[test]
fn a_detached_object_can_take_the_place_of_the_requests() {
    let managed = json!({"metadata": {"managedFields": [1]}, "list": [{"name": "a", "hidden": 1}]});
    for rules in [Rules::default(), Rules::default().with_drop("/list/*/hidden").unwrap()] {
        let admission = admitted_under(&rules, managed.clone(), |object| {
            *object = object.detach();
            object.set("/list/0/new", 2)
        });
        assert_eq!(
            ops(&admission.unwrap()),
            json!([{"op": "add", "path": "/list/0/new", "value": 2}])
        );
    }
}

#[test]
fn each_error_has_its_kind() {
    let mut secret = object(json!({"data": "hunter2"}));
    let not_json = crate::trim(b"{hunter2", &Rules::default()).unwrap_err();
    assert!(not_json.source().unwrap().is::<serde_json::Error>());
    for (error, kind) in [
        (not_json, ErrorKind::Malformed),
        (secret.set("data", 1).unwrap_err(), ErrorKind::Pointer),
        (secret.get::<u8>("/data").unwrap_err(), ErrorKind::Decode),
        (secret.set("/a", BTreeMap::from([((), ())])).unwrap_err(), ErrorKind::Encode),
        (Rules::default().with_drop("spec").unwrap_err(), ErrorKind::Config),
    ] {
        assert_eq!(error.kind(), kind);
        assert!(!format!("{error:?} {:?}", error.source()).contains("hunter2"));
    }
}
