//! What both sides of the proxy share: sockets, bodies, and the memory that holds them.

mod budget;
mod buffer;
pub(crate) mod headers;
mod payload;
pub(crate) mod receive_buffer;
mod socket;

pub(crate) use self::budget::{Budget, Share};
pub(crate) use self::buffer::{Buffer, Claim};
pub(crate) use self::payload::{Late, Payload, Withdrawal};
pub(crate) use self::socket::Socket;

/// The most that hyper buffers for a connection in each direction, and so the largest head.
pub(crate) const HTTP_BUFFER: usize = 64 << 10;

/// Twice the longest timeout that the API server asks for.
pub(crate) const MAX_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A body of at most this size is no more than a connection buffers anyway.
pub(crate) const SMALL_BODY: usize = 64 << 10;

/// In a request's extensions: so many connections are open that they need memory of their own.
#[derive(Clone, Copy)]
pub(crate) struct Crowded;

/// Why a body was not held whole. Unless it broke, the payload can still be streamed.
#[derive(Debug)]
pub(crate) enum NotHeld {
    TooLarge,
    NoRoom,
    /// Its sender has paused, and must not keep memory from others meanwhile.
    Stalled,
    Broken(BoxError),
}
