//! A body that can be looked into, held whole, or streamed on, in any order and with no byte lost.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use tokio::time::{Instant, Sleep, timeout};

use super::{BoxError, Budget, Buffer, Claim, NotHeld, SMALL_BODY};

/// The part of a body that has arrived, and the stream of the rest.
#[derive(Default)]
pub(crate) struct Payload {
    arrived: VecDeque<Bytes>,
    arrived_len: usize,
    rest: Option<UnsyncBoxBody<Bytes, BoxError>>,
    trailers: Option<Box<HeaderMap>>,
    deadline: Option<Pin<Box<Sleep>>>,
    /// Set until the first byte is taken.
    withdrawal: Option<Withdrawal>,
}

/// Keeps a body from being sent, if it has not begun to be.
#[derive(Clone, Default)]
pub(crate) struct Withdrawal(Arc<AtomicBool>);

impl Withdrawal {
    pub(crate) fn withdraw(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The error of a body that was still streaming at its deadline.
#[derive(Debug, thiserror::Error)]
#[error("the deadline passed")]
pub(crate) struct Late;

impl Payload {
    pub(crate) fn streaming(
        body: impl Body<Data = Bytes, Error = BoxError> + Send + 'static,
    ) -> Self {
        Self { rest: (!body.is_end_stream()).then(|| body.boxed_unsync()), ..Self::default() }
    }

    /// Makes streaming fail if it has not ended by `deadline`.
    pub(crate) fn until(mut self, deadline: Instant) -> Self {
        if self.rest.is_some() {
            self.deadline = Some(Box::pin(tokio::time::sleep_until(deadline)));
        }
        self
    }

    pub(crate) fn unless(self, withdrawal: Withdrawal) -> Self {
        Self { withdrawal: Some(withdrawal), ..self }
    }

    pub(crate) fn has_arrived(&self) -> bool {
        self.rest.is_none()
    }

    /// The same body again, if all of it has arrived.
    pub(crate) fn try_clone(&self) -> Option<Self> {
        self.has_arrived().then(|| Self {
            arrived: self.arrived.clone(),
            arrived_len: self.arrived_len,
            trailers: self.trailers.clone(),
            withdrawal: self.withdrawal.clone(),
            ..Self::default()
        })
    }

    /// The length of all that is left, if the sender declared it or all of it has arrived.
    pub(crate) fn length(&self) -> Option<usize> {
        let rest = self.rest.as_ref().map_or(Some(0), |rest| rest.size_hint().exact())?;
        Some(usize::try_from(rest).unwrap_or(usize::MAX).saturating_add(self.arrived_len))
    }

    /// The first `length` bytes, or all of a shorter body. They stay in the payload.
    pub(crate) async fn peek(&mut self, length: usize) -> Result<Bytes, BoxError> {
        if let Some(first) = self.arrived.front().filter(|first| first.len() >= length) {
            return Ok(first.slice(..length));
        }
        // Copied together, since a sender of one byte at a time would pin a buffer with each.
        let mut start = Vec::new();
        while start.len() < length {
            match self.next_chunk().await? {
                Some(chunk) => start.extend_from_slice(&chunk),
                None => break,
            }
        }
        start.shrink_to_fit();
        let start = Bytes::from(start);
        self.put_back(start.clone());
        Ok(start.slice(..length.min(start.len())))
    }

    /// Reads all of the body into one buffer from the budget. The payload keeps those bytes too.
    pub(crate) async fn hold(
        &mut self,
        budget: &Arc<Budget>,
        claim: Claim,
    ) -> Result<Bytes, NotHeld> {
        if self.length().is_none() {
            // Most chunked bodies turn out to be small.
            self.peek(SMALL_BODY).await.map_err(NotHeld::Broken)?;
        }
        let mut buffer = Buffer::reserve(budget, self.length(), claim).await?;
        let filled = self.fill(&mut buffer, claim).await;
        let held = buffer.freeze();
        self.put_back(held.clone());
        filled.map(|()| held)
    }

    async fn fill(&mut self, buffer: &mut Buffer, claim: Claim) -> Result<(), NotHeld> {
        loop {
            let next = match claim {
                Claim::Review { .. } => {
                    timeout(STALL, self.next_chunk()).await.or(Err(NotHeld::Stalled))?
                }
                // Nothing would be gained by giving up on a reply before its deadline.
                Claim::Reply => self.next_chunk().await,
            };
            let Some(chunk) = next.map_err(NotHeld::Broken)? else { return Ok(()) };
            if let Err(why) = buffer.append(&chunk) {
                self.put_back(chunk);
                return Err(why);
            }
        }
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>, BoxError> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, BoxError>> {
        if let Some(chunk) = self.arrived.pop_front() {
            self.arrived_len -= chunk.len();
            return Poll::Ready(Ok(Some(chunk)));
        }
        while let Some(rest) = &mut self.rest {
            let frame = ready!(Pin::new(&mut *rest).poll_frame(cx)).transpose()?;
            if frame.is_none() || rest.is_end_stream() {
                self.rest = None;
            }
            match frame.map(Frame::into_data) {
                Some(Ok(chunk)) => return Poll::Ready(Ok(Some(chunk))),
                Some(Err(other)) => self.trailers = other.into_trailers().ok().map(Box::new),
                None => {}
            }
        }
        Poll::Ready(Ok(None))
    }

    fn put_back(&mut self, chunk: Bytes) {
        if !chunk.is_empty() {
            self.arrived_len += chunk.len();
            self.arrived.push_front(chunk);
        }
    }
}

impl From<Bytes> for Payload {
    fn from(bytes: Bytes) -> Self {
        Self::from_iter([bytes])
    }
}

impl FromIterator<Bytes> for Payload {
    fn from_iter<I: IntoIterator<Item = Bytes>>(pieces: I) -> Self {
        let arrived: VecDeque<_> = pieces.into_iter().filter(|piece| !piece.is_empty()).collect();
        Self { arrived_len: arrived.iter().map(Bytes::len).sum(), arrived, ..Self::default() }
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.deadline.as_mut().is_some_and(|deadline| deadline.as_mut().poll(cx).is_ready()) {
            return Poll::Ready(Some(Err(Late.into())));
        }
        if self.withdrawal.take().is_some_and(|withdrawal| withdrawal.0.load(Ordering::Relaxed)) {
            return Poll::Ready(Some(Err("the caller has left".into())));
        }
        Poll::Ready(match ready!(self.poll_chunk(cx))? {
            Some(chunk) => Some(Ok(Frame::data(chunk))),
            None => self.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers))),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.arrived.is_empty() && self.rest.is_none() && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        // Only a chunked message can carry trailers.
        let length = self.length().filter(|_| self.trailers.is_none());
        length.map_or_else(SizeHint::new, |length| SizeHint::with_exact(length as u64))
    }
}

/// The API server sends a review as fast as it is read.
const STALL: Duration = Duration::from_secs(5);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A body of unknown length.
    struct Chunked(VecDeque<Bytes>);

    impl Body for Chunked {
        type Data = Bytes;
        type Error = BoxError;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
            Poll::Ready(self.0.pop_front().map(|chunk| Ok(Frame::data(chunk))))
        }
    }

