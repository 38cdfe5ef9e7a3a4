//! `bench`, `try` and `demo`, run as a user runs them.
#![cfg(feature = "cli")]

mod bench;
mod burst;
mod demo;
mod proxy;
mod tokens;
mod try_review;
mod warnings;
mod webhook;

use std::process::{Child, Command};

use serde_json::Value;
use tempfile::NamedTempFile;

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/corpus");

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no {words:?} in:\n{}", self.stderr);
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// A process that ends with its test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// The binary, in the corpus's directory.
fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hooktrim"));
    command.current_dir(CORPUS);
    command
}

/// Runs with the words of `line`, and then `paths`, which may hold spaces.
fn hooktrim(line: &str, paths: &[&std::path::Path]) -> Run {
    Run::of(command().args(line.split_whitespace()).args(paths))
}

fn file(content: impl ToString) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content.to_string()).unwrap();
    file
}

fn corpus(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(format!("{CORPUS}/{name}")).unwrap()).unwrap()
}
