//! Random pods, wildcard rules, and edits that rename, reuse names and remake parents.
//!
//! While a case is made, each element and parent has an `id`, so that the model knows which is which.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{patched, review_of, shown};
use crate::Rules;

pub struct Case {
    pub object: Value,
    pub rules: Rules,
    /// The edit, as a person would write it. It reads and writes nothing hidden.
    pub ops: Value,
    /// It only adds things and changes values.
    pub is_ordinary: bool,
    /// Another element or parent comes back with the very content that one had, so no patch can
    /// tell the two apart.
    pub has_impostor: bool,
}

const PATHS: [&str; 4] =
    ["env", "env/*/value", "securityContext/privileged", "volumeMounts/*/subPath"];
/// Few, so that they are often reused.
const NAMES: [&str; 6] = ["app", "proxy", "inner", "cache", "data", "logs"];

pub fn case(seed: u64) -> Case {
    let mut maker = Maker { random: Rng::with_seed(seed), ids: 0 };
    let chosen = maker.random.u8(1..16);
    let paths = PATHS.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1);
    let rules = paths.fold(Rules::default(), |rules, (_, path)| {
        rules.with_drop(&format!("/spec/containers/*/{path}")).unwrap()
    });
    let before = json!({"spec": {"containers": maker.list(1..5, Maker::container)}});
    let (mut after, mut ops) = (before.clone(), Vec::new());
    let is_ordinary = maker.random.u8(..3) == 0;
    for _ in 0..maker.random.usize(1..5) {
        let step = maker.step(&after, is_ordinary);
        after = patched(&after, &json!(step));
        ops.extend(step);
    }
    let has_impostor = has_impostor(&before, &after, &rules);
    let (object, ops) = (without_ids(before), without_ids(json!(ops)));
    Case { object, rules, ops, is_ordinary, has_impostor }
}

struct Maker {
    random: Rng,
    ids: u64,
}

impl Maker {
    /// One change to the containers, or to the mounts or the security context of one.
    fn step(&mut self, pod: &Value, is_ordinary: bool) -> Vec<Value> {
        let containers = pod["spec"]["containers"].as_array().unwrap();
        let container = format!("/spec/containers/{}", self.random.usize(..containers.len()));
        let in_mounts = self.random.u8(..3) == 0;
        let path =
            if in_mounts { format!("{container}/volumeMounts") } else { "/spec/containers".into() };
        let list = pod.pointer(&path).unwrap().as_array().unwrap();
        let index = self.random.usize(..list.len());
        let (element, name) = (format!("{path}/{index}"), list[index]["name"].as_str().unwrap());
        let unused = NAMES.into_iter().filter(|name| list.iter().all(|it| it["name"] != *name));
        let unused = self.random.choice(unused.collect::<Vec<_>>());
        let unused = unused.map_or_else(|| format!("name-{}", self.id()), String::from);

        let op =
            |op: &str, path: &str, value: Value| json!({"op": op, "path": path, "value": value});
        let make = if in_mounts { Self::mount } else { Self::container };
        let mut insert = |name: &str, len: usize| {
            let place = [0, len, self.random.usize(..=len)][self.random.usize(..3)];
            op("add", &format!("{path}/{place}"), make(self, name, false))
        };
        let rename = |to: &str| op("replace", &format!("{element}/name"), json!(to));
        let remove = op("remove", &element, json!(null));
        let context = format!("{container}/securityContext");
        let (added, namesake, successor) =
            (insert(&unused, list.len()), insert(name, list.len()), insert(name, list.len() - 1));
        match self.random.u8(..if is_ordinary { 4 } else { 12 }) {
            0 => vec![added],
            1 => {
                vec![op("add", &format!("{element}/{}", ["tty", "stdin"][index % 2]), json!(true))]
            }
            2 => vec![op(
                "replace",
                &format!("{container}/image"),
                json!(format!("mirror:{}", self.id())),
            )],
            3 => vec![op("add", &format!("{context}/runAsGroup"), json!(self.id()))],
            4 => vec![rename(&unused)],
            5 => vec![rename(&unused), namesake],
            6 => vec![remove, successor],
            7 if list.len() > 1 => vec![remove],
            8 => {
                vec![op("remove", &context, json!(null)), op("add", &context, self.context(false))]
            }
            9 => vec![op("replace", &element, make(self, name, false))],
            10 => vec![op("add", &context, self.context(false))],
            _ => {
                let other = self.random.usize(..list.len());
                let theirs = list[other]["name"].as_str().unwrap();
                vec![rename(theirs), op("replace", &format!("{path}/{other}/name"), json!(name))]
            }
        }
    }

    fn list(
        &mut self,
        lengths: std::ops::Range<usize>,
        make: fn(&mut Self, &str, bool) -> Value,
    ) -> Value {
        let mut names = NAMES;
        self.random.shuffle(&mut names);
        let is_old = lengths.len() > 1;
        names[..self.random.usize(lengths)].iter().map(|name| make(self, name, is_old)).collect()
    }

    /// Only what `is_old` may have fields that the rules hide.
    fn container(&mut self, name: &str, is_old: bool) -> Value {
        let id = self.id();
        let mut container = json!({
            "id": id,
            "name": name,
            "image": format!("image:{}", self.random.u8(..3)),
            "args": [format!("--id={id}")],
            "securityContext": self.context(is_old),
            "volumeMounts": self.list(1..if is_old { 4 } else { 2 }, Self::mount),
        });
        if self.random.bool() {
            container["imagePullPolicy"] = json!("Always");
        }
        if is_old && self.random.u8(..4) > 0 {
            container["env"] = json!([{"name": "TOKEN", "value": format!("token-{id}")}]);
        }
        container
    }

    fn context(&mut self, is_old: bool) -> Value {
        let mut context = json!({"id": self.id()});
        context[["runAsUser", "fsGroup"][self.random.usize(..2)]] = json!(self.random.u8(..2));
        if is_old && self.random.bool() {
            context["privileged"] = json!(true);
        }
        context
    }

    fn mount(&mut self, name: &str, is_old: bool) -> Value {
        let id = self.id();
        let mut mount = json!({"id": id, "name": name, "mountPath": format!("/mnt/{id}")});
        if is_old && self.random.bool() {
            mount["subPath"] = json!(format!("part-{id}"));
        }
        mount
    }

    fn id(&mut self) -> u64 {
        self.ids += 1;
        self.ids
    }
}

/// Whether a container is shown before and after with the same content, and other ids within it.
fn has_impostor(before: &Value, after: &Value, rules: &Rules) -> bool {
    let [old, new] =
        [before, after].map(|pod| shown(&review_of(pod, rules))["spec"]["containers"].take());
    let is_impostor = |old: &Value, new: &Value| {
        old != new && without_ids(old.clone()) == without_ids(new.clone())
    };
    let (old, new) = (old.as_array().unwrap(), new.as_array().unwrap());
    old.iter().any(|old| new.iter().any(|new| is_impostor(old, new)))
}

fn without_ids(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().filter(|(name, _)| name != "id");
            fields.map(|(name, it)| (name, without_ids(it))).collect()
        }
        Value::Array(list) => list.into_iter().map(without_ids).collect(),
        scalar => scalar,
    }
}
