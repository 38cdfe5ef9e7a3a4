//! What can go wrong with an upstream.

use std::io;

use crate::proxy::reload::FileError;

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

/// Why no reply came. None of these holds a header or a body.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UpstreamError {
    #[error("the TLS files for the upstream are not there yet")]
    NoTlsFiles,
    #[error("cannot connect to the upstream")]
    Connect(#[source] io::Error),
    #[error("the TLS handshake with the upstream failed")]
    Handshake(#[source] io::Error),
    #[error("the upstream gave no HTTP reply")]
    Http(#[source] hyper::Error),
    #[error("the request's body broke off")]
    BrokenRequest(#[source] hyper::Error),
}

impl From<hyper::Error> for UpstreamError {
    fn from(error: hyper::Error) -> Self {
        if error.is_user() { Self::BrokenRequest(error) } else { Self::Http(error) }
    }
}
