//! A backend's reply to a review.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response};

use crate::engine::review::ResendReason;
use crate::proxy::wire::Payload;

/// A reply that can still be relayed exactly as it came, and what it says.
pub(crate) struct Reply {
    pub(crate) response: Response<Payload>,
    pub(crate) text: ReplyText,
}

#[derive(Clone)]
pub(crate) enum ReplyText {
    /// The body of a success, unpacked.
    Read(Bytes),
    /// A success whose body could not be held.
    Unread(ResendReason),
    /// Any other status. The API server takes no verdict from its body.
    HttpError,
}

impl Reply {
    /// The reply as it came, or with `rewritten` for its body.
    pub(crate) fn into_response(self, rewritten: Option<Bytes>) -> Response<Payload> {
        let mut response = self.response;
        if let Some(rewritten) = rewritten {
            response.headers_mut().remove(CONTENT_ENCODING);
            response.headers_mut().remove(CONTENT_LENGTH);
            *response.body_mut() = rewritten.into();
        }
        response
    }
}

impl From<Bytes> for Reply {
    fn from(review: Bytes) -> Self {
        let mut response = Response::new(review.clone().into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self { response, text: ReplyText::Read(review) }
    }
}
