//! `hooktrim serve` in front of a mock webhook.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{ChildStderr, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::webhook::Webhook;
use crate::{Running, command, hooktrim};

pub struct Proxy {
    pub url: String,
    /// What it logged before it listened.
    pub start_log: String,
    admin: String,
    log: Lines<BufReader<ChildStderr>>,
    process: Running,
    _certs: TempDir,
}

impl Proxy {
    /// Starts with the words of `flags`, and then `paths`.
    pub fn start(webhook: &Webhook, flags: &str, paths: &[&Path]) -> Self {
        let certs = tempfile::tempdir().unwrap();
        hooktrim("certs --out", &[certs.path()]).exits(0);
        let line = format!(
            "serve --tls-cert tls.crt --tls-key tls.key --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 \
             --log-format json --upstream {} {flags}",
            webhook.url.strip_suffix("/mutate").unwrap()
        );
        let mut serve = command();
        serve.current_dir(&certs).args(line.split_whitespace()).args(paths).stderr(Stdio::piped());
        let mut process = Running(serve.spawn().unwrap());
        let mut log = BufReader::new(process.0.stderr.take().unwrap()).lines();
        let mut start_log = String::new();
        let listening: Value = loop {
            let line = log.next().unwrap_or_else(|| panic!("it ended:\n{start_log}")).unwrap();
            if line.contains("listening") {
                break serde_json::from_str(&line).unwrap();
            }
            start_log += &line;
        };
        let url = format!("https://{}/mutate", listening["address"].as_str().unwrap());
        let admin = listening["admin"].as_str().unwrap().into();
        Self { url, start_log, admin, log, process, _certs: certs }
    }

    pub fn metrics(&self) -> String {
        metrics(&self.admin)
    }

    /// Waits for the next line of the log that has these words.
    pub fn logs(&mut self, words: &str) -> Value {
        let (found, watchdog) = std::sync::mpsc::channel::<()>();
        let Self { log, process, .. } = self;
        std::thread::scope(|scope| {
            scope.spawn(move || {
                if watchdog.recv_timeout(std::time::Duration::from_secs(60)).is_err() {
                    process.0.kill().ok();
                }
            });
            let line = log.map(Result::unwrap).find(|line| line.contains(words));
            found.send(()).ok();
            serde_json::from_str(&line.unwrap_or_else(|| panic!("{words:?} was never logged")))
                .unwrap()
        })
    }
}

/// The page that an admin port serves.
pub fn metrics(admin: &str) -> String {
    let mut admin = TcpStream::connect(admin).unwrap();
    admin.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut metrics = String::new();
    admin.read_to_string(&mut metrics).unwrap();
    metrics
}
