//! A function behind a URL, which is sent an object and answers with the mutated one.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};

use super::call::Call;
use super::reply::Reply;
use super::resources::Resources;
use crate::engine::review::{AdmissionRequest, BadAnswer, Decision, Part, Review, Ruling, Status};
use crate::proxy::fault::{Fault, FunctionError};
use crate::proxy::upstream::Upstream;
use crate::proxy::wire::{NotHeld, Withdrawal};

pub(crate) struct Function {
    pub(crate) upstream: Upstream,
    pub(crate) input: FunctionInput,
}

/// What a function's body is.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum FunctionInput {
    /// The object, or on DELETE the old object
    Object,
    /// The review's `request`, with `object` and `oldObject`
    Request,
}

impl Function {
    /// Holds no tree while it waits: they are built once the answer is in.
    pub(super) async fn ask(
        &self,
        resources: &Resources,
        call: &Call,
        withdrawal: Withdrawal,
    ) -> Result<Reply, Fault> {
        let head = head(&self.upstream, call, &resources.request(call).await?);
        let part = match self.input {
            FunctionInput::Object => Part::Subject,
            FunctionInput::Request => Part::Request,
        };
        let is_absent = call.review.place(part).is_empty();
        let body =
            if is_absent { Bytes::from("null").into() } else { resources.body(call, part)? };
        let mut reply = self.upstream.send(&head, body.unless(withdrawal), resources.retry).await?;

        let status = reply.status();
        if ![StatusCode::OK, StatusCode::NO_CONTENT, StatusCode::FORBIDDEN].contains(&status) {
            return Err(FunctionError::Status(status.as_u16()).into());
        }
        let text = resources.hold(&mut reply).await.map_err(|why| match why {
            NotHeld::TooLarge => FunctionError::TooLarge(resources.budget.max_body).into(),
            NotHeld::NoRoom | NotHeld::Stalled => Fault::NoRoom,
            NotHeld::Broken(error) => Fault::BrokenReply(error),
        })?;
        let (length, warnings) = (text.len(), warnings(reply.headers()));
        let decide = move |_: &Review| {
            let ruling = match status {
                StatusCode::FORBIDDEN => Ruling::Deny(Status::new(403, message(&text))),
                StatusCode::NO_CONTENT => Ruling::Allow { shown: None, edit: None },
                _ => Ruling::returned(text.clone()).map_err(|answer| match answer {
                    BadAnswer::NotAnObject => FunctionError::NotAnObject,
                    BadAnswer::WholeRequest => FunctionError::WholeRequest,
                })?,
            };
            Ok(Decision { warnings, ..ruling.into() })
        };
        resources.reply(call, length, decide, |error| FunctionError::NoPatch(error).into()).await
    }
}

/// One for each header line. Unlike the groups they are prose, so a comma separates nothing.
fn warnings(headers: &HeaderMap) -> Vec<String> {
    let lines = headers.get_all("hooktrim-warning").iter().filter(|line| !line.is_empty());
    lines.map(|line| percent_decode(line.as_bytes()).decode_utf8_lossy().into_owned()).collect()
}

/// Made afresh, so that a client cannot pass off a header as one of the facts.
fn head(function: &Upstream, call: &Call, request: &AdmissionRequest) -> Parts {
    let (mut head, ()) = http::Request::new(()).into_parts();
    (head.method, head.uri) = (Method::POST, function.url().clone());
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for name in [AUTHORIZATION.as_str(), "traceparent", "tracestate", "baggage"] {
        for value in call.head.headers.get_all(name) {
            head.headers.append(name, value.clone());
        }
    }
    let mut tell = |name, values: &[&str]| {
        let encoded = values.iter().map(|it| utf8_percent_encode(it, ESCAPED).to_string());
        // Only visible ASCII is left, which is always a valid value.
        if let Ok(value) = encoded.collect::<Vec<_>>().join(",").try_into() {
            head.headers.insert(HeaderName::from_static(name), value);
        }
    };
    let facts = &request.facts;
    tell("hooktrim-path", &[call.head.uri.path()]);
    tell("hooktrim-uid", &[&facts.uid]);
    tell("hooktrim-operation", &[&facts.operation]);
    tell("hooktrim-group", &[&facts.group]);
    tell("hooktrim-version", &[&facts.version]);
    tell("hooktrim-kind", &[&facts.kind]);
    tell("hooktrim-resource", &[&request.resource]);
    tell("hooktrim-sub-resource", &[&facts.sub_resource]);
    tell("hooktrim-namespace", &[&facts.namespace]);
    tell("hooktrim-name", &[&facts.name]);
    tell("hooktrim-dry-run", &[if facts.dry_run { "true" } else { "false" }]);
    tell("hooktrim-user", &[&request.user.username]);
    tell("hooktrim-user-groups", &Vec::from_iter(request.user.groups.iter().map(|it| &**it)));
    head
}

/// Besides all that is not ASCII. The comma separates groups.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b',');

fn message(body: &[u8]) -> String {
    // An error page should not fill the user's terminal.
    const MAX_LEN: usize = 4096;
    match body.trim_ascii() {
        [] => "denied by the function".to_owned(),
        text => String::from_utf8_lossy(&text[..text.len().min(MAX_LEN)]).into_owned(),
    }
}
