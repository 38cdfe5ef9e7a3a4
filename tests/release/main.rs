//! What releases have promised. These tests and the files in `v0.1/`, which that release made,
//! are added to and never edited: a failure here is a break for users.

#![cfg(all(unix, feature = "cli"))]

#[path = "../proxy/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "shared with tests/proxy, which uses all of it")]
mod support;

mod api;
mod flags;
mod metrics;
mod stored;

/// The path of a file that release 0.1 made.
fn released(name: &str) -> String {
    format!("{}/tests/release/v0.1/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The standard output of a command that succeeds. The runtime goes on serving meanwhile.
async fn run(arguments: &[&str]) -> String {
    let mut command = support::hooktrim();
    command.args(arguments);
    let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
