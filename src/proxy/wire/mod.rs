//! What both sides of the proxy share: sockets, bodies, and the memory that holds them.

mod budget;
mod buffer;
pub(crate) mod headers;
mod payload;
mod socket;

pub(crate) use self::budget::{Budget, Charge, Claim};
pub(crate) use self::buffer::Buffer;
pub(crate) use self::payload::{Late, Payload};
pub(crate) use self::socket::Socket;

/// The most that hyper buffers for a connection in each direction, and so the largest head.
pub(crate) const HTTP_BUFFER: usize = 64 << 10;

/// Twice the longest timeout that the API server asks for.
pub(crate) const MAX_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A body of at most this size is no more than a connection buffers anyway.
pub(crate) const SMALL_BODY: usize = 64 << 10;

/// Why a body was not held whole. Unless it broke, the payload can still be streamed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BufferError {
    #[error("the body is too large")]
    TooLarge,
    #[error("the memory budget is full")]
    NoBudget,
    #[error("the body broke off")]
    Broken(#[from] BoxError),
}
