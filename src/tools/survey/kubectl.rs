//! The user's own kubectl, as the only way to the cluster.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::tools::files::{Stream, Value, printable};

pub struct Kubectl {
    /// `--context` and `--kubeconfig`, if the user gave them.
    pub flags: Vec<OsString>,
}

/// kubectl's own last words.
#[derive(Debug, thiserror::Error)]
#[error("kubectl: {0}")]
pub struct Failed(String);

/// A resource that the server has, in its preferred version.
pub struct ApiResource {
    pub group: String,
    pub version: String,
    pub name: String,
    pub namespaced: bool,
}

/// What kubectl wrote, and how it failed if it did.
struct Output {
    stdout: Vec<u8>,
    failure: Option<Failed>,
}

/// Overrides a default in the user's kuberc. `KUBERC=off` would also lift the limits that the file
/// puts on credential plugins. <https://kubernetes.io/docs/reference/kubectl/kuberc>
const PLAIN_OUTPUT: &str = "--output=";

pub fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|Failed(words)| words.contains("(Forbidden)"))
}

impl Kubectl {
    /// The body of a GET.
    pub fn get(&self, path: &str) -> Result<Vec<u8>> {
        let Output { stdout, failure } = self.run(&["get", PLAIN_OUTPUT, "--raw", path])?;
        failure.map_or(Ok(stdout), |failure| Err(failure.into()))
    }

    /// All objects of a collection.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(self.page(path)?.0)
    }

    /// The objects in one answer, and the token for the next page if there is one.
    pub fn page(&self, path: &str) -> Result<(Vec<Value>, Option<String>)> {
        let document = Stream::parse("kubectl's output", &self.get(path)?)?.documents.pop();
        let mut list = document.map(|document| document.value).unwrap_or_default();
        let items = list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
        let items = items.with_context(|| format!("the answer to {path} is not a list"))?;
        // The items of a built-in kind do not repeat their type.
        let kind = list["kind"].text();
        let kind = Value::from(kind.strip_suffix("List").unwrap_or(kind));
        let typed = |item: Value| {
            let head = [("kind", kind.clone()), ("apiVersion", list["apiVersion"].clone())];
            let mut object = Value::object(head);
            if let (Value::Object(object), Value::Object(fields)) = (&mut object, item) {
                object.extend(fields);
            }
            object
        };
        let next = list["metadata"]["continue"].as_str().filter(|token| !token.is_empty());
        Ok((items.into_iter().map(typed).collect(), next.map(String::from)))
    }

    pub fn api_resources(&self) -> Result<Vec<ApiResource>> {
        let Output { stdout, failure } =
            self.run(&["api-resources", PLAIN_OUTPUT, "--no-headers"])?;
        // One aggregated API that is down makes this fail, after it has printed the rest.
        if let Some(failure) = failure.filter(|_| stdout.is_empty()) {
            return Err(failure.into());
        }
        let mut resources = Vec::new();
        for line in String::from_utf8_lossy(&stdout).lines() {
            let words: Vec<_> = line.split_whitespace().collect();
            let [name, .., api_version, namespaced, _kind] = words[..] else { continue };
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            let [group, version, name] = [group, version, name].map(String::from);
            resources.push(ApiResource { group, version, name, namespaced: namespaced == "true" });
        }
        Ok(resources)
    }

    fn run(&self, arguments: &[&str]) -> Result<Output> {
        let mut child = self.spawn(arguments)?;
        let mut stdout = child.stdout.take().expect("it is piped");
        let stderr = child.stderr.take().expect("it is piped");
        let (mut body, words) = (Vec::new(), std::thread::spawn(|| read_or_relay(stderr)));
        stdout.read_to_end(&mut body).context("cannot read from kubectl")?;
        let status = child.wait()?;
        let words = words.join().unwrap_or_default();
        let failure = (!status.success()).then(|| Failed::new(&words, status));
        Ok(Output { stdout: body, failure })
    }

    /// Starts kubectl with its output piped. It keeps standard input, since a login may ask there.
    pub fn spawn(&self, arguments: &[&str]) -> Result<Child> {
        let mut command = Command::new("kubectl");
        command.args(&self.flags).args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!("survey runs kubectl, which is not on PATH"),
            _ => anyhow!("cannot run kubectl: {error}"),
        })
    }
}

impl Failed {
    /// The cause is on the last line. What comes before it is logs and warnings.
    pub fn new(stderr: &[u8], status: impl ToString) -> Self {
        let stderr = String::from_utf8_lossy(stderr);
        let last = stderr.lines().rfind(|line| !line.trim().is_empty());
        Self(last.map_or(status.to_string(), |line| printable(line.trim()).into_owned()))
    }
}

/// Collects what kubectl says. If it then goes quiet and keeps running, it may be asking the user
/// to log in, so those words are passed on.
fn read_or_relay(mut stderr: impl Read + Send + 'static) -> Vec<u8> {
    let (sender, chunks) = mpsc::channel();
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = stderr.read(&mut buffer) {
            sender.send(buffer[..length].to_vec()).ok();
        }
    });
    let (mut words, mut relayed) = (Vec::new(), 0);
    loop {
        match chunks.recv_timeout(Duration::from_secs(1)) {
            Ok(chunk) => words.extend(chunk),
            Err(RecvTimeoutError::Timeout) => {
                io::stderr().write_all(&words[relayed..]).ok();
                relayed = words.len();
            }
            Err(RecvTimeoutError::Disconnected) => return words,
        }
    }
}
