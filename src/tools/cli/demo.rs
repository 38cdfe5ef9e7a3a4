//! `hooktrim demo`

use clap::Args;

use super::Exit;
use super::output::print;
use crate::tools::demo;

#[derive(Args)]
pub(super) struct Demo {
    /// Afterwards, leave the proxy running and print a curl line to try.
    #[arg(long)]
    serve: bool,
}

impl Demo {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        let mut demo = demo::Demo::start()?;
        print(demo::introduction())?;
        if cfg!(debug_assertions) {
            print("\nThis is a debug build, so its times say little. Build with --release.\n")?;
        }
        for pod in demo::PODS {
            print(demo.compare(pod)?)?;
        }
        print(demo.burst()?)?;
        print(demo::CONCLUSION)?;
        if self.serve {
            print(demo.invitation()?)?;
            demo.serve_until_signal()?;
        } else {
            print(
                "\nTry it by hand with `demo --serve`, or measure your own webhook with `bench`.\n",
            )?;
        }
        Ok(Exit::Fine)
    }
}
