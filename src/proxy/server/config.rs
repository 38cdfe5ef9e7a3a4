//! What a server is made from.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use crate::proxy::exchange::{Backend, ExchangeConfig};
use crate::proxy::tls::KeyPairFiles;

pub(crate) struct Config {
    pub(crate) listen: SocketAddr,
    pub(crate) admin_listen: SocketAddr,
    pub(crate) identity: KeyPairFiles,
    /// With it, clients must present a certificate from one of these CAs.
    pub(crate) client_ca: Option<PathBuf>,
    /// Missing certificate files make the server unready, and are no error.
    pub(crate) wait_for_certs: bool,
    /// How long to keep serving once told to stop.
    pub(crate) drain_delay: Duration,
    pub(crate) max_connection_age: Duration,
    pub(crate) exchange: ExchangeConfig,
}

impl Config {
    /// The same defaults as the command line has.
    pub(crate) fn new(identity: KeyPairFiles, backend: Backend) -> Self {
        Self {
            listen: (Ipv4Addr::UNSPECIFIED, 7443).into(),
            admin_listen: (Ipv4Addr::UNSPECIFIED, 7080).into(),
            identity,
            client_ca: None,
            wait_for_certs: false,
            drain_delay: Duration::from_secs(5),
            max_connection_age: Duration::from_secs(300),
            exchange: ExchangeConfig::new(backend),
        }
    }
}
