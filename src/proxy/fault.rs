//! The answers that are the proxy's own.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};

use crate::proxy::telemetry::Causes;
use crate::proxy::upstream::UpstreamError;
use crate::proxy::wire::{BoxError, Payload};

/// Why there is no verdict. Each becomes an HTTP error, so that `failurePolicy` decides. None has
/// a `Retry-After`, which would make the API server try ten more times, and none quotes a body.
/// <https://github.com/kubernetes/client-go/blob/v0.34.3/rest/with_retry.go>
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
    #[error("the fallback service failed")]
    Fallback(#[source] BoxError),
    #[error("internal error")]
    Internal,
    #[error("the memory budget has no room for this review")]
    NoRoom,
    #[error("the webhook is overloaded, and this review's turn did not come before the deadline")]
    NoTurn,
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

/// An answer outside the protocol.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FunctionError {
    #[error("the function answered with status {0}, and not 200, 204 or 403")]
    Status(u16),
    #[error("the function answered 200 with a body that is not a JSON object")]
    NotAnObject,
    #[error("the function answered with the whole request, and not with its object")]
    WholeRequest,
    #[error("the function's answer is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("no patch can be made from the function's answer")]
    NoPatch(#[source] crate::engine::Error),
}

impl From<UpstreamError> for Fault {
    fn from(error: UpstreamError) -> Self {
        match error {
            UpstreamError::BrokenRequest(cause) => Self::BrokenRequest(cause.into()),
            error => Self::Upstream(error),
        }
    }
}

impl Fault {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::Upstream(_) | Self::UnaskedUpgrade | Self::Function(_) => StatusCode::BAD_GATEWAY,
            Self::BrokenReply(_) | Self::NeedsResend(_) | Self::Internal => StatusCode::BAD_GATEWAY,
            Self::Mutator(_) | Self::Fallback(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Self::NoRoom => StatusCode::SERVICE_UNAVAILABLE,
            Self::Timeout | Self::NoTurn => StatusCode::GATEWAY_TIMEOUT,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BrokenRequest(_) | Self::NotAReview | Self::UnusableReview(_) => {
                StatusCode::BAD_REQUEST
            }
            Self::NotFound => StatusCode::NOT_FOUND,
        }
    }

    /// Whether the backend was sent the review, and then hung up.
    pub(crate) fn is_broken_connection(&self) -> bool {
        matches!(self, Self::Upstream(UpstreamError::Http(_)) | Self::BrokenReply(_))
    }

    pub(crate) fn into_response(self) -> Response<Payload> {
        plain_text(self.status(), format!("hooktrim: {}", Causes(&self)))
    }
}

/// An upstream's reply, without what belongs to the upstream's connection.
pub(crate) fn relayed(mut response: Response<Payload>) -> Result<Response<Payload>, Fault> {
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        return Err(Fault::UnaskedUpgrade);
    }
    *response.version_mut() = http::Version::default();
    super::wire::headers::remove_hop_by_hop(response.headers_mut());
    Ok(response)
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
