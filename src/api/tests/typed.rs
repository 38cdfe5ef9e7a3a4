use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::*;

/// Like a hand-written struct: it knows a few fields, and writes them all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    image: String,
    tty: bool,
    port: Option<u16>,
    args: Vec<String>,
    limits: Limits,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Limits {
    cpu: f64,
    memory: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    seconds: u32,
}

fn edited_list<T: Serialize + serde::de::DeserializeOwned>(
    list: Value,
    change: impl FnOnce(&mut T),
) -> Value {
    let mut object = object(json!({"list": list}));
    object.edit("/list", change).unwrap();
    object.get("/list").unwrap().unwrap_or_default()
}

#[test]
fn an_edit_that_changes_nothing_sends_nothing() {
    let before = json!({"list": [{"name": "a", "future": 1, "limits": {"cpu": 1}}]});
    let edit = |object: &mut Object| object.edit("/list", |_: &mut Vec<Container>| ());
    assert!(admitted_under(&Rules::default(), before, edit).unwrap().patch.is_empty());
}

#[test]
fn unknown_fields_stay_and_zero_values_stay_out() {
    let before = json!([{"name": "a", "future": {"x": 1}, "port": 80}]);
    let after = edited_list(before, |list: &mut Vec<Container>| {
        list[0].limits.memory = 5;
        list[0].port = None;
    });
    assert_eq!(after, json!([{"name": "a", "future": {"x": 1}, "limits": {"memory": 5}}]));
}

#[test]
fn a_zero_value_that_was_set_is_written() {
    let after = edited_list(json!([{"name": "a", "tty": true}]), |list: &mut Vec<Container>| {
        list[0].tty = false;
        list[0].port = Some(0);
    });
    assert_eq!(after, json!([{"name": "a", "tty": false, "port": 0}]));
}

#[test]
fn a_null_is_written_only_where_it_is_not_a_none() {
    #[derive(Serialize, Deserialize)]
    struct Mixed {
        port: Option<u16>,
        free: Value,
    }
    let after = edited_list(json!([]), |list: &mut Vec<Mixed>| {
        list.push(Mixed { port: None, free: json!({"meant": null, "list": [null]}) });
    });
    assert_eq!(after, json!([{"free": {"meant": null, "list": [null]}}]));
}

#[test]
fn named_elements_take_their_unknown_fields_along() {
    let before = json!([
        {"name": "a", "image": "a:1", "future": "A"},
        {"name": "b", "image": "b:1", "future": "B"},
        {"name": "c", "image": "c:1", "future": "C"},
        {"name": "d", "image": "d:1", "future": "D"},
    ]);
    let after = edited_list(before, |list: &mut Vec<Container>| {
        list[0].image = "a:2".into();
        list[1] = Container { name: "new".into(), image: "new:1".into(), ..Container::default() };
        list[2].name = "renamed".into();
        list.reverse();
    });
    let of = |field: &str| {
        Value::from_iter(after.as_array().unwrap().iter().map(|it| it[field].clone()))
    };
    assert_eq!(of("name"), json!(["d", "renamed", "new", "a"]));
    assert_eq!(of("future"), json!(["D", "C", null, "A"]));
    assert_eq!(after[3], json!({"name": "a", "image": "a:2", "future": "A"}));
}

#[test]
fn elements_of_one_name_are_told_apart_by_content() {
    let before = json!([
        {"name": "data", "image": "x", "future": "X"},
        {"name": "data", "image": "y", "future": "Y"},
    ]);
    let after = edited_list(before, |list: &mut Vec<Container>| {
        list.remove(0);
        list[0].tty = true;
    });
    assert_eq!(after, json!([{"name": "data", "image": "y", "future": "Y", "tty": true}]));
}

#[test]
fn unnamed_elements_are_followed_through_a_move_and_an_edit() {
    let before = json!([{"key": "a", "future": "A"}, {"key": "b", "future": "B"}]);
    let after = edited_list(before, |list: &mut Vec<Toleration>| {
        list.reverse();
        list.iter_mut().for_each(|toleration| toleration.seconds = 9);
    });
    let expected = json!([
        {"key": "b", "future": "B", "seconds": 9},
        {"key": "a", "future": "A", "seconds": 9},
    ]);
    assert_eq!(after, expected);
}

#[test]
fn elements_that_the_type_cannot_tell_apart_keep_their_order() {
    let before: Value = (0..200).map(|n| json!({"key": "same", "future": n})).collect();
    let after = edited_list(before.clone(), |list: &mut Vec<Toleration>| {
        list.splice(0..0, (0..100).map(|n| Toleration { key: format!("new{n}"), seconds: 1 }));
    });
    assert_eq!(after.as_array().unwrap()[100..], before.as_array().unwrap()[..]);
    assert_eq!(after[0], json!({"key": "new0", "seconds": 1}));
}

