//! The kernel's receive buffers, which count against a container's memory limit.
//!
//! By default each takes 128 KiB that nobody has read, and a window that was offered cannot be taken
//! back. So connections start small, and Linux grows the buffers of those that are being read.
//! `SO_RCVBUF` would turn that growth off, but `SO_BUF_LOCK` of Linux 5.14 turns it on again. Where
//! there is no such option, buffers keep their default size.

use std::io;

use socket2::SockRef;

/// Linux doubles it, for its own bookkeeping.
const FIRST_SIZE: usize = 8 << 10;

/// For a listener, whose connections inherit it.
pub(crate) fn start_small(listener: SockRef<'_>) -> io::Result<()> {
    if allow_growth(&listener, true).is_err() {
        return Ok(());
    }
    listener.set_recv_buffer_size(FIRST_SIZE)?;
    allow_growth(&listener, true)
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "socket2 does not have this option")]
pub(super) fn allow_growth(socket: &SockRef<'_>, may_grow: bool) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    const SOCK_RCVBUF_LOCK: libc::c_int = 2;
    let locks = if may_grow { 0 } else { SOCK_RCVBUF_LOCK };
    let (value, length) = ((&raw const locks).cast(), size_of_val(&locks) as libc::socklen_t);
    // SAFETY: the socket is open, and `value` points to `length` bytes that outlive the call.
    let result = unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_BUF_LOCK, value, length)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn allow_growth(_: &SockRef<'_>, _: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
