//! The end of an exchange whose reply is still arriving when its head is sent.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::meter::Meter;
use crate::proxy::fault::Fault;
use crate::proxy::telemetry::Outcome;
use crate::proxy::wire::{BoxError, Late, Payload};

/// Keeps `meter` running until all of `body` has arrived, and tells it how that ends.
pub(super) fn metered(body: Payload, meter: Arc<Meter>) -> Payload {
    if body.has_arrived() {
        return body;
    }
    Payload::streaming(Streamed { body, meter: Some(meter) })
}

struct Streamed {
    body: Payload,
    meter: Option<Arc<Meter>>,
}

impl Body for Streamed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        let Some(Err(error)) = frame else { return Poll::Ready(frame) };
        let fault = if error.is::<Late>() { Fault::Timeout } else { Fault::BrokenReply(error) };
        if let Some(meter) = self.meter.take() {
            meter.failed(&fault);
        }
        Poll::Ready(Some(Err(fault.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Streamed {
    fn drop(&mut self) {
        if let Some(meter) = self.meter.as_ref().filter(|_| !self.body.has_arrived()) {
            meter.set_outcome(Outcome::Cancelled);
        }
    }
}
