//! What can go wrong with an upstream.

use std::error::Error;
use std::io;
use std::sync::Arc;

use hyper_util::client::legacy;

use crate::proxy::reload::FileError;
use crate::proxy::telemetry::Causes;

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

/// Why no reply came. None of these holds a header or a body. With the first three, the upstream
/// has not seen the request.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum UpstreamError {
    #[error("the TLS files for the upstream are not there yet")]
    NoTlsFiles,
    #[error("cannot connect to the upstream")]
    Connect(#[source] Arc<io::Error>),
    #[error("the TLS handshake with the upstream failed")]
    Handshake(#[source] Arc<io::Error>),
    #[error("the upstream gave no HTTP reply")]
    Http(#[source] Arc<io::Error>),
    #[error("the request's body broke off")]
    BrokenRequest(#[source] Arc<io::Error>),
}

impl UpstreamError {
    pub(super) fn timed_out() -> Self {
        Self::Connect(Arc::new(io::ErrorKind::TimedOut.into()))
    }

    /// Whether the upstream said nothing at all, as one that is overloaded does.
    pub(crate) fn is_silence(&self) -> bool {
        matches!(self, Self::Connect(error) if error.kind() == io::ErrorKind::TimedOut)
    }

    /// Whether one side's TLS turned the other down, and the connection did not just break.
    pub(crate) fn is_tls_refusal(&self) -> bool {
        matches!(self, Self::Handshake(error) if error.kind() == io::ErrorKind::InvalidData)
    }
}

impl From<legacy::Error> for UpstreamError {
    fn from(error: legacy::Error) -> Self {
        // The outer error names only a step of hyper-util's, and does not give up its cause.
        let cause = error.source().unwrap_or(&error);
        if let Some(own) = cause.downcast_ref::<Self>() {
            return own.clone();
        }
        let text = Arc::new(io::Error::other(Causes(cause).to_string()));
        match cause.downcast_ref::<hyper::Error>() {
            Some(error) if error.is_user() => Self::BrokenRequest(text),
            _ => Self::Http(text),
        }
    }
}
