//! A function behind a URL, which is sent an object and answers with the mutated one.

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::Call;
use super::reply::Reply;
use super::webhook::{body_of, read_body};
use crate::engine::json::{Kind, Node};
use crate::engine::review::{AdmissionRequest, Attempt, Edit, Ruling, Status, View};
use crate::proxy::fault::{Fault, FunctionError};
use crate::proxy::resources::HEAVY_REPLY;
use crate::proxy::upstream::Upstream;
use crate::proxy::wire::BufferError;

pub(super) async fn ask(function: &Upstream, call: Call<'_>) -> Result<Attempt<Reply>, Fault> {
    let request = call.request().await?;
    let mut subject = call.review.subject(call.view == View::Trimmed);
    if subject.is_empty() {
        subject.push("null".into());
    }
    let body = body_of(subject, call.resources);
    let mut reply = function.send(&head(function, &call, &request), body, call.retry).await?;

    let status = reply.status();
    if ![StatusCode::OK, StatusCode::NO_CONTENT, StatusCode::FORBIDDEN].contains(&status) {
        return Err(FunctionError::Status(status.as_u16()).into());
    }
    let text = read_body(&mut reply, call.resources).await.map_err(|error| match error {
        BufferError::TooLarge => FunctionError::TooLarge(call.resources.max_body).into(),
        BufferError::NoBudget => Fault::NoBudget,
        BufferError::Broken(error) => Fault::BrokenReply(error),
    })?;
    let ruling = match status {
        StatusCode::FORBIDDEN => Ruling::Deny(Status::new(403, message(&text))),
        StatusCode::NO_CONTENT => Ruling::Allow { shown: None, edit: None },
        _ => {
            let heavy = text.len() > HEAVY_REPLY;
            let (parsed, _) = call.resources.compute(heavy, || Node::parse(text)).await?;
            let object = parsed.ok().filter(|node| node.kind() == Kind::Object);
            let object = object.ok_or(FunctionError::NotAnObject)?;
            let edit = Edit { object, removals: None };
            // What is being deleted cannot be changed.
            Ruling::Allow { edit: request.object.is_some().then_some(edit), shown: request.object }
        }
    };
    call.reply(ruling.into(), |error| FunctionError::NoPatch(error).into()).await
}

/// Made afresh, so that a client cannot pass off a header as one of the facts.
fn head(function: &Upstream, call: &Call<'_>, request: &AdmissionRequest) -> Parts {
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