    proptest! {
        #[test]
        fn no_byte_is_lost_whatever_stops_a_hold(
            lengths in prop::collection::vec(prop_oneof![0..20usize, 0..20_000usize], 0..30),
            joined: bool,
            peeked in 0..1000usize,
            limit in 1..200_000usize,
            budget in 1..400_000usize,
        ) {
            let chunks = lengths.iter().zip(0u8..).map(|(&n, byte)| Bytes::from(vec![byte; n]));
            let chunks: Vec<_> = chunks.collect();
            let whole = chunks.concat();
            let mut payload =
                if joined { Payload::from_iter(chunks) } else { Payload::streaming(Chunked(chunks.into())) };
            let budget = Budget::new(budget, budget / 4, limit);
            tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
                assert_eq!(payload.peek(peeked).await.unwrap(), whole[..peeked.min(whole.len())]);
                match payload.hold(&budget, Claim::Review { copies: 1, waits: false }).await {
                    Ok(held) => assert!(held == whole && whole.len() <= limit),
                    Err(NotHeld::TooLarge) => assert!(whole.len() > limit),
                    Err(other) => assert!(matches!(other, NotHeld::NoRoom)),
                }
                assert!(payload.collect().await.unwrap().to_bytes() == whole);
            });
            prop_assert_eq!(budget.held(), 0);
        }
    }
}
