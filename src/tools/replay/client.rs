//! Calls a webhook as kube-apiserver does.

use std::error::Error;
use std::io::Read;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use crate::engine::compare::NoAnswer;
use crate::engine::review::ResendReason;
use crate::engine::rules::mask_path;
use crate::proxy::upstream::{Retry, SetupError, Upstream, UpstreamConfig, UpstreamError};

/// A webhook's URL, with a pool of HTTP/1.1 connections to it.
pub struct Target {
    url: String,
    upstream: Upstream,
    head: Parts,
    timeout: Duration,
}

/// A reply with a status of success, read to its end.
pub struct Reply {
    pub latency: Duration,
    body: Bytes,
    gzipped: bool,
}

/// Why a call would not have got an object past admission. None of these holds any of a body.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect: {0}")]
    Connect(String),
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("no answer within the timeout")]
    Timeout,
    #[error("HTTP {0}")]
    Status(u16),
    #[error("the reply is over {} MiB", MAX_REPLY >> 20)]
    TooLarge,
    #[error(transparent)]
    NoAnswer(#[from] NoAnswer),
}

impl Target {
    pub fn new(config: UpstreamConfig, timeout: Duration) -> Result<Self, SetupError> {
        let upstream = Upstream::new(&config)?;
        let path = upstream.url().path();
        let timeout_parameter = format!("timeout={}s", timeout.as_secs_f64().ceil());
        let uri = match upstream.url().query() {
            None | Some("") => format!("{path}?{timeout_parameter}"),
            Some(query) if query.split('&').any(|pair| pair.starts_with("timeout=")) => {
                format!("{path}?{query}")
            }
            Some(query) => format!("{path}?{query}&{timeout_parameter}"),
        };
        let request = http::Request::post(uri)
            .header(USER_AGENT, concat!("hooktrim/", env!("CARGO_PKG_VERSION")))
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, */*")
            .header(ACCEPT_ENCODING, "gzip");
        let (head, ()) =
            request.body(()).map_err(|_| SetupError::Url("it is too long"))?.into_parts();
        // Reports get passed around, and a path or a query can hold a token.
        let url = config.url.split(['?', '#']).next().unwrap_or_default();
        let url =
            url.strip_suffix(path).map_or(url.into(), |it| format!("{it}{}", mask_path(path)));
        Ok(Self { url, upstream, head, timeout })
    }

    /// The URL to show: without its query, and with any token in its path masked.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    /// Has `connections` open, so that no request waits for a handshake.
    pub async fn connect(&self, connections: usize) -> Result<(), Failure> {
        let opened =
            tokio::time::timeout(self.timeout, self.upstream.open_connections(connections)).await;
        Ok(opened.map_err(|_| Failure::Connect("timed out".into()))??)
    }

    /// Sends a review. Its latency and its timeout both count from `start`.
    pub async fn post(&self, body: Vec<Bytes>, start: Instant) -> Result<Reply, Failure> {
        let deadline = start + self.timeout;
        if Instant::now() >= deadline {
            return Err(Failure::Timeout);
        }
        tokio::time::timeout_at(deadline.into(), self.exchange(&self.head, body, start))
            .await
            .map_err(|_| Failure::Timeout)?
    }

    /// The shortest of a few times to the webhook and back, for a `GET /` whatever its status.
    pub async fn round_trip(&self) -> Result<Duration, Failure> {
        let (head, ()) = http::Request::new(()).into_parts();
        let mut shortest = Duration::MAX;
        for _ in 0..5 {
            self.connect(1).await?;
            let start = Instant::now();
            let exchange = self.exchange(&head, Vec::new(), start);
            match tokio::time::timeout(self.timeout, exchange).await {
                Ok(Ok(_) | Err(Failure::Status(_))) => shortest = start.elapsed().min(shortest),
                Ok(Err(failure)) => return Err(failure),
                Err(_) => return Err(Failure::Timeout),
            }
        }
        Ok(shortest)
    }

    async fn exchange(
        &self,
        head: &Parts,
        body: Vec<Bytes>,
        start: Instant,
    ) -> Result<Reply, Failure> {
        // The API server does not send a POST again either.
        let (head, payload) =
            self.upstream.send(head, body.into_iter().collect(), Retry::Never).await?.into_parts();
        let body = match Limited::new(payload, MAX_REPLY).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return Err(Failure::TooLarge),
            Err(error) => return Err(Failure::Broken(root_cause(&*error))),
        };
        let latency = start.elapsed();
        if !(200..=206).contains(&head.status.as_u16()) {
            return Err(Failure::Status(head.status.as_u16()));
        }
        let gzipped = head
            .headers
            .get(CONTENT_ENCODING)
            .is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"gzip"));
        Ok(Reply { latency, body, gzipped })
    }
}

impl Reply {
    /// The body, with any compression undone.
    pub fn into_text(self) -> Result<Vec<u8>, Failure> {
        if !self.gzipped {
            return Ok(self.body.into());
        }
        let mut text = Vec::new();
        let mut inflated =
            flate2::read::MultiGzDecoder::new(&self.body[..]).take(MAX_REPLY as u64 + 1);
        inflated.read_to_end(&mut text).map_err(|_| NoAnswer::from(ResendReason::Unreadable))?;
        if text.len() > MAX_REPLY { Err(Failure::TooLarge) } else { Ok(text) }
    }
}

impl From<UpstreamError> for Failure {
    fn from(error: UpstreamError) -> Self {
        match error {
            UpstreamError::Http(_) => Self::Broken(root_cause(&error)),
            _ => Self::Connect(root_cause(&error)),
        }
    }
}

const MAX_REPLY: usize = 64 << 20;

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
