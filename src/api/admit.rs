//! Runs a mutator without a server, for its tests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Mutator, Request, Response};
use crate::engine::compare::Answer;
use crate::engine::review::{AdmissionRequest, KIND, Review, View};
use crate::{BoxError, Cause, ErrorKind, Patch, Rules};

/// What the API server would make of a mutator's answer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Admission {
    /// The verdict.
    pub allowed: bool,
    /// The code of a denial.
    pub code: Option<u16>,
    /// The message of a denial.
    pub message: Option<String>,
    /// The reason of a denial, such as `Invalid`.
    pub reason: Option<String>,
    /// The fields at fault in a denial.
    pub causes: Vec<Cause>,
    /// The mutator's warnings, then those about protected fields.
    pub warnings: Vec<String>,
    /// The entries for the audit log.
    pub audit_annotations: BTreeMap<String, String>,
    /// The patch that is sent, which may be empty.
    pub patch: Patch,
    /// The whole object after the patch, hidden fields included. `null` after a denial.
    pub object: Value,
}

/// Takes one request through trimming, `mutator` and patching as the server does, with no socket.
///
/// `request` is an AdmissionReview, such as one that `--record` kept, or just its `request`
/// field, of which only `operation` is required. The mutator's error is returned as it is.
///
/// ```
/// use hooktrim::{Request, Rules};
/// use serde_json::json;
///
/// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
/// let label = |mut request: Request| async move {
///     request.object.as_mut().ok_or("no object")?.set("/metadata/labels/team", "shop")?;
///     Ok(request.allow())
/// };
/// let request = json!({"operation": "CREATE", "object": {"metadata": {"name": "web"}}});
/// let admission = hooktrim::admit(&label, request, &Rules::default()).await?;
/// assert_eq!(admission.object["metadata"]["labels"], json!({"team": "shop"}));
/// # Ok(()) }
/// ```
pub async fn admit(
    mutator: &impl Mutator,
    request: impl Serialize,
    rules: &Rules,
) -> Result<Admission, BoxError> {
    let review = &review(request, rules)?;
    let deadline = Instant::now() + DEFAULT_TIMEOUT;
    let ask = |view| async move {
        let request = AdmissionRequest::read(review, view).map_err(|cause| {
            ErrorKind::Malformed.error(format_args!("not a usable review: {cause}"))
        })?;
        let Response(decision) = mutator.mutate(Request::new(request, deadline)).await?;
        let reply = decision.into_reply(review, view)?;
        let sent = reply.and_then(|reply| Ok(review.rewrite(&reply, view)?.body.unwrap_or(reply)));
        Ok::<_, BoxError>(sent)
    };
    let reply = match ask(review.first_view()).await? {
        Ok(reply) => reply,
        Err(_) => ask(View::Original).await??,
    };
    Admission::read(review, &reply)
}

/// What the API server gives a webhook whose configuration does not say.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// `request` is a review, or just its `request` field.
pub(super) fn review(request: impl Serialize, rules: &Rules) -> Result<Review, BoxError> {
    let mut body = serde_json::to_value(request)?;
    if body["kind"] != KIND {
        body = json!({"kind": KIND, "apiVersion": "admission.k8s.io/v1", "request": body});
    }
    let rules = Arc::new(rules.clone());
    Ok(Review::read(body.to_string().into(), |_| &rules)?)
}

impl Admission {
    /// `reply` is what the API server gets for `review`.
    pub(super) fn read(review: &Review, reply: &[u8]) -> Result<Self, BoxError> {
        let Answer { object, status, warnings, audit_annotations } =
            Answer::read(review, View::Original, reply)?;
        Ok(Self {
            allowed: object.is_some(),
            code: status["code"].as_u64().and_then(|code| code.try_into().ok()),
            message: status["message"].as_str().map(str::to_owned),
            reason: status["reason"].as_str().map(str::to_owned),
            causes: Option::deserialize(&status["details"]["causes"])?.unwrap_or_default(),
            warnings,
            audit_annotations,
            patch: Patch::read(review.patch_in(reply)?.unwrap_or("[]".into()))?,
            object: object.map_or(Ok(Value::Null), |it| serde_json::from_slice(&it.to_bytes()))?,
        })
    }
}
