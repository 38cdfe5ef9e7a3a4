//! What both sides of the proxy share: sockets, bodies, and the memory that holds them.

mod budget;
pub(crate) mod headers;
mod payload;
mod socket;

pub(crate) use self::budget::{Budget, Buffer, Claim};
pub(crate) use self::payload::{BoxError, BufferError, Late, Payload, SMALL_BODY};
pub(crate) use self::socket::Socket;

/// The most that hyper buffers for a connection in each direction, and so the largest head.
pub(crate) const HTTP_BUFFER: usize = 64 << 10;

/// Twice the longest timeout that the API server asks for.
pub(crate) const MAX_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);
