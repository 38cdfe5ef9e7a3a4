//! Mutators in this process, by URL path.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

use bytes::Bytes;
use foldhash::HashMap;

use super::Fault;
use super::backend::{BoxFuture, Call, Logic};
use crate::api::{BoxError, Mutator, Request, Response};

#[derive(Default)]
pub(crate) struct Mutators(HashMap<String, Box<dyn AnyMutator>>);

impl Mutators {
    /// Tells whether the path was free.
    pub(crate) fn insert(&mut self, path: &str, mutator: impl Mutator) -> bool {
        self.0.insert(path.to_owned(), Box::new(mutator)).is_none()
    }
}

impl Logic for Mutators {
    fn serves(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    fn answer<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Bytes, Fault>> {
        Box::pin(async move {
            let mutator = self.0.get(call.head.uri.path()).ok_or(Fault::NotFound)?;
            let response = mutator.call(call.request().await?).await.map_err(Fault::Mutator)?;
            call.reply(response).await?.map_err(|error| Fault::Mutator(error.into()))
        })
    }
}

/// [`Mutator`] as a trait object, with panics turned into errors.
trait AnyMutator: Send + Sync {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Response, BoxError>>;
}

impl<M: Mutator> AnyMutator for M {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Response, BoxError>> {
        Box::pin(async {
            // In a block, so that a closure which panics before its first await is caught too.
            let mut answer = pin!(async { self.mutate(request).await });
            poll_fn(|context| {
                // The panic's message may quote the object, so it is not passed on.
                catch_unwind(AssertUnwindSafe(|| answer.as_mut().poll(context)))
                    .unwrap_or_else(|_| Poll::Ready(Err("it panicked".into())))
            })
            .await
        })
    }
}
