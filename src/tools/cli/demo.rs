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
        print(
            "Sample webhooks are called directly and through hooktrim, over TLS on this\n\
             machine. The API server's own share of each write is not counted.\n",
        )?;
        if cfg!(debug_assertions) {
            print("\nThis is a debug build, so its times say little. Build with --release.\n")?;
        }
        demo.play(print)?;
        if self.serve {
            print(demo.invitation()?)?;
            demo.serve_until_signal()?;
        } else {
            print(
                "\nTry it by hand with `demo --serve`, or find your slow webhooks with `survey`.\n",
            )?;
        }
        Ok(Exit::Fine)
    }
}
