//! A real server for a webhook's own tests.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use http::header::{CONTENT_TYPE, HOST};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::admit::{self, Admission, DEFAULT_TIMEOUT};
use crate::proxy::tls::{IdentitySource, generate};
use crate::{BoxError, Error, Rules, Webhook};

/// A [`Webhook`] on free loopback ports, with a throwaway certificate that is in no file.
/// It stops when it is dropped. Needs the feature `testing`, and a tokio runtime.
///
/// ```
/// use hooktrim::{Request, TestServer};
/// use serde_json::json;
///
/// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
/// let refuse = |request: Request| async { Ok(request.deny("frozen")) };
/// let server = TestServer::start(|webhook| webhook.validate("/freeze", refuse))?;
/// let admission = server.admit("/freeze", json!({"operation": "DELETE"})).await?;
/// assert_eq!(admission.message.unwrap(), "frozen");
///
/// // For another client, or for the configuration of a real API server.
/// let (url, ca_bundle) = (format!("https://{}/freeze", server.address()), server.ca_pem());
/// let probe = format!("http://{}/readyz", server.admin_address());
/// # Ok(()) }
/// ```
#[must_use]
pub struct TestServer {
    address: SocketAddr,
    admin_address: SocketAddr,
    ca: String,
    connector: TlsConnector,
    _serving: AbortOnDropHandle<Result<(), Error>>,
}

impl TestServer {
    /// Serves what `routes` makes of an empty webhook. The certificate is for `localhost` and 127.0.0.1.
    pub fn start(routes: impl FnOnce(Webhook) -> Webhook) -> Result<Self, BoxError> {
        let generated = generate(&["localhost", "127.0.0.1"])?;
        let free = (Ipv4Addr::LOCALHOST, 0).into();
        let mut webhook = routes(Webhook::new("", "").listen(free).admin_listen(free));
        webhook.config.tls.identity = IdentitySource::Memory(generated.identity()?);
        let server = webhook.bind()?;
        Ok(Self {
            address: server.address(),
            admin_address: server.admin_address(),
            connector: Arc::new(generated.client_config()?).into(),
            ca: generated.ca,
            _serving: AbortOnDropHandle::new(tokio::spawn(
                server.serve_until(std::future::pending()),
            )),
        })
    }

    /// Posts a review to `path` over TLS, and applies the answer as the API server would.
    ///
    /// `request` is as for [`admit`](crate::admit). A status other than 200 is an error, which
    /// quotes the reply.
    pub async fn admit(&self, path: &str, request: impl Serialize) -> Result<Admission, BoxError> {
        let review = admit::review(request, &Rules::default())?;
        let request = http::Request::post(format!("{path}?timeout={}s", DEFAULT_TIMEOUT.as_secs()))
            .header(HOST, self.address.to_string())
            .header(CONTENT_TYPE, "application/json")
            .body(Full::new(review.original().clone()))?;

        let stream = TcpStream::connect(self.address).await?;
        let stream = self.connector.connect("localhost".try_into()?, stream).await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let (head, body) = sender.send_request(request).await?.into_parts();
        let reply = body.collect().await?.to_bytes();
        if head.status != http::StatusCode::OK {
            let text = String::from_utf8_lossy(&reply);
            return Err(format!("{}: {}", head.status, text.trim_end()).into());
        }
        Admission::read(&review, &reply)
    }

    /// Where reviews are served.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where the metrics and probes are served, over plain HTTP.
    pub fn admin_address(&self) -> SocketAddr {
        self.admin_address
    }

    /// The CA that signed the server's certificate.
    pub fn ca_pem(&self) -> &str {
        &self.ca
    }
}
