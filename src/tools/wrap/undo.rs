//! The annotation that says how to undo a wrap. Clusters store it, so every release must read version 1.
//!
//! ```json
//! {"v":1,"undo":[
//! ["prune","/spec/volumes"],
//! ["remove","/spec/volumes/name=hooktrim-tls"],
//! ["set","/spec/containers/name=manager/args/=--port=7443","--port=9443"]]}
//! ```
//!
//! A path is a JSON Pointer from the pod template, Service or policy that has the annotation, as it is when
//! wrapped. In a list, `KEY=TEXT` is the item whose field `KEY` is `TEXT`, and `=TEXT` is that very
//! string, so a path holds when others add items or the server fills in defaults.
//!
//! `set` puts a value back, and `remove` takes one out if it is there. Last, `prune` takes out a
//! collection that is left empty, or puts its third element there. The steps' order
//! means nothing, and the annotation itself always goes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::object::mapping_at;
use crate::engine::json::pointer::{escape, unescape};
use crate::tools::files::{Changes, Value};

const ANNOTATION: &str = "hooktrim/undo";
const VERSION: u64 = 1;

/// Notes in `wrapped` how to get back to `original`.
fn record(original: &Value, wrapped: &mut Value) -> Result<()> {
    // The mapping has to be there first, so that making it is recorded too.
    mapping_at(wrapped, &["metadata", "annotations"])?.shift_remove(ANNOTATION);
    let mut steps = Vec::new();
    undo_steps("", Some(original), wrapped, &mut steps);
    let mut steps: Vec<_> = steps.iter().map(Value::to_json).collect();
    // The order of the input's keys must not show: any change to a pod template restarts the pods.
    steps.sort_unstable();
    let record = format!("{{\"v\":{VERSION},\"undo\":[\n{}]}}", steps.join(",\n"));
    mapping_at(wrapped, &["metadata", "annotations"])?.insert(ANNOTATION.into(), record.into());
    Ok(())
}

/// Replaces an object that has its own record, and says whether `changed` differs from it.
pub fn replace(object: &mut Value, mut changed: Value) -> Result<bool> {
    if changed == *object {
        return Ok(false);
    }
    // It may have been changed for another webhook before: the new record covers both.
    apply(object)?;
    record(object, &mut changed)?;
    *object = changed;
    Ok(true)
}

pub fn is_in(holder: &Value) -> bool {
    holder["metadata"]["annotations"].get(ANNOTATION).is_some()
}

/// Carries out the record in `holder`, and says whether there was one.
pub fn apply(holder: &mut Value) -> Result<bool> {
    let annotations = holder.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    let Some(record) = annotations.and_then(|annotations| annotations.shift_remove(ANNOTATION))
    else {
        return Ok(false);
    };
    let damaged =
        || format!("its annotation {ANNOTATION} is damaged; apply the original manifest instead");
    let record = serde_json::from_str::<serde_json::Value>(record.text()).ok();
    let record = Value::from(record.with_context(damaged)?);
    let version = record["v"].as_u64().with_context(damaged)?;
    ensure!(
        version == VERSION,
        "its annotation {ANNOTATION} has version {version}; use a newer hooktrim"
    );

    // A step may change what another one's path goes by, so all are followed before any is taken.
    let (mut sets, mut removals) = (Vec::new(), BTreeMap::new());
    for step in record["undo"].as_array().with_context(damaged)? {
        let [Value::String(verb), Value::String(path), rest @ ..] = step.items() else {
            bail!(damaged())
        };
        match (verb.as_str(), rest, follow(holder, path)) {
            ("set", [value], Some(place)) => sets.push((place, value)),
            ("set", [_], None) => bail!(
                "{path} has been changed since it was wrapped; change it back, or apply the original manifest"
            ),
            ("remove", [], Some(place)) => drop(removals.insert(place, Removal::Always)),
            ("prune", [] | [_], Some(place)) => {
                removals.entry(place).or_insert(Removal::IfEmpty(rest.first()));
            }
            ("remove", [], None) | ("prune", [] | [_], None) => {}
            _ => bail!(damaged()),
        }
    }
    for (place, value) in sets {
        put(holder, &place, Some(value));
    }
    // From the back and from the inside, so that no removal shifts the place of a later one.
    for (place, removal) in removals.into_iter().rev() {
        match removal {
            Removal::Always => put(holder, &place, None),
            Removal::IfEmpty(instead)
                if at(holder, &place).is_some_and(|found| is_empty(found)) =>
            {
                put(holder, &place, instead)
            }
            Removal::IfEmpty(_) => {}
        }
    }
    Ok(true)
}

