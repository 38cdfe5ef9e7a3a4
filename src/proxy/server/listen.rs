//! Listening sockets.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};

use crate::proxy::telemetry::throttled;
use crate::proxy::wire::receive_buffer;

/// Binds `address`. As in Go, 0.0.0.0 takes IPv6 too where the kernel has it, since one manifest
/// has to work in clusters of either family.
pub(super) fn bind(address: SocketAddr) -> io::Result<(std::net::TcpListener, SocketAddr)> {
    let both_families = SocketAddr::from((Ipv6Addr::UNSPECIFIED, address.port()));
    let listener = if address.ip() == Ipv4Addr::UNSPECIFIED {
        bind_exactly(both_families).or_else(|_| bind_exactly(address))?
    } else {
        bind_exactly(address)?
    };
    let bound = SocketAddr::new(address.ip(), listener.local_addr()?.port());
    Ok((listener, bound))
}

/// The next connection. Errors pass, as running out of file descriptors does.
pub(super) async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                throttled!(warn, %error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

/// Closes the listener. Returns the connections that were waiting, which closing would reset.
pub(super) fn close(listener: TcpListener) -> Vec<(TcpStream, SocketAddr)> {
    let Ok(listener) = listener.into_std() else { return Vec::new() };
    let waiting = std::iter::from_fn(|| listener.accept().ok()).take(BACKLOG as usize);
    let adopt = |(stream, peer): (std::net::TcpStream, _)| {
        stream.set_nonblocking(true).ok()?;
        Some((TcpStream::from_std(stream).ok()?, peer))
    };
    waiting.filter_map(adopt).collect()
}

/// Over HTTP/1.1 a burst of writes is a burst of connections, and a dropped SYN costs a second.
const BACKLOG: i32 = 4096;

fn bind_exactly(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // On Windows the option would let two servers share the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    receive_buffer::start_small((&socket).into())?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
