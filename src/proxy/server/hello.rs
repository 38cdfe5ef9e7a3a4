//! Reads a client's TLS hello so that the connection can still be relayed.

use std::io;

use rustls::server::{Accepted, Acceptor};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::proxy::upstream::AskedName;

pub(super) struct Hello {
    /// All that was read from the client.
    pub(super) bytes: Vec<u8>,
    /// An error if rustls cannot use them. The webhook's TLS may.
    pub(super) parsed: Result<Accepted, rustls::Error>,
}

impl Hello {
    pub(super) async fn read(client: &mut TcpStream) -> io::Result<Self> {
        let mut acceptor = Acceptor::default();
        let mut bytes = Vec::with_capacity(2048);
        loop {
            let start = bytes.len();
            if client.read_buf(&mut bytes).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let mut fresh = &bytes[start..];
            // This fails once the hello is larger than rustls allows.
            while !fresh.is_empty() {
                acceptor.read_tls(&mut fresh)?;
            }
            match acceptor.accept() {
                Ok(None) => {}
                Ok(Some(accepted)) => return Ok(Self { bytes, parsed: Ok(accepted) }),
                Err((error, _)) => return Ok(Self { bytes, parsed: Err(error) }),
            }
        }
    }

    pub(super) fn name(&self) -> Option<AskedName> {
        AskedName::parse(self.parsed.as_ref().ok()?.client_hello().server_name())
    }
}
