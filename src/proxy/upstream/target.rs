//! Where the upstream is, and how it is dialled.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::uri::{self, Authority, Scheme};
use http::{HeaderValue, Method, Request, Uri};
use http_body::Body;
use rustls::ClientConfig;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::error::{SetupError, UpstreamError};
use super::stream::Stream;
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::Metrics;
use crate::proxy::tls::{self, ClientTls, ClientTlsConfig};
use crate::proxy::wire::{MAX_TIMEOUT, Payload, Socket};

#[derive(Clone, Debug)]
pub(crate) struct UpstreamConfig {
    pub(crate) url: String,
    pub(crate) tls: ClientTlsConfig,
    /// The name to verify, where it is not the URL's host.
    pub(crate) server_name: Option<String>,
    /// Allows plain HTTP and unverified TLS beyond loopback.
    pub(crate) insecure: bool,
    /// It is the webhook of this sidecar, at whatever address, and is treated as one on loopback.
    pub(crate) same_pod: bool,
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
            same_pod: false,
            wait_for_files: false,
        }
    }
}

/// The server name that a client asked a sidecar for. In a request's extensions, it has the
/// webhook asked for that name too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AskedName(pub(crate) Arc<ServerName<'static>>);

impl AskedName {
    pub(crate) fn parse(server_name: Option<&str>) -> Option<Self> {
        let name = ServerName::try_from(server_name?.to_ascii_lowercase()).ok()?;
        Some(Self(Arc::new(name)))
    }
}

/// What the upstream showed in one handshake.
#[derive(Clone, Default)]
pub(crate) struct Presented {
    /// The leaf first. Without TLS it is empty.
    pub(crate) chain: Vec<CertificateDer<'static>>,
    /// It asked for a client certificate, and we have none.
    pub(crate) misses_client_certificate: bool,
}

pub(super) struct Target {
    pub(super) url: Uri,
    authority: Authority,
    host_header: HeaderValue,
    /// On loopback, or in the same pod.
    is_local: bool,
    tls: Option<TargetTls>,
    host: String,
    port: u16,
    pub(super) slow_handshake: Mutex<Option<Instant>>,
}

struct TargetTls {
    files: ClientTls,
    name: ServerName<'static>,
    /// The name was configured, so that no client's takes its place.
    is_name_fixed: bool,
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
        // An IPv6 address may be followed by its zone.
        let address = host.split('%').next().unwrap_or_default();
        if authority.as_str().starts_with('[') && address.parse::<IpAddr>().is_err() {
            return Err(SetupError::Url("brackets must hold an IP address"));
        }
        let is_local = config.same_pod || is_loopback(&host);
        let exposed = !is_local && !config.insecure;