#[test]
fn random_shuffles_edits_and_inserts_keep_every_unknown_field_on_its_element() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let element = |n| json!({"key": format!("k{n}"), "future": format!("k{n}")});
        let before: Value = (0..random.usize(..25)).map(element).collect();
        let after = edited_list(before, |list: &mut Vec<Toleration>| {
            list.extend((0..random.usize(..4)).map(|_| Toleration::default()));
            random.shuffle(list);
            list.iter_mut().for_each(|toleration| toleration.seconds = random.u32(..2));
        });
        for element in after.as_array().unwrap() {
            assert_eq!(element["key"], element["future"].as_str().unwrap_or_default(), "{after}");
        }
    }
}

#[test]
fn a_newcomer_does_not_inherit_from_an_element_of_which_only_the_name_is_known() {
    #[derive(Serialize, Deserialize)]
    struct Volume {
        name: String,
        empty: Option<Value>,
    }
    let after = edited_list(json!([{"name": "a", "future": 1}]), |list: &mut Vec<Volume>| {
        list[0] = Volume { name: "b".into(), empty: Some(json!({})) };
    });
    assert_eq!(after, json!([{"name": "b", "empty": {}}]));
}

#[test]
fn an_element_takes_its_unknown_fields_to_another_array() {
    #[derive(Serialize, Deserialize)]
    struct Spec {
        early: Option<Vec<Container>>,
        main: Option<Vec<Container>>,
    }
    let moved = |change: fn(&mut Spec)| {
        edited_list(json!({"main": [{"name": "mesh", "image": "m", "future": 1}]}), change)
    };
    assert_eq!(
        moved(|spec| spec.early = spec.main.take()),
        json!({"early": [{"name": "mesh", "image": "m", "future": 1}]})
    );
    let after = moved(|spec| {
        let container = spec.main.as_mut().unwrap().remove(0);
        spec.early = Some(vec![Container { tty: true, ..container }]);
    });
    let early = json!([{"name": "mesh", "image": "m", "future": 1, "tty": true}]);
    assert_eq!(after, json!({"early": early, "main": []}));
}

#[test]
fn a_set_is_not_taken_for_a_list() {
    let after = edited_list(json!(["c", "b", "a"]), |set: &mut BTreeSet<String>| {
        set.remove("c");
    });
    assert_eq!(after, json!(["a", "b"]));

    let mut object = object(json!({"list": ["a", "a"]}));
    let merged = object.edit("/list", |set: &mut BTreeSet<String>| set.insert("b".into()));
    assert!(merged.unwrap_err().to_string().contains("would lose elements"));
}

#[test]
fn numbers_that_the_type_rounds_keep_their_text() {
    let after = edited_list(json!([9_007_199_254_740_993_u64, 1]), |list: &mut Vec<f64>| {
        list.insert(0, 0.5);
    });
    assert_eq!(after.to_string(), "[0.5,9007199254740993,1]");
}

#[test]
fn an_option_stands_for_a_missing_value() {
    let after = edited(json!({"gone": 1}), |object| {
        object.edit("/gone", |value: &mut Option<u8>| *value = None)?;
        object.edit("/never", |_: &mut Option<u8>| ())?;
        object.edit("/new/list", |list: &mut Option<Vec<u8>>| list.get_or_insert_default().push(1))
    });
    assert_eq!(after, json!({"new": {"list": [1]}}));
}

#[test]
fn a_value_that_does_not_fit_is_located_and_not_quoted() {
    #[derive(Debug, Deserialize)]
    enum Policy {
        Always,
    }
    let object = object(json!({"list": [{"name": "a"}, {"port": "hunter2"}], "policy": "hunter2"}));
    let message = object.get::<Vec<Container>>("/list").unwrap_err().to_string();
    assert!(message.ends_with("a value that does not fit at \"/list/1/port\""), "{message}");
    assert!(!object.get::<Policy>("/policy").unwrap_err().to_string().contains("hunter2"));
}

#[test]
fn a_deep_value_is_refused_by_type_and_reached_by_pointer() {
    let text = format!("{}1{}", r#"{"a":"#.repeat(10_000), "}".repeat(10_000));
    let mut object = Object::new(crate::engine::json::Node::trusted(text.into()).unwrap());
    let error = object.edit("", |_: &mut Value| ()).unwrap_err().to_string();
    assert!(error.contains("more than 128 levels"), "{error}");
    assert_eq!(object.get(&"/a".repeat(10_000)), Ok(Some(1)));
}
