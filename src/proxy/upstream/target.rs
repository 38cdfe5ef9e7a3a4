//! Where the upstream is, and how it is dialled.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::time::Duration;

use http::{HeaderValue, Request, Uri};
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::connection::Connection;
use super::error::{SetupError, UpstreamError};
use super::stream::Stream;
use crate::proxy::tls::{self, ClientTls, ClientTlsConfig};
use crate::proxy::wire::{Payload, Socket};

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
}

impl UpstreamConfig {
    pub(crate) fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            tls: ClientTlsConfig::default(),
            server_name: None,
            insecure: false,
            wait_for_files: false,
        }
    }
}

pub(super) struct Target {
    pub(super) url: Uri,
    pub(super) host_header: HeaderValue,
    pub(super) loopback: bool,
    pub(super) tls: Option<TargetTls>,
    host: String,
    port: u16,
    /// Whether a server that offers HTTP/2 speaks HTTP/1.1 too, once that is known.
    speaks_both: OnceCell<bool>,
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
        let default_port = if https { 443 } else { 80 };
        let port = match authority.port_u16() {
            Some(port) if port != 0 => port,
            None if authority.as_str() == authority.host() => default_port,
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
        Ok(Self { url, host_header, loopback, tls, host, port, speaks_both: OnceCell::new() })
    }

    /// Speaks HTTP/1.1 wherever the server does, as kube-apiserver would, and else HTTP/2.
    pub(super) async fn connect(&self) -> Result<Connection, UpstreamError> {
        let Some(tls) = &self.tls else {
            return Ok(Connection::http1(Stream::new(self.dial().await?)).await?);
        };
        if self.speaks_both.get() != Some(&true) {
            let stream = self.handshake(tls, &[HTTP_1, HTTP_2]).await?;
            if stream.get_ref().1.alpn_protocol() != Some(HTTP_2) {
                return Ok(Connection::http1(Stream::new(stream)).await?);
            }
            let http2 = Connection::http2(Stream::new(stream)).await?;
            if !*self.speaks_both.get_or_init(|| self.answers_http1(tls)).await {
                return Ok(http2);
            }
        }
        Ok(Connection::http1(Stream::new(self.handshake(tls, &[HTTP_1]).await?)).await?)
    }

    /// Connects and leaves.
    pub(super) async fn probe(&self) -> Result<(), UpstreamError> {
        let Some(tls) = &self.tls else { return self.dial().await.map(drop) };
        let both = self.speaks_both.get() == Some(&true);
        let mut stream =
            self.handshake(tls, if both { &[HTTP_1] } else { &[HTTP_1, HTTP_2] }).await?;
        let _ = stream.shutdown().await;
        // In TLS 1.3 a server refuses a client's certificate only after the handshake.
        match timeout(Duration::from_millis(50), stream.read_u8()).await {
            Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => {
                Err(UpstreamError::Handshake(error))
            }
            _ => Ok(()),
        }
    }

    /// The chain that the server presents on `stream`, unverified.
    pub(super) async fn certificate_chain(
        &self,
        stream: TcpStream,
    ) -> Result<Vec<CertificateDer<'static>>, UpstreamError> {
        let tls = self.tls.as_ref().ok_or(UpstreamError::NoTlsFiles)?;
        let connector =
            TlsConnector::from(tls.files.for_inspection().ok_or(UpstreamError::NoTlsFiles)?);
        let connector = connector.with_alpn(vec![HTTP_1.to_vec(), HTTP_2.to_vec()]);
        let handshake = connector.connect(tls.name.clone(), Socket::new(stream));
        let mut stream = handshake.await.map_err(UpstreamError::Handshake)?;
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
        // Closing with session tickets unread would be a reset, which servers log.
        let _ = stream.shutdown().await;
        let _ = timeout(Duration::from_secs(1), copy(&mut stream, &mut sink())).await;
        Ok(chain)
    }

    pub(super) async fn connect_tcp(&self) -> Result<TcpStream, UpstreamError> {
        TcpStream::connect((self.host.as_str(), self.port)).await.map_err(UpstreamError::Connect)
    }

    /// ALPN alone cannot tell: Go's servers name no protocol both when they fall back to HTTP/1.1
    /// and when they refuse it. `OPTIONS *` asks the server itself, and reaches no handler there.
    async fn answers_http1(&self, tls: &TargetTls) -> bool {
        let Ok(stream) = self.handshake(tls, &[HTTP_1]).await else { return false };
        if stream.get_ref().1.alpn_protocol() == Some(HTTP_1) {
            return true;
        }
        let Ok(mut connection) = Connection::http1(Stream::new(stream)).await else { return false };
        let (head, ()) = Request::options("*").body(()).unwrap_or_default().into_parts();
        let reply = connection.send(&head, &self.host_header, Payload::default()).await;
        reply.is_ok_and(|reply| reply.status().is_success())
    }

    async fn handshake(
        &self,
        tls: &TargetTls,
        protocols: &[&[u8]],
    ) -> Result<TlsStream<Socket>, UpstreamError> {
        let connector = TlsConnector::from(tls.files.current().ok_or(UpstreamError::NoTlsFiles)?);
        let protocols = protocols.iter().map(|name| name.to_vec()).collect();
        let handshake =
            connector.with_alpn(protocols).connect(tls.name.clone(), self.dial().await?);
        let mut stream = handshake.await.map_err(UpstreamError::Handshake)?;
        stream.get_mut().1.set_buffer_limit(Some(tls::SEND_BUFFER));
        Ok(stream)
    }

    async fn dial(&self) -> Result<Socket, UpstreamError> {
        self.connect_tcp().await.map(Socket::new)
    }
}

const HTTP_1: &[u8] = b"http/1.1";
const HTTP_2: &[u8] = b"h2";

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
