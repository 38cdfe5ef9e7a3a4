//! One view of one review on its way to a backend, and the reply that a decision makes.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use http::request::Parts;

use super::reply::Reply;
use crate::engine::json::{Children, Kind, Malformed, Node, allowance};
use crate::engine::review::{
    AdmissionRequest, Attempt, Decision, ResendReason, Review, Ruling, View,
};
use crate::engine::{Error, ErrorKind};
use crate::proxy::fault::Fault;
use crate::proxy::resources::{HEAVY_OBJECT, Resources};
use crate::proxy::upstream::Retry;
use crate::proxy::wire::Charge;

pub(super) struct Call<'a> {
    pub(super) head: &'a Parts,
    pub(super) review: &'a Arc<Review>,
    pub(super) view: View,
    pub(super) retry: Retry,
    pub(super) resources: &'a Resources,
}

impl Call<'_> {
    /// Opens only the top level of the objects.
    pub(super) async fn request(&self) -> Result<AdmissionRequest, Fault> {
        let (review, view) = (self.review.clone(), self.view);
        let read = self.resources.compute(false, move || AdmissionRequest::read(&review, view));
        read.await?.result.ok_or(Fault::NoBudget)?.map_err(Fault::UnusableReview)
    }

    /// Runs a mutator, and charges for the trees that it opens. It cannot be stopped halfway, so
    /// it may overdraw the budget, and later reviews wait.
    pub(super) async fn charged<T>(&self, mutator: impl Future<Output = T>) -> (T, Vec<Charge>) {
        let (mut mutator, mut trees) = (pin!(mutator), Vec::new());
        let output = poll_fn(|cx| {
            let mut poll = Poll::Pending;
            let (_, bytes) = allowance::within(usize::MAX, || poll = mutator.as_mut().poll(cx));
            trees.extend(self.resources.budget.overdraw(bytes));
            poll
        });
        (output.await, trees)
    }

    /// `blame` gets the reason if no patch can be made of the decision.
    pub(super) async fn reply(
        &self,
        decision: Decision,
        blame: fn(Error) -> Fault,
    ) -> Result<Attempt<Reply>, Fault> {
        self.reply_with(false, move |_| Ok(decision.clone()), blame).await
    }

    /// As [`Call::reply`], for a decision whose trees are built in the same piece of work.
    pub(super) async fn reply_with(
        &self,
        heavy: bool,
        decide: impl Fn(&Review) -> Result<Decision, Fault> + Send + Sync + 'static,
        blame: fn(Error) -> Fault,
    ) -> Result<Attempt<Reply>, Fault> {
        let (decide, view) = (Arc::new(decide), self.view);
        let heavy = heavy || self.review.trimmed_len() > HEAVY_OBJECT;
        let write = async |is_coarse: bool| {
            let (review, decide) = (self.review.clone(), decide.clone());
            let work = move || {
                let mut decision = decide(&review)?;
                if is_coarse {
                    coarsen(&mut decision).map_err(|error| blame(error.into()))?;
                }
                decision.into_reply(&review, view).map_err(blame)
            };
            self.resources.compute(heavy, work).await?.result.transpose()
        };
        let too_costly = || blame(ErrorKind::Patch.error(ResendReason::TooCostly));
        let reply = match write(false).await? {
            Some(reply) => reply,
            None if view == View::Trimmed && self.review.hides_anything() => {
                Attempt::Resend(ResendReason::TooCostly)
            }
            // A coarse patch holds values that did not change, and the audit log may keep it.
            None if self.review.facts().may_hold_credentials() => return Err(too_costly()),
            None => write(true).await?.ok_or_else(too_costly)?,
        };
        Ok(reply.map(|text: Bytes| self.resources.budget.adopt(text).into()))
    }
}

/// Makes the patch replace whole each top-level container that changed, which opens none of them.
fn coarsen(decision: &mut Decision) -> Result<(), Malformed> {
    let Ruling::Allow { shown: Some(shown), edit: Some(edit) } = &mut decision.ruling else {
        return Ok(());
    };
    let Some(Children::Object(before)) = shown.children_mut()? else { return Ok(()) };
    for (name, after) in edit.object.fields()?.iter().flat_map(|fields| fields.iter()) {
        if matches!(after.kind(), Kind::Object | Kind::Array)
            && let Some(before) = before.get_mut(name)
            && (after.raw().is_none() || before.raw() != after.raw())
        {
            *before = Node::null();
        }
    }
    Ok(())
}
