//! Random objects, rules and edits, and a model of hiding that shares no code with the product.
//!
//! In the model a hidden field stays where it is, under a name with a prefix. An edit never
//! touches such a field, so it travels with its parent.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::{ManagedFields, Rules};

const HIDDEN: &str = "hidden:";
const NAMES: [&str; 8] = ["a", "b", "c", "status", "managedFields", "x/y~z", "", "é\"\n"];

pub struct Case {
    pub object: Value,
    pub rules: Rules,
    /// `object` in the model's form.
    pub marked: Value,
    pub random: Rng,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let managers =
            ["helm", "kubelet"].map(|it| json!({"manager": it, "fieldsV1": value(&mut random, 1)}));
        let metadata = json!({"labels": fields(&mut random, 1), "managedFields": managers});
        let (spec, status) = (fields(&mut random, 4), value(&mut random, 2));
        let object =
            json!({"kind": "Widget", "metadata": metadata, "spec": spec, "status": status});

        let (mode, built_in) = match random.u8(..4) {
            0 => (ManagedFields::Keep, None),
            1 => (ManagedFields::Owners, Some("/metadata/managedFields/*/fieldsV1/*")),
            _ => (ManagedFields::Drop, Some("/metadata/managedFields")),
        };
        let mut some_paths = |counts: [usize; 4]| -> Vec<String> {
            let count = counts[random.usize(..4)];
            (0..count).filter_map(|_| rule_path(&object, &mut random)).collect()
        };
        let (mut drops, mut keeps) = (some_paths([0, 1, 1, 3]), some_paths([0, 0, 0, 3]));
        let mut rules = Rules::default().with_managed_fields(mode);
        rules = drops.iter().fold(rules, |rules, path| rules.with_drop(path).unwrap());
        rules = keeps.iter().fold(rules, |rules, path| rules.with_keep(path).unwrap());

        drops.extend(built_in.map(String::from));
        if !keeps.is_empty() {
            keeps.extend(["/kind".into(), "/metadata".into()]);
        }
        let marked = mark(&object, "", &drops, &keeps);
        Self { object, rules, marked, random }
    }
}

pub fn visible(marked: &Value) -> Value {
    rename(marked, &|name| (!name.starts_with(HIDDEN)).then_some(name))
}

pub fn whole(marked: &Value) -> Value {
    rename(marked, &|name| Some(name.trim_start_matches(HIDDEN)))
}

/// Makes one change that a webhook could make, other than overwriting something hidden.
pub fn edit(marked: &mut Value, random: &mut Rng) {
    let places = pointers(marked);
    let places: Vec<_> = places.iter().filter(|it| !it.contains(HIDDEN)).collect();
    let is_free = |value: &Value| visible(value) == *value;
    match marked.pointer_mut(places[random.usize(..places.len())]).unwrap() {
        Value::Object(fields) => {
            let name = NAMES[random.usize(..NAMES.len())];
            if fields.contains_key(&format!("{HIDDEN}{name}"))
                || !fields.get(name).is_none_or(is_free)
            {
            } else if random.bool() {
                fields.insert(name.into(), value(random, 2));
            } else {
                fields.remove(name);
            }
        }
        Value::Array(list) => {
            let shown: Vec<_> = list.iter().map(visible).collect();
            // A webhook cannot tell equal elements apart, so neither can its patch.
            let has_equals = (1..shown.len()).any(|at| shown[..at].contains(&shown[at]));
            match random.u8(..3) {
                _ if has_equals && !list.iter().all(is_free) => {}
                0 => random.shuffle(list),
                1 if list.last().is_some_and(is_free) => drop(list.pop()),
                _ => list.insert(random.usize(..=list.len()), element(random, 2)),
            }
        }
        _ => {}
    }
}

