//! TLS identities, trust roots and their reloading, for both sides of the proxy.

#[cfg(feature = "cli")]
mod client;
#[cfg(feature = "cli")]
mod directory;
#[cfg(feature = "testing")]
mod generate;
mod pem;
mod provider;
mod server;
mod validity;
mod verify;

#[cfg(feature = "cli")]
pub(crate) use self::client::{ClientTls, ClientTlsConfig};
#[cfg(feature = "cli")]
pub(crate) use self::generate::Generated;
#[cfg(feature = "testing")]
pub(crate) use self::generate::generate;
pub(crate) use self::pem::KeyPairFiles;
#[cfg(feature = "testing")]
pub(crate) use self::server::IdentitySource;
pub(crate) use self::server::{ServerTls, ServerTlsConfig};
#[cfg(feature = "cli")]
pub(crate) use self::{directory::find_pair, validity::Validity};

/// The most encrypted bytes that wait for one socket, and so the size of a large write.
pub(crate) const SEND_BUFFER: usize = 64 << 10;
