//! What releases have promised. Each release made the files in its own directory. A failure here
//! is a break for users, so a test goes only together with an upgrade step in CHANGELOG.md.

#![cfg(all(unix, feature = "cli"))]

#[path = "../proxy/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "shared with tests/proxy, which uses all of it")]
mod support;

mod api;
mod flags;
mod metrics;
mod stored;

const RELEASES: [&str; 2] = ["v0.1", "v0.2"];

/// The path of a file that a release made, such as `v0.1/rules.yaml`.
fn released(name: &str) -> String {
    format!("{}/tests/release/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The standard output of a command that succeeds. The runtime goes on serving meanwhile.
async fn run(arguments: &[&str]) -> String {
    let mut command = support::hooktrim();
    command.args(arguments);
    let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
