//! A request as it arrives: its deadline, its head and its body.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::request::Parts;
use http::{Request, Uri};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::runtime::Handle;

use crate::proxy::wire::{BoxError, MAX_TIMEOUT, Payload, headers};

/// The API server says within this many bytes that a body is a review.
pub(super) const ANNOUNCEMENT: usize = 256;

/// How long before the deadline a wait for memory or a turn ends, so that its cause is reported.
pub(super) const TIME_TO_ANSWER: Duration = Duration::from_millis(10);

/// The time that the client has left, which the API server gives as `?timeout=10s`.
/// <https://github.com/kubernetes/apiserver/blob/v0.34.3/pkg/admission/plugin/webhook/mutating/dispatcher.go>
pub(super) fn timeout(uri: &Uri) -> Duration {
    const DEFAULT: Duration = Duration::from_secs(30);
    let mut parameters = uri.query().unwrap_or_default().split('&');
    let text = parameters.find_map(|parameter| parameter.strip_prefix("timeout="));
    let asked = text.and_then(|text| humantime::parse_duration(text).ok());
    asked.filter(|asked| !asked.is_zero()).unwrap_or(DEFAULT).min(MAX_TIMEOUT)
}

/// The protocol that the client would like to switch to, kept in the head's extensions.
#[derive(Clone)]
pub(super) struct WantedUpgrade(pub(super) http::HeaderValue);

/// Splits a request into a head that is fit to forward, and its body.
pub(super) fn receive(request: Request<Incoming>) -> (Parts, Payload) {
    let (mut head, body) = request.into_parts();
    if let Some(protocol) = headers::upgrade(&head.headers) {
        head.extensions.insert(WantedUpgrade(protocol));
    }
    headers::remove_hop_by_hop(&mut head.headers);
    // HTTP/2 has the host in the URI.
    if let Some(host) = head.uri.authority().and_then(|host| host.as_str().parse().ok()) {
        head.headers.insert(HOST, host);
    }
    (head, Payload::streaming(RequestBody(Some(body))))
}

/// A request's body, until it ends or breaks.
struct RequestBody(Option<Incoming>);

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(body) = &mut self.0 else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(cx));
        if !matches!(frame, Some(Ok(_))) {
            self.0 = None;
        }
        Poll::Ready(frame.map(|frame| frame.map_err(Into::into)))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

impl Drop for RequestBody {
    /// Closing with bytes unread resets the connection, and a client that is still sending would
    /// lose its 413 or 502. So the rest is read for a while, and thrown away.
    fn drop(&mut self) {
        const LINGER: Duration = Duration::from_secs(5);
        if let Some(mut body) = self.0.take().filter(|body| !body.is_end_stream())
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(tokio::time::timeout(LINGER, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeout_is_a_go_duration_with_a_default_and_a_cap() {
        for (uri, millis) in [
            ("/?timeout=10s", 10_000),
            ("/?a=b&timeout=250ms", 250),
            ("/?timeout=1.5s", 1500),
            ("/?timeout=0m45s", 45_000),
            ("/?timeout=9999999h", 60_000),
            ("/?timeout=99999999999999999999999h", 30_000),
            ("/?timeout=0s", 30_000),
            ("/?timeout=-1s", 30_000),
            ("/?no-timeout=1s", 30_000),
            ("/", 30_000),
        ] {
            assert_eq!(timeout(&Uri::from_static(uri)).as_millis(), millis, "{uri}");
        }
    }
}
