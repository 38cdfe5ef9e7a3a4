//! The answers that are the proxy's own.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};

use super::function::FunctionError;
use crate::proxy::telemetry::Causes;
use crate::proxy::upstream::UpstreamError;
use crate::proxy::wire::{BoxError, Payload};

/// Why there is no verdict. Each becomes an HTTP error, so that `failurePolicy` decides. None has
/// a `Retry-After`, which would make the API server try ten more times, and none quotes a body.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Upstream(UpstreamError),
    #[error("the upstream's reply broke off")]
    BrokenReply(#[source] BoxError),
    #[error("the upstream switched protocols unasked")]
    UnaskedUpgrade,
    #[error("the webhook needs to see the whole review ({0}), and resending is turned off")]
    NeedsResend(&'static str),
    #[error(transparent)]
    Function(#[from] FunctionError),
    #[error("the mutator failed")]
    Mutator(#[source] BoxError),
    #[error("internal error")]
    Internal,
    #[error("the memory budget has no room for this review")]
    NoBudget,
    #[error("no answer before the deadline")]
    Timeout,
    #[error("the review is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the request's body broke off")]
    BrokenRequest(#[source] BoxError),
    #[error("nothing is served at this path")]
    NotFound,
    #[error("expected a POST of an AdmissionReview")]
    NotAReview,
    #[error("the review cannot be used")]
    UnusableReview(#[source] crate::engine::Error),
}

impl From<UpstreamError> for Fault {
    fn from(error: UpstreamError) -> Self {
        match error {
            UpstreamError::BrokenRequest(cause) => Self::BrokenRequest(cause),
            error => Self::Upstream(error),
        }
    }
}

impl Fault {
    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::Upstream(_)
            | Self::BrokenReply(_)
            | Self::UnaskedUpgrade
            | Self::NeedsResend(_)
            | Self::Function(_)
            | Self::Internal => StatusCode::BAD_GATEWAY,
            Self::Mutator(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Self::NoBudget => StatusCode::SERVICE_UNAVAILABLE,
            Self::Timeout => StatusCode::GATEWAY_TIMEOUT,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BrokenRequest(_) | Self::NotAReview | Self::UnusableReview(_) => {
                StatusCode::BAD_REQUEST
            }
            Self::NotFound => StatusCode::NOT_FOUND,
        }
    }

    pub(super) fn into_response(self) -> Response<Payload> {
        plain_text(self.status(), format!("hooktrim: {}", Causes(&self)))
    }
}

/// A reply of one line. The API server quotes it in the error that a user sees.
pub(crate) fn plain_text(status: StatusCode, line: impl Into<String>) -> Response<Payload> {
    let mut response = Response::new(Bytes::from(line.into() + "\n").into());
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
