//! `hooktrim certs`

use std::path::PathBuf;

use clap::Args;

use super::{Exit, output};
use crate::proxy::tls::{self, Generated};

#[derive(Args)]
pub(super) struct Certs {
    /// The directory for ca.crt, tls.crt and tls.key. Earlier ones there are replaced.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// A DNS name or IP address that the certificate is for. Repeat it for several.
    ///
    /// The API server expects SERVICE.NAMESPACE.svc of a webhook behind a Service.
    #[arg(long = "name", value_name = "DNS_OR_IP")]
    #[arg(default_values = ["localhost", "127.0.0.1", "::1"])]
    names: Vec<String>,
}

impl Certs {
    pub(super) fn run(self) -> anyhow::Result<Exit> {
        tls::generate(&self.names)?.write_to(&self.out)?;
        for name in Generated::FILES {
            output::print(format!("{}\n", self.out.join(name).display()))?;
        }
        Ok(Exit::Fine)
    }
}
