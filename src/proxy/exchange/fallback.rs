//! A request for the author's own service, such as a conversion webhook.

use std::sync::Arc;

use http::{Request, Response};
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use super::meter::Meter;
use super::streamed;
use crate::proxy::backend::Fallback;
use crate::proxy::fault::Fault;
use crate::proxy::telemetry::Outcome;
use crate::proxy::wire::Payload;

/// Hands the request over unread, so it takes nothing from the memory budget.
pub(super) async fn answer(
    service: &Fallback,
    request: Request<Incoming>,
    deadline: Instant,
    meter: Arc<Meter>,
) -> Response<Payload> {
    match timeout_at(deadline, service.call(request)).await.unwrap_or(Err(Fault::Timeout)) {
        Ok(response) => {
            meter.set_outcome(Outcome::Passthrough);
            response.map(|body| streamed::metered(body, meter))
        }
        Err(fault) => {
            meter.failed(&fault);
            fault.into_response()
        }
    }
}
