//! Which answers may be given again. All others leave a trace in the webhook that someone reads.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Fate;
use crate::engine::review::{Facts, Reply, Verdict};

/// Whether `reply` allows with nothing to say, but for a patch and audit annotations.
pub fn plain_allow(reply: &[u8], request: &Facts) -> Result<(), Fate> {
    match Reply::read(reply).and_then(|reply| reply.verdict(request)) {
        Ok(Verdict::Allowed { .. }) => {}
        Ok(Verdict::Denied) => return Err(Fate::Denied),
        Ok(Verdict::Refused) => return Err(Fate::Error),
        Err(_) => return Err(Fate::Resend),
    }
    let Envelope { response } = serde_json::from_slice(reply).or(Err(Fate::Error))?;
    let code = response.status.and_then(|status| status.code).unwrap_or(0);
    if code >= 500 || response.warnings.is_some_and(|warnings| !warnings.is_empty()) {
        return Err(Fate::Warning);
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
