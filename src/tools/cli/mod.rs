//! The command line: each subcommand turns its flags into plain config values.

mod bench;
mod certs;
mod completions;
mod demo;
mod diff;
mod files;
mod inspect;
mod logs;
mod output;
mod recordings;
#[cfg(test)]
mod reference;
mod rules;
mod samples;
mod serve;
mod sidecar_flags;
mod survey;
mod target;
mod trim;
mod try_review;
mod wrap;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub use self::serve::spawn_server;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(Exit::Fine) => ExitCode::SUCCESS,
        Ok(Exit::Finding) => ExitCode::from(1),
        Err(error) => {
            eprintln!("hooktrim: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// How a command that ran to its end came out. Bad usage or input is an `Err`.
enum Exit {
    Fine,
    Finding,
}

/// An admission webhook proxy that hides managedFields and answers with minimal JSON Patches.
#[derive(Parser)]
#[command(name = "hooktrim", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what hooktrim does for a large pod, an overload and a burst. Needs no cluster and no files.
    Demo(demo::Demo),
    /// Rank a cluster's webhooks by the time that they take, and say what would help.
    ///
    /// Reads the cluster through your kubectl, and writes nothing to it. Exits with 1 if the result
    /// is incomplete, as when the API server's metrics cannot be read.
    Survey(Box<survey::Survey>),
    /// Run the proxy in front of a webhook or a function.
    Serve(Box<serve::Serve>),
    /// Make a throwaway CA and a certificate from it, for development.
    Certs(certs::Certs),
    /// Print objects, Lists, streams or AdmissionReviews without their hidden fields.
    ///
    /// The output has the format of the input, JSON or YAML, and keeps its layout and comments.
    /// For example: `kubectl get deploy -o yaml --show-managed-fields | hooktrim trim`.
    Trim(trim::Trim),
    /// Print the smallest JSON Patch between the trimmed views of two objects.
    ///
    /// The patch goes around the hidden fields, so `kubectl patch --type json` can apply it to
    /// the live object.
    Diff(diff::Diff),
    /// Show where an object's bytes go, and warn as it nears a size limit.
    ///
    /// Exits with 1 if an object takes 80% or more of a limit.
    Inspect(inspect::Inspect),
    /// Send one object or review to a webhook as a dry run, and show its answer.
    ///
    /// Shows the verdict, the warnings, the change as a diff, and the patch as received and as
    /// hooktrim would send it. Exits with 1 if the call fails, the object is denied, or the rules
    /// change the answer.
    Try(Box<try_review::Try>),
    /// Measure a webhook's latency with dry runs, or compare two.
    ///
    /// Exits with 1 if a request fails, a threshold is exceeded, or the two give different results.
    Bench(Box<bench::Bench>),
    /// Add hooktrim as a sidecar to a webhook's manifests.
    ///
    /// Follows each webhook configuration to its Service and workload, and prints the manifests with
    /// the sidecar added. Where that cannot be done safely, says why and prints nothing.
    Wrap(Box<wrap::Wrap>),
    /// Take the sidecar out of manifests that `wrap` changed.
    Unwrap(wrap::Unwrap),
    /// Print the reviews that `serve --record` has kept, as one file for `bench`.
    ///
    /// The image has no shell and no tar, so this is how they leave a pod:
    /// `kubectl exec POD -c hooktrim -- /hooktrim recordings /recordings > reviews.json`.
    Recordings(recordings::Recordings),
    /// Print a shell's completion script.
    ///
    /// For example, put `source <(hooktrim completions bash)` in ~/.bashrc.
    Completions(completions::Completions),
}

impl Command {
    fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Demo(demo) => demo.run(),
            Self::Survey(survey) => survey.run(),
            Self::Serve(serve) => serve.run(),
            Self::Certs(certs) => certs.run(),
            Self::Trim(trim) => trim.run(),
            Self::Diff(diff) => diff.run(),
            Self::Inspect(inspect) => inspect.run(),
            Self::Try(command) => command.run(),
            Self::Bench(bench) => bench.run(),
            Self::Wrap(wrap) => wrap.run(),
            Self::Unwrap(unwrap) => unwrap.run(),
            Self::Recordings(recordings) => recordings.run(),
            Self::Completions(completions) => completions.run(),
        }
    }
}
