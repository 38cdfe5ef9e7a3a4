//! A webhook's manifests to vary, and the commands to run on them.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

pub const IMAGE: &str = "registry.example.com/hooktrim:0.3.0";
pub const NEW_PORT: &[&str] = &["--allow-new-port"];
pub const WEBHOOK: &str = include_str!("webhook.yaml");

/// Pointers into [`Manifests`].
pub const SERVICE_PORT: &str = "/0/spec/ports/0";
pub const TEMPLATE: &str = "/1/spec/template";
pub const POD: &str = "/1/spec/template/spec";
pub const CONTAINER: &str = "/1/spec/template/spec/containers/0";
pub const HOOK: &str = "/2/webhooks/0";

/// An array of objects: the Service, the Deployment, the configuration, and any that a test adds.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifests(pub Value);

impl Manifests {
    /// The Service finds the webhook's port by its name.
    pub fn by_name() -> Self {
        Self::parse(WEBHOOK)
    }

    /// The same, but no flag moves the webhook, so that the sidecar can take only the name.
    pub fn fixed_port() -> Self {
        Self::by_name().with(CONTAINER, json!({"args": ["--cert-dir=/certs"]}))
    }

    pub fn by_number() -> Self {
        Self::by_name().with(SERVICE_PORT, json!({"targetPort": 9443}))
    }

    pub fn parse(yaml: &str) -> Self {
        Self(Value::Array(serde_saphyr::from_multiple(yaml).unwrap()))
    }

    /// Applies a merge patch to the value at `pointer`.
    pub fn with(mut self, pointer: &str, patch: Value) -> Self {
        json_patch::merge(self.0.pointer_mut(pointer).unwrap(), &patch);
        self
    }

    /// Appends to the array at `pointer`.
    pub fn plus(mut self, pointer: &str, item: Value) -> Self {
        self.0.pointer_mut(pointer).unwrap().as_array_mut().unwrap().push(item);
        self
    }

    pub fn at(&self, pointer: &str) -> &Value {
        self.0.pointer(pointer).unwrap()
    }

    pub fn yaml(&self) -> String {
        serde_saphyr::to_string_multiple(self.0.as_array().unwrap()).unwrap()
    }

    /// Wraps, and checks what holds for every input: a second wrap changes nothing, unwrap undoes
    /// the first, and only workloads, Services and policies change.
    #[track_caller]
    pub fn wrap(&self, flags: &[&str]) -> Wrapped {
        let (text, notes) = wrap(&self.yaml(), flags).success();
        assert_eq!(wrap(&text, flags).success().0, text, "a second wrap changed something");
        assert_eq!(&Self::parse(&unwrap(&text).success().0), self, "unwrap left something");
        let objects = Self::parse(&text);
        for (before, after) in self.0.as_array().unwrap().iter().zip(objects.0.as_array().unwrap())
        {
            let may_change = ["Deployment", "StatefulSet", "DaemonSet", "Service", "NetworkPolicy"];
            assert!(before == after || may_change.iter().any(|kind| before["kind"] == *kind));
        }
        Wrapped { objects, notes }
    }

    #[track_caller]
    pub fn refused(&self, flags: &[&str], words: &str) {
        wrap(&self.yaml(), flags).refusal(words);
    }
}

pub struct Wrapped {
    pub objects: Manifests,
    notes: String,
}

impl Wrapped {
    pub fn pod(&self) -> &Value {
        self.objects.at(POD)
    }

    pub fn webhook(&self) -> &Value {
        self.objects.at(CONTAINER)
    }

    pub fn sidecar(&self) -> &Value {
        let last = self.pod()["containers"].as_array().unwrap().last().unwrap();
        assert_eq!(last["name"], "hooktrim");
        last
    }

    /// The value of one of the sidecar's flags.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let mut args = self.sidecar()["args"].as_array().unwrap().iter();
        args.find_map(|arg| arg.as_str()?.strip_prefix(name)?.strip_prefix('='))
    }

    /// The Secrets that the sidecar mounts.
    pub fn secrets(&self) -> Vec<&str> {
        self.secret_volumes().map(|secret| secret["secretName"].as_str().unwrap()).collect()
    }

    /// The keys that it mounts of them.
    pub fn keys(&self) -> Vec<&str> {
        let items = self.secret_volumes().flat_map(|secret| secret["items"].as_array().unwrap());
        items.map(|item| item["key"].as_str().unwrap()).collect()
    }

    fn secret_volumes(&self) -> impl Iterator<Item = &Value> {
        let volumes = self.pod()["volumes"].as_array().unwrap().iter();
        let ours = volumes.filter(|it| it["name"].as_str().unwrap().starts_with("hooktrim-tls"));
        ours.map(|volume| &volume["secret"])
    }

    pub fn warns(&self, words: &str) -> bool {
        self.notes.lines().any(|line| line.contains("warning: ") && line.contains(words))
    }
}

pub struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Run {
    /// Standard output and standard error.
    #[track_caller]
    pub fn success(self) -> (String, String) {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        (self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn refusal(self, words: &str) -> String {
        assert_eq!((self.code, self.stdout.as_str()), (Some(2), ""), "{}", self.stderr);
        assert!(self.stderr.contains(words), "expected `{words}` in: {}", self.stderr);
        self.stderr
    }
}

pub fn wrap(input: &str, flags: &[&str]) -> Run {
    run(&[&["wrap", "--image", IMAGE], flags].concat(), input)
}

pub fn unwrap(input: &str) -> Run {
    run(&["unwrap"], input)
}

pub fn run(args: &[&str], input: &str) -> Run {
    let mut child = Command::new(env!("CARGO_BIN_EXE_hooktrim"))
        .args(args)
        // Meant for a `serve` on this machine, so it must not reach the sidecar.
        .env("HOOKTRIM_DRAIN_DELAY", "99s")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A command that refuses its flags reads nothing.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