enum Removal<'a> {
    Always,
    /// With what takes the collection's place, if anything.
    IfEmpty(Option<&'a Value>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Key(String),
    Index(usize),
}

fn undo_steps(path: &str, before: Option<&Value>, after: &Value, steps: &mut Vec<Value>) {
    let step = |verb: &str, path: &str, value: Option<&Value>| {
        Value::Array([verb.into(), path.into()].into_iter().chain(value.cloned()).collect())
    };
    if before == Some(after) {
        return;
    }
    let child = |key: Option<&str>, index| match key {
        Some(key) => format!("{path}/{}", escape(key)),
        None => format!("{path}/{}", escape(&selector(after.items(), index))),
    };
    if let Some(changes) = before.and_then(|before| Changes::between(before, after)) {
        for (index, old) in changes.old.iter().enumerate() {
            match old.after {
                Some(after) => undo_steps(&child(old.key, index), Some(old.before), after, steps),
                None => steps.push(step("set", &child(old.key, index), Some(old.before))),
            }
        }
        for (index, &(key, value)) in (changes.old.len()..).zip(&changes.added) {
            match key {
                Some(_) => undo_steps(&child(key, index), None, value, steps),
                None => steps.push(step("remove", &child(key, index), None)),
            }
        }
    } else if before.is_none_or(|before| *before == Value::Null)
        && matches!(after, Value::Array(_) | Value::Object(_))
    {
        // Others may add to a collection that wrap made, as `kubectl rollout restart` does.
        let keys = after.fields().map(|(key, _)| Some(key.as_str()));
        let children = keys.chain(after.items().iter().map(|_| None)).enumerate();
        steps.extend(children.map(|(index, key)| step("remove", &child(key, index), None)));
        steps.push(step("prune", path, before));
    } else {
        steps.push(step(if before.is_some() { "set" } else { "remove" }, path, before));
    }
}

/// The steadiest way to pick out one item of a list.
fn selector(list: &[Value], index: usize) -> String {
    let is_unique =
        |selector: &String| list.iter().filter(|item| matches(item, selector)).count() == 1;
    (["", "name", "containerPort", "port"].iter())
        .filter_map(|key| Some(format!("{key}={}", scalar(list.get(index)?, key)?)))
        .find(is_unique)
        .unwrap_or_else(|| index.to_string())
}

fn matches(item: &Value, selector: &str) -> bool {
    selector.split_once('=').is_some_and(|(key, wanted)| scalar(item, key) == Some(wanted))
}

fn scalar<'a>(item: &'a Value, key: &str) -> Option<&'a str> {
    match if key.is_empty() { item } else { &item[key] } {
        Value::String(text) | Value::Number(text) => Some(text),
        _ => None,
    }
}

/// Where a path leads. Its last step may be a key that is absent.
fn follow(holder: &Value, path: &str) -> Option<Vec<Step>> {
    let mut place = Vec::new();
    let mut current = Some(holder);
    for token in path.strip_prefix('/')?.split('/') {
        let token = unescape(token).into_owned();
        match current? {
            Value::Array(list) => {
                let index = token
                    .parse()
                    .ok()
                    .or_else(|| list.iter().position(|item| matches(item, &token)))?;
                current = Some(list.get(index)?);
                place.push(Step::Index(index));
            }
            Value::Object(mapping) => {
                current = mapping.get(&token);
                place.push(Step::Key(token));
            }
            _ => return None,
        }
    }
    Some(place)
}

fn at<'a>(holder: &'a mut Value, place: &[Step]) -> Option<&'a mut Value> {
    place.iter().try_fold(holder, |value, step| match step {
        Step::Key(key) => value.get_mut(key),
        Step::Index(index) => value.as_array_mut()?.get_mut(*index),
    })
}

/// Sets a place to a value, or with `None` removes it.
fn put(holder: &mut Value, place: &[Step], value: Option<&Value>) {
    let Some((last, parent)) = place.split_last() else { return };
    match (at(holder, parent), last, value.cloned()) {
        (Some(Value::Object(mapping)), Step::Key(key), Some(value)) => {
            drop(mapping.insert(key.clone(), value))
        }
        (Some(Value::Object(mapping)), Step::Key(key), None) => drop(mapping.shift_remove(key)),
        (Some(Value::Array(list)), &Step::Index(index), value) if index < list.len() => {
            drop(list.splice(index..=index, value))
        }
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(<[_]>::is_empty)
        || value.as_object().is_some_and(|mapping| mapping.is_empty())
}
