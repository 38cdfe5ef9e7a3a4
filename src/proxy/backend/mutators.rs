//! Mutators in this process, by URL path, and their author's service for all other paths.

use std::panic::AssertUnwindSafe;
use std::time::Instant;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use hyper::body::Incoming;

use super::call::Call;
use super::reply::Reply;
use super::resources::Resources;
use crate::engine::review::{AdmissionRequest, Decision};
use crate::proxy::fault::Fault;
use crate::proxy::wire::{BoxError, Payload};

#[derive(Default)]
pub(crate) struct Mutators {
    by_path: HashMap<String, Box<Mutate>>,
    pub(crate) fallback: Option<Fallback>,
}

/// Takes a request and its deadline.
type Mutate = dyn Fn(AdmissionRequest, Instant) -> Pending<Decision> + Send + Sync;
type Pending<T> = BoxFuture<'static, Result<T, BoxError>>;

impl Mutators {
    /// Tells whether the path was free.
    pub(crate) fn insert(
        &mut self,
        path: &str,
        mutate: impl Fn(AdmissionRequest, Instant) -> Pending<Decision> + Send + Sync + 'static,
    ) -> bool {
        self.by_path.insert(path.to_owned(), Box::new(mutate)).is_none()
    }

    pub(super) fn serves(&self, path: &str) -> bool {
        self.by_path.contains_key(path)
    }

    pub(super) fn fallback_at(&self, path: &str) -> Option<&Fallback> {
        self.fallback.as_ref().filter(|_| !self.serves(path))
    }

    pub(super) async fn ask(&self, resources: &Resources, call: &Call) -> Result<Reply, Fault> {
        let mutate = self.by_path.get(call.path()).ok_or(Fault::NotFound)?;
        let mutation = mutate(resources.request(call).await?, call.deadline.into_std());
        let decision = catch_panic(mutation).await.map_err(Fault::Mutator)?;
        resources.reply(call, 0, |_| Ok(decision), |error| Fault::Mutator(error.into())).await
    }
}

/// A service that takes any HTTP request.
pub(crate) struct Fallback(pub(crate) Box<Serve>);

type Serve = dyn Fn(Request<Incoming>) -> Pending<Response<Payload>> + Send + Sync;

impl Fallback {
    pub(crate) async fn call(
        &self,
        request: Request<Incoming>,
    ) -> Result<Response<Payload>, Fault> {
        catch_panic(self.0(request)).await.map_err(Fault::Fallback)
    }
}

/// The panic's message may quote the object, so it is not passed on.
async fn catch_panic<T>(work: Pending<T>) -> Result<T, BoxError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err("it panicked".into()))
}
