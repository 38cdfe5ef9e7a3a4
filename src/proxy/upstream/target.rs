//! Where the upstream is, and how it is dialled.

use std::net::IpAddr;

use http::{HeaderValue, Uri};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::UpstreamError;
use super::link::Stream;
use crate::proxy::reload::FileError;
use crate::proxy::tls::{self, ClientTls, ClientTlsConfig};
use crate::proxy::wire::Socket;

#[derive(Clone, Debug)]
pub(crate) struct UpstreamConfig {
    pub(crate) url: String,
    pub(crate) tls: ClientTlsConfig,
    /// The name to verify, where it is not the URL's host.
    pub(crate) server_name: Option<String>,
    /// Allows plain HTTP and unverified TLS beyond loopback.
    pub(crate) insecure: bool,
    /// Missing TLS files are awaited, and are no error.
    pub(crate) wait_for_files: bool,
    /// Sends a request again if a pooled connection closes before any byte of a reply.
    pub(crate) retry_stale: bool,
}

impl UpstreamConfig {
    pub(crate) fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            tls: ClientTlsConfig::default(),
            server_name: None,
            insecure: false,
            wait_for_files: false,
            retry_stale: true,
        }
    }
}

/// An upstream that cannot be used as it was described.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    // The URL is not quoted, since it may hold a password.
    #[error("bad upstream URL: {0}")]
    Url(&'static str),
    #[error("{0:?} is neither a DNS name nor an IP address")]
    ServerName(String),
    #[error("plain HTTP to {0} would expose objects: use https, or pass --upstream-insecure")]
    Plain(String),
    #[error("{0} would not be verified: pass --upstream-ca, or --upstream-insecure")]
    Unverified(String),
    #[error("a CA, a server name or a client certificate needs an https URL")]
    TlsUnused,
    #[error(transparent)]
    File(#[from] FileError),
}

pub(super) struct Target {
    pub(super) url: Uri,
    pub(super) host_header: HeaderValue,
    pub(super) loopback: bool,
    pub(super) tls: Option<TargetTls>,
    host: String,
    port: u16,
}

pub(super) struct TargetTls {
    pub(super) files: ClientTls,
    name: ServerName<'static>,
}

impl Target {
    pub(super) fn new(config: &UpstreamConfig) -> Result<Self, SetupError> {
        const FORM: SetupError = SetupError::Url("expected http://HOST:PORT or https://HOST:PORT");
        let url: Uri = config.url.parse().map_err(|_| FORM)?;
        let (https, authority) = match (url.scheme_str(), url.authority()) {
            (Some("https"), Some(authority)) => (true, authority),
            (Some("http"), Some(authority)) => (false, authority),
            _ => return Err(FORM),
        };
        if authority.as_str().contains('@') {
            return Err(SetupError::Url("it must not hold a user name or password"));
        }
        let port = match authority.port_u16() {
            Some(port) if port != 0 => port,
            None if authority.as_str() == authority.host() => {
                if https {
                    443
                } else {
                    80
                }
            }
            _ => return Err(SetupError::Url("the port must be from 1 to 65535")),
        };
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        if host.is_empty() {
            return Err(FORM);
        }
        let loopback = is_loopback(&host);
        let exposed = !loopback && !config.insecure;

        let ClientTlsConfig { ca, identity } = &config.tls;
        let tls = if https {
            if exposed && ca.is_none() {
                return Err(SetupError::Unverified(host));
            }
            let name = config.server_name.as_ref().unwrap_or(&host);
            let name = name.clone().try_into().map_err(|_| SetupError::ServerName(name.clone()))?;
            Some(TargetTls { files: ClientTls::load(&config.tls, config.wait_for_files)?, name })
        } else if ca.is_some() || identity.is_some() || config.server_name.is_some() {
            return Err(SetupError::TlsUnused);
        } else if exposed {
            return Err(SetupError::Plain(host));
        } else {
            None
        };
        let host_header = authority.as_str().parse().map_err(|_| FORM)?;
        Ok(Self { url, host_header, loopback, tls, host, port })
    }

    pub(super) async fn dial(&self) -> Result<Box<dyn Stream>, UpstreamError> {
        let Some(tls) = &self.tls else { return Ok(Box::new(self.connect().await?)) };
        let config = tls.files.current().ok_or(UpstreamError::NoTlsFiles)?;
        let handshake = TlsConnector::from(config).connect(tls.name.clone(), self.connect().await?);
        let mut stream = handshake.await.map_err(UpstreamError::Handshake)?;
        stream.get_mut().1.set_buffer_limit(Some(tls::SEND_BUFFER));
        Ok(Box::new(stream))
    }

    async fn connect(&self) -> Result<Socket, UpstreamError> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await;
        stream.map(Socket::new).map_err(UpstreamError::Connect)
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(url: &str, insecure: bool) -> Result<Target, SetupError> {
        Target::new(&UpstreamConfig { insecure, ..UpstreamConfig::new(url) })
    }

    #[test]
    fn only_loopback_goes_unprotected_without_the_flag() {
        for host in ["127.0.0.1", "127.8.9.1", "LocalHost", "[::1]", "[::ffff:127.0.0.1]"] {
            assert!(target(&format!("http://{host}:1"), false).is_ok(), "{host}");
            assert!(target(&format!("https://{host}"), false).is_ok(), "{host}");
        }
        for host in ["192.0.2.1", "localhost.example", "127.0.0.1.example", "[2001:db8::1]"] {
            let (plain, tls) = (format!("http://{host}"), format!("https://{host}"));
            assert!(matches!(target(&plain, false), Err(SetupError::Plain(_))), "{host}");
            assert!(matches!(target(&tls, false), Err(SetupError::Unverified(_))), "{host}");
            assert_eq!(target(&plain, true).unwrap().port, 80);
            assert_eq!(target(&tls, true).unwrap().port, 443);
        }
    }

    #[test]
    fn bad_urls_are_refused() {
        let ports = ["http://localhost:0", "http://localhost:99999", "http://localhost:x"];
        let forms =
            ["", "localhost:1", "ftp://localhost", "http://", "http://:1", "http://a:b@[::1]"];
        for url in ports.into_iter().chain(forms) {
            assert!(matches!(target(url, true), Err(SetupError::Url(_))), "{url}");
        }
    }
}
