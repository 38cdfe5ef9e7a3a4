//! A body that can be looked into, held whole, or streamed on, in any order and with no byte lost.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use tokio::time::{Instant, Sleep};

use super::{BoxError, Budget, Buffer, BufferError, Claim, SMALL_BODY};

/// The part of a body that has arrived, and the stream of the rest.
#[derive(Default)]
pub(crate) struct Payload {
    arrived: VecDeque<Bytes>,
    arrived_len: usize,
    rest: Option<UnsyncBoxBody<Bytes, BoxError>>,
    trailers: Option<Box<HeaderMap>>,
    deadline: Option<Pin<Box<Sleep>>>,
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

    pub(crate) fn has_arrived(&self) -> bool {
        self.rest.is_none()
    }

    /// The same body again, if all of it has arrived.
    pub(crate) fn try_clone(&self) -> Option<Self> {
        self.has_arrived().then(|| Self {
            arrived: self.arrived.clone(),
            arrived_len: self.arrived_len,
            trailers: self.trailers.clone(),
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
        let start = Bytes::from(start);
        self.put_back(start.clone());
        Ok(start.slice(..length.min(start.len())))
    }

    /// Reads all of the body, at most `limit` bytes, into one buffer from the budget. The payload
    /// keeps those bytes too.
    pub(crate) async fn hold(
        &mut self,
        budget: &Arc<Budget>,
        claim: Claim,
        limit: usize,
    ) -> Result<Bytes, BufferError> {
        let expected = self.length().unwrap_or(0);
        if expected > limit {
            return Err(BufferError::TooLarge);
        }
        self.hold_in(Buffer::new(budget, expected, claim), limit, false).await
    }

    /// As `hold` for a reply, but waits for other replies to go if that will make room for it.
    pub(crate) async fn hold_reply_in_turn(
        &mut self,
        budget: &Arc<Budget>,
        limit: usize,
    ) -> Result<Bytes, BufferError> {
        match self.length().filter(|&length| length <= limit.min(budget.room_for_replies())) {
            Some(length) => {
                self.hold_in(Buffer::new(budget, length, Claim::Reply), limit, true).await
            }
            None => self.hold(budget, Claim::Reply, limit).await,
        }
    }

    /// As `hold` for a review, but waits where the budget has no room, unless it never will.
    pub(crate) async fn hold_in_turn(
        &mut self,
        budget: &Arc<Budget>,
        limit: usize,
    ) -> Result<Bytes, BufferError> {
        match self.length() {
            Some(length) if length > limit => return Err(BufferError::TooLarge),
            Some(length) if length > budget.largest_review() => return Err(BufferError::NoBudget),
            Some(length) => self.peek(length.min(EARNEST)).await?,
            // Most chunked bodies turn out to be small.
            None => self.peek(SMALL_BODY).await?,
        };
        // A guess of all the room would have to wait until nothing else is held.
        let expected = self.length().unwrap_or(limit.min(budget.largest_review() / 2));
        self.hold_in(Buffer::new(budget, expected, Claim::Review), limit, true).await
    }

    async fn hold_in(
        &mut self,
        mut buffer: Buffer,
        limit: usize,
        waits: bool,
    ) -> Result<Bytes, BufferError> {
        let mut error = None;
        while let Some(chunk) = self.next_chunk().await? {
            if waits {
                buffer.wait_for_room(chunk.len()).await?;
            }
            if let Err(cause) = buffer.append(&chunk, limit) {
                error = Some(cause);
                self.put_back(chunk);
                break;
            }
        }
        let held = buffer.freeze();
        self.put_back(held.clone());
        error.map_or(Ok(held), Err)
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

/// A body gets a place in the line only with this much of it sent, so that an idle one has none.
const EARNEST: usize = 8 << 10;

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
            let budget = Budget::new(budget, budget / 8);
            tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
                assert_eq!(payload.peek(peeked).await.unwrap(), whole[..peeked.min(whole.len())]);
                match payload.hold(&budget, Claim::Review, limit).await {
                    Ok(held) => assert!(held == whole && whole.len() <= limit),
                    Err(BufferError::TooLarge) => assert!(whole.len() > limit),
                    Err(other) => assert!(matches!(other, BufferError::NoBudget)),
                }
                assert!(payload.collect().await.unwrap().to_bytes() == whole);
            });
            prop_assert_eq!(budget.held(), 0);
        }
    }
}
