//! A function behind a URL, which is sent an object and answers with the mutated one.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::backend::{BoxFuture, Call, Logic};
use super::reply::read_body;
use super::{Fault, HEAVY_REPLY};
use crate::api::{Object, Request};
use crate::engine::json::{Kind, Node};
use crate::engine::review::View;
use crate::proxy::upstream::Upstream;
use crate::proxy::wire::BufferError;

pub(crate) struct Function(pub(crate) Upstream);

/// An answer outside the protocol.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FunctionError {
    #[error("the function answered with status {0}, and not 200, 204 or 403")]
    Status(u16),
    #[error("the function answered 200 with a body that is not a JSON object")]
    NotAnObject,
    #[error("the function's answer is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("no patch can be made from the function's answer")]
    NoPatch(#[source] crate::engine::Error),
}

impl Logic for Function {
    fn serves(&self, _path: &str) -> bool {
        true
    }

    fn answer<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Bytes, Fault>> {
        Box::pin(self.ask(call))
    }

    fn upstream(&self) -> Option<&Upstream> {
        Some(&self.0)
    }
}

impl Function {
    async fn ask(&self, call: Call<'_>) -> Result<Bytes, Fault> {
        let mut request = call.request().await?;
        let mut subject = call.review.subject(call.view == View::Trimmed);
        if subject.is_empty() {
            subject.push("null".into());
        }
        let body = call.proxy.body_of(subject);
        let mut reply = self.0.send(&self.head(&call, &request), body).await?;

        let status = reply.status();
        if ![StatusCode::OK, StatusCode::NO_CONTENT, StatusCode::FORBIDDEN].contains(&status) {
            return Err(FunctionError::Status(status.as_u16()).into());
        }
        let text = read_body(&mut reply, call.proxy).await?.map_err(|error| match error {
            BufferError::TooLarge => FunctionError::TooLarge(call.proxy.max_body).into(),
            BufferError::NoBudget => Fault::NoBudget,
            BufferError::Broken(error) => Fault::BrokenReply(error),
        })?;
        let response = match status {
            StatusCode::FORBIDDEN => request.deny(message(&text)),
            StatusCode::NO_CONTENT => request.allow(),
            _ => {
                let heavy = text.len() > HEAVY_REPLY;
                let (parsed, _) = call.proxy.compute(heavy, || Node::parse(text)).await?;
                let object = parsed.ok().filter(|node| node.kind() == Kind::Object);
                let object = Object::encoded_elsewhere(object.ok_or(FunctionError::NotAnObject)?);
                // What is being deleted cannot be changed.
                request.object = request.object.and(Some(object));
                request.allow()
            }
        };
        call.reply(response).await?.map_err(|error| FunctionError::NoPatch(error).into())
    }

    /// Made afresh, so that a client cannot pass off a header as one of the facts.
    fn head(&self, call: &Call<'_>, request: &Request) -> Parts {
        let (mut head, ()) = http::Request::new(()).into_parts();
        (head.method, head.uri) = (Method::POST, self.0.url().clone());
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
        tell("hooktrim-path", &[call.head.uri.path()]);
        tell("hooktrim-uid", &[&request.uid]);
        tell("hooktrim-operation", &[&call.review.facts().operation]);
        tell("hooktrim-group", &[&request.group]);
        tell("hooktrim-version", &[&request.version]);
        tell("hooktrim-kind", &[&request.kind]);
        tell("hooktrim-resource", &[&request.resource]);
        tell("hooktrim-sub-resource", &[&request.sub_resource]);
        tell("hooktrim-namespace", &[&request.namespace]);
        tell("hooktrim-name", &[&request.name]);
        tell("hooktrim-dry-run", &[if request.dry_run { "true" } else { "false" }]);
        tell("hooktrim-user", &[&request.user.username]);
        tell("hooktrim-user-groups", &Vec::from_iter(request.user.groups.iter().map(|it| &**it)));
        head
    }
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
