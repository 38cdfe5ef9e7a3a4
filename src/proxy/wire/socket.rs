//! The layer beneath TLS.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use super::SMALL_BODY;
use super::receive_buffer::allow_growth;

/// A TCP stream that reads in large steps and gives up on a peer that stops reading.
///
/// rustls asks for 4 KiB at a time, which would be a system call each. The buffer that prevents
/// this is borrowed only while it holds data, so idle connections have none.
pub(crate) struct Socket {
    stream: TcpStream,
    unread: Option<Unread>,
    write_stall: Option<Pin<Box<Sleep>>>,
    /// While it is lean, the bytes that were read since the last write.
    lean: Option<usize>,
}

impl Socket {
    pub(crate) fn new(stream: TcpStream) -> Self {
        // This fails only on a connection that is already dead, which the first read reports.
        let _ = stream.set_nodelay(true);
        Self { stream, unread: None, write_stall: None, lean: None }
    }

    /// Neither it nor the kernel reads far ahead, until a large request is being read in earnest.
    pub(crate) fn lean(stream: TcpStream) -> Self {
        let _ = allow_growth(&(&stream).into(), false);
        Self { lean: Some(0), ..Self::new(stream) }
    }

    fn after_write(
        &mut self,
        cx: &mut Context<'_>,
        write: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if let Some(read) = &mut self.lean {
            *read = 0;
        }
        if write.is_ready() {
            self.write_stall = None;
            return write;
        }
        let stall = self.write_stall.get_or_insert_with(|| Box::pin(tokio::time::sleep(STALL)));
        ready!(stall.as_mut().poll(cx));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the peer stopped reading")))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, unread, lean, .. } = self.get_mut();
        if let Some(read) = lean {
            let room = out.remaining();
            ready!(Pin::new(&mut *stream).poll_read(cx, out))?;
            *read += room - out.remaining();
            if *read > SMALL_BODY {
                let _ = allow_growth(&(&*stream).into(), true);
                *lean = None;
            }
            return Poll::Ready(Ok(()));
        }
        let buffered = match unread {
            Some(buffered) => buffered,
            None if out.remaining() >= READ_STEP / 2 => return Pin::new(stream).poll_read(cx, out),
            None => {
                ready!(stream.poll_read_ready(cx))?;
                let mut fresh = Unread::borrow();
                let mut space = ReadBuf::new(&mut fresh.buffer);
                ready!(Pin::new(stream).poll_read(cx, &mut space))?;
                fresh.end = space.filled().len();
                unread.insert(fresh)
            }
        };
        let end = buffered.end.min(buffered.start + out.remaining());
        out.put_slice(&buffered.buffer[buffered.start..end]);
        buffered.start = end;
        if buffered.start == buffered.end {
            *unread = None;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.after_write(cx, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.after_write(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

const READ_STEP: usize = 64 << 10;

/// No call from the API server lasts longer.
const STALL: Duration = Duration::from_secs(30);

thread_local! {
    static SPARE_BUFFERS: RefCell<Vec<Box<[u8]>>> = const { RefCell::new(Vec::new()) };
}

/// Bytes that have left the kernel and have not been asked for yet.
struct Unread {
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Unread {
    fn borrow() -> Self {
        let spare = SPARE_BUFFERS.with_borrow_mut(Vec::pop);
        Self { buffer: spare.unwrap_or_else(|| vec![0; READ_STEP].into()), start: 0, end: 0 }
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        // One for each side of an exchange. There can be hundreds of threads.
        const SPARES_PER_THREAD: usize = 2;
        // A thread that is exiting has no spares any more.
        let _ = SPARE_BUFFERS.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() < SPARES_PER_THREAD {
                spares.push(std::mem::take(&mut self.buffer));
            }
        });
    }
}
