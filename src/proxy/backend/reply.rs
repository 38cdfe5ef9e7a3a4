//! A backend's reply to a review.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response};

use crate::engine::review::{ResendReason, View};
use crate::proxy::wire::Payload;

/// A reply that can still be relayed exactly as it came, and what it says.
pub(crate) struct Reply {
    pub(crate) response: Response<Payload>,
    pub(crate) text: ReplyText,
    /// What the backend was shown.
    pub(crate) view: View,
    /// How long after the request's arrival the call was sent.
    pub(crate) waited: Duration,
}

#[derive(Clone)]
pub(crate) enum ReplyText {
    /// The body of a success, unpacked.
    Read(Bytes),
    /// A success that cannot stand for an answer to the whole review.
    Unusable(ResendReason),
    /// Any other status. The API server takes no verdict from its body.
    HttpError,
}

impl Reply {
    /// A reply that was made here, and did not come over HTTP.
    pub(crate) fn new(text: ReplyText, view: View) -> Self {
        let mut response = Response::new(Payload::default());
        if let ReplyText::Read(body) = &text {
            let json = HeaderValue::from_static("application/json");
            response.headers_mut().insert(CONTENT_TYPE, json);
            *response.body_mut() = body.clone().into();
        }
        Self { response, text, view, waited: Duration::ZERO }
    }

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
