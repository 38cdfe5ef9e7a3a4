//! Mutators in this process, by URL path.

use std::panic::AssertUnwindSafe;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Call;
use super::reply::Reply;
use crate::engine::review::{AdmissionRequest, Attempt, Decision};
use crate::proxy::fault::Fault;
use crate::proxy::wire::BoxError;

#[derive(Default)]
pub(crate) struct Mutators(HashMap<String, Box<Mutate>>);

type Mutate = dyn Fn(AdmissionRequest) -> Pending + Send + Sync;
type Pending = BoxFuture<'static, Result<Decision, BoxError>>;

impl Mutators {
    /// Tells whether the path was free.
    pub(crate) fn insert(
        &mut self,
        path: &str,
        mutate: impl Fn(AdmissionRequest) -> Pending + Send + Sync + 'static,
    ) -> bool {
        self.0.insert(path.to_owned(), Box::new(mutate)).is_none()
    }

    pub(super) fn serves(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub(super) async fn ask(&self, call: Call<'_>) -> Result<Attempt<Reply>, Fault> {
        let mutate = self.0.get(call.head.uri.path()).ok_or(Fault::NotFound)?;
        let decision = AssertUnwindSafe(mutate(call.request().await?)).catch_unwind().await;
        // The panic's message may quote the object, so it is not passed on.
        let decision = decision.unwrap_or_else(|_| Err("it panicked".into()));
        call.reply(decision.map_err(Fault::Mutator)?, |error| Fault::Mutator(error.into())).await
    }
}
