//! TLS identities, trust roots and their reloading, for both sides of the proxy.

mod client;
mod directory;
#[cfg(feature = "testing")]
mod generate;
mod pem;
mod provider;
mod server;
mod validity;
mod verify;

pub(crate) use self::client::{ClientTls, ClientTlsConfig};
#[cfg(feature = "testing")]
pub(crate) use self::generate::{Generated, generate};
pub(crate) use self::pem::{Identity, KeyPairFiles};
pub(crate) use self::server::{IdentitySource, ServerTls, ServerTlsConfig, TlsDirConfig};
pub(crate) use self::{directory::find_pair, validity::Validity};

/// The most encrypted bytes that wait for one socket, and so the size of a large write.
pub(crate) const SEND_BUFFER: usize = 64 << 10;