/// Any op, well aimed or not, in any of the forms that the server takes.
pub fn op(object: &Value, random: &mut Rng) -> Value {
    let places = pointers(object);
    let mut path = || {
        let path = places[random.usize(..places.len())].clone();
        path + ["", "", "", "", "/a", "/0", "/-", "/-1", "/+1", "/managedFields"]
            [random.usize(..10)]
    };
    let (path, from) = (path(), path());
    let name = ["add", "add", "remove", "replace", "move", "copy", "test"][random.usize(..7)];
    let current = object.pointer(&path).filter(|_| name == "test");
    json!({"op": name, "path": path, "from": from, "value": current.cloned().unwrap_or_else(|| value(random, 2))})
}

fn value(random: &mut Rng, depth: u32) -> Value {
    match random.u8(..if depth == 0 { 5 } else { 11 }) {
        0 => json!(null),
        1 => json!(random.bool()),
        2 => json!(random.u64(..3)),
        3 => json!(random.u64(..)),
        4 => json!(["", "]}\\", "<\">", &"long text ".repeat(9)][random.usize(..4)]),
        5..8 => fields(random, depth),
        _ => (0..random.usize(..6)).map(|_| element(random, depth - 1)).collect(),
    }
}

fn fields(random: &mut Rng, depth: u32) -> Value {
    let field = |random: &mut Rng| (NAMES[random.usize(..NAMES.len())], value(random, depth - 1));
    (0..random.usize(..5)).map(|_| field(random)).collect()
}

fn element(random: &mut Rng, depth: u32) -> Value {
    if random.u8(..3) == 0 {
        return value(random, depth);
    }
    let mut element = fields(random, depth.max(1));
    element[if random.u8(..5) == 0 { "id" } else { "name" }] = json!(random.u32(..).to_string());
    element
}

fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, _)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, it)| (escape(name), it)).collect(),
        Value::Array(list) => {
            list.iter().enumerate().map(|(at, it)| (at.to_string(), it)).collect()
        }
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(token, child)| {
        pointers(child).into_iter().map(move |rest| format!("/{token}{rest}"))
    });
    [String::new()].into_iter().chain(below).collect()
}

fn rule_path(object: &Value, random: &mut Rng) -> Option<String> {
    let pointer = random.choice(pointers(object))?;
    let blur = |token: &str| {
        let odds = if token.parse::<usize>().is_ok() { 8 } else { 1 };
        format!("/{}", if random.u8(..10) < odds { "*" } else { token })
    };
    let path: String = pointer.split('/').skip(1).map(blur).collect();
    (!path.is_empty() && !path.ends_with('/')).then_some(path)
}

fn mark(value: &Value, at: &str, drops: &[String], keeps: &[String]) -> Value {
    let overlaps = |rule: &String, path: &str| {
        rule.split('/').zip(path.split('/')).all(|(want, token)| want == "*" || want == token)
    };
    let is_kept = |path: &str| keeps.is_empty() || keeps.iter().any(|rule| overlaps(rule, path));
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| {
                let path = format!("{at}/{}", escape(name));
                let is_as_long =
                    |rule: &String| rule.matches('/').count() == path.matches('/').count();
                if !is_kept(&path)
                    || drops.iter().any(|rule| is_as_long(rule) && overlaps(rule, &path))
                {
                    return (format!("{HIDDEN}{name}"), value.clone());
                }
                (name.clone(), mark(value, &path, drops, keeps))
            })
            .collect(),
        Value::Array(list) => list
            .iter()
            .enumerate()
            .map(|(index, element)| {
                let path = format!("{at}/{index}");
                mark(element, &path, drops, if is_kept(&path) { keeps } else { &[] })
            })
            .collect(),
        scalar => scalar.clone(),
    }
}

fn rename(value: &Value, to: &dyn Fn(&str) -> Option<&str>) -> Value {
    match value {
        Value::Object(fields) => {
            let renamed =
                fields.iter().filter_map(|(name, it)| Some((to(name)?.into(), rename(it, to))));
            renamed.collect::<Map<_, _>>().into()
        }
        Value::Array(list) => list.iter().map(|element| rename(element, to)).collect(),
        scalar => scalar.clone(),
    }
}

fn escape(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}
