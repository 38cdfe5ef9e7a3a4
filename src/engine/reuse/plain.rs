//! Which answers may be given again. All others leave a trace in the webhook that someone reads.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::engine::review::{Facts, Reply, Verdict};

/// What a reply is instead of a plain allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotPlain {
    Denied,
    /// It has a warning, or a 5xx code, with which some webhooks say that they failed open.
    Warning,
    /// hooktrim cannot read it.
    Unusable,
    /// The API server would refuse it.
    NoVerdict,
}

/// Whether `reply` allows with nothing to say, but for a patch and audit annotations.
pub fn plain_allow(reply: &[u8], request: &Facts) -> Result<(), NotPlain> {
    match Reply::read(reply).and_then(|reply| reply.verdict(request)) {
        Ok(Verdict::Allowed { .. }) => {}
        Ok(Verdict::Denied) => return Err(NotPlain::Denied),
        Ok(Verdict::Refused) => return Err(NotPlain::NoVerdict),
        Err(_) => return Err(NotPlain::Unusable),
    }
    let Envelope { response } = serde_json::from_slice(reply).or(Err(NotPlain::NoVerdict))?;
    let code = response.status.and_then(|status| status.code).unwrap_or(0);
    if code >= 500 || response.warnings.is_some_and(|warnings| !warnings.is_empty()) {
        return Err(NotPlain::Warning);
    }
    Ok(())
}

#[derive(Deserialize)]
struct Envelope {
    response: Response,
}

#[derive(Deserialize)]
struct Response {
    status: Option<Status>,
    warnings: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Status {
    code: Option<i64>,
}