        let ClientTlsConfig { ca, identity } = &config.tls;
        let tls = if https {
            if exposed && ca.is_none() {
                return Err(SetupError::Unverified(host));
            }
            let name = config.server_name.as_ref().unwrap_or(&host);
            let name = name.clone().try_into().map_err(|_| SetupError::ServerName(name.clone()))?;
            let files = ClientTls::load(&config.tls, config.wait_for_files)?;
            Some(TargetTls { files, name, is_name_fixed: config.server_name.is_some() })
        } else if ca.is_some() || identity.is_some() || config.server_name.is_some() {
            return Err(SetupError::TlsUnused);
        } else if exposed {
            return Err(SetupError::Plain(host));
        } else {
            None
        };
        // A manifest says `[$(POD_IP)]` for both families, but IPv4 has no brackets in a Host.
        let authority = match host.parse() {
            Ok(IpAddr::V4(address)) if authority.as_str().starts_with('[') => {
                SocketAddr::from((address, port)).to_string().parse().map_err(|_| FORM)?
            }
            _ => authority.clone(),
        };
        let host_header = authority.as_str().parse().map_err(|_| FORM)?;
        Ok(Self {
            url,
            authority,
            host_header,
            is_local,
            tls,
            host,
            port,
            slow_handshake: Mutex::default(),
        })
    }

    /// A request with `head`'s method, path, query and headers, framed for `body`.
    pub(super) fn request(&self, head: &Parts, body: Payload) -> Request<Payload> {
        let mut headers = head.headers.clone();
        match body.size_hint().exact() {
            Some(0) if !matches!(head.method, Method::POST | Method::PUT | Method::PATCH) => {
                headers.remove(CONTENT_LENGTH);
            }
            Some(length) => {
                headers.insert(CONTENT_LENGTH, length.into());
            }
            None => {
                headers.remove(CONTENT_LENGTH);
                // hyper would leave out the body of a GET.
                headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
        }
        // A sidecar stands in for its webhook under one name. A remote host has its own.
        if !self.is_local || !headers.contains_key(HOST) {
            headers.insert(HOST, self.host_header.clone());
        }

        // hyper-util pools by scheme and authority, and sends neither.
        let mut uri = uri::Parts::default();
        uri.scheme = Some(Scheme::HTTP);
        uri.authority = Some(self.authority.clone());
        uri.path_and_query = head.uri.path_and_query().cloned();

        let mut request = Request::new(body);
        *request.method_mut() = head.method.clone();
        // Only a CONNECT has no path.
        *request.uri_mut() = Uri::from_parts(uri).unwrap_or_else(|_| head.uri.clone());
        *request.headers_mut() = headers;
        request
    }

    pub(super) async fn connect(&self, name: Option<&AskedName>) -> Result<Stream, UpstreamError> {
        let Some(tls) = &self.tls else {
            return Ok(Stream::new(Socket::new(self.connect_tcp().await?)));
        };
        let config = tls.files.current().ok_or(UpstreamError::NoTlsFiles)?;
        // The pool finishes a handshake whose call has gone, so the call's deadline is no bound.
        let handshake = timeout(MAX_TIMEOUT, self.handshake(tls, config, name));
        let mut stream = handshake.await.map_err(|_| UpstreamError::timed_out())??;
        stream.get_mut().1.set_buffer_limit(Some(tls::SEND_BUFFER));
        Ok(Stream::new(stream))
    }

    /// Connects as a call would, and leaves.
    pub(super) async fn look(&self, name: Option<&AskedName>) -> Result<Presented, UpstreamError> {
        let Some(tls) = &self.tls else {
            self.connect_tcp().await?;
            return Ok(Presented::default());
        };
        let (config, client) = tls.files.for_a_look().ok_or(UpstreamError::NoTlsFiles)?;
        let refused = |error| {
            if !client.was_missed() {
                return UpstreamError::Handshake(error);
            }
            let cause = io::Error::new(ErrorKind::InvalidData, "it requires a client certificate");
            UpstreamError::Handshake(cause.into())
        };
        let mut stream = match self.handshake(tls, config, name).await {
            Err(UpstreamError::Handshake(error)) => return Err(refused(error)),
            stream => stream?,
        };
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();

        // Closing with session tickets unread would be a reset, which servers log.
        let farewell = tokio::spawn(timeout(Duration::from_millis(500), async move {
            let _ = stream.shutdown().await;
            copy(&mut stream, &mut sink()).await
        }));
        // In TLS 1.3 a server refuses a client's certificate only after the handshake.
        if client.was_asked_for()
            && let Ok(Ok(Err(error))) = farewell.await
            && error.kind() == ErrorKind::InvalidData
        {
            return Err(refused(error.into()));
        }
        Ok(Presented { chain, misses_client_certificate: client.was_missed() })
    }

    pub(super) async fn connect_tcp(&self) -> Result<TcpStream, UpstreamError> {
        match timeout(MAX_TIMEOUT, TcpStream::connect((self.host.as_str(), self.port))).await {
            Ok(connected) => connected.map_err(|error| UpstreamError::Connect(error.into())),
            Err(_) => Err(UpstreamError::timed_out()),
        }
    }

    /// Looks at the TLS files again, blocking, and says whether they changed.
    pub(super) fn refresh(&self, metrics: &Metrics) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.files.refresh(metrics))
    }

    async fn handshake(
        &self,
        tls: &TargetTls,
        config: Arc<ClientConfig>,
        asked: Option<&AskedName>,
    ) -> Result<TlsStream<Socket>, UpstreamError> {
        /// Half a period of a CPU quota. A handshake needs a few milliseconds.
        const SLOW: Duration = Duration::from_millis(50);

        let name = match asked {
            Some(AskedName(name)) if !tls.is_name_fixed => name,
            _ => &tls.name,
        };
        let start = Instant::now();
        let socket = Socket::new(self.connect_tcp().await?);
        // The network is not the upstream's doing, and TLS 1.2 takes two round trips.
        let patience = SLOW + 2 * start.elapsed();
        let mut handshake = TlsConnector::from(config).connect(name.clone(), socket);
        let prompt = timeout(patience, &mut handshake).await;
        *self.slow_handshake.locked() = prompt.is_err().then(Instant::now);
        let stream = match prompt {
            Ok(stream) => stream,
            Err(_) => handshake.await,
        };
        stream.map_err(|error| UpstreamError::Handshake(error.into()))
    }
}

pub(crate) fn is_loopback(host: &str) -> bool {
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
    fn brackets_may_hold_an_address_of_either_family() {
        for (url, host, header) in [
            ("https://[192.0.2.1]:9443", "192.0.2.1", "192.0.2.1:9443"),
            ("https://[2001:db8::1]:9443", "2001:db8::1", "[2001:db8::1]:9443"),
        ] {
            let config = UpstreamConfig { same_pod: true, ..UpstreamConfig::new(url) };
            let target = Target::new(&config).unwrap();
            assert_eq!((target.host.as_str(), target.port), (host, 9443));
            assert_eq!(target.host_header, header);
        }
    }

    #[tokio::test]
    async fn a_slow_handshake_is_noted_while_it_lasts() {
        let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let target = target(&format!("https://{}", silent.local_addr().unwrap()), false).unwrap();
        assert!(target.slow_handshake.locked().is_none());
        let noted = async {
            while target.slow_handshake.locked().is_none() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            _ = target.connect(None) => panic!("it was not noted before the handshake's timeout"),
            () = noted => {}
        }
    }

    #[test]
    fn bad_urls_are_refused() {
        let ports = ["http://localhost:0", "http://localhost:99999", "http://localhost:x"];
        let forms =
            ["", "localhost:1", "ftp://localhost", "http://", "http://:1", "http://a:b@[::1]"];
        let unexpanded = "https://[$(POD_IP)]:9443";
        for url in ports.into_iter().chain(forms).chain([unexpanded]) {
            assert!(matches!(target(url, true), Err(SetupError::Url(_))), "{url}");
        }
    }
}
