//! What a mutator is asked.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::response::Verdict;
use super::{Object, Response};
use crate::Error;
use crate::engine::json::{Kind, Node};
use crate::engine::review::{Review, View};

/// An admission request. Edit its `object`, then [`allow`](Self::allow) or [`deny`](Self::deny) it.
#[derive(Debug)]
pub struct Request {
    /// Identifies this call, not the object.
    pub uid: String,
    /// What is being done.
    pub operation: Operation,
    /// The object's API group, which is empty for the core group.
    pub group: String,
    /// The object's version, such as `v1`.
    pub version: String,
    /// The object's kind, such as `Pod`, or `Scale` on the scale subresource.
    pub kind: String,
    /// The resource in the URL, such as `deployments`.
    pub resource: String,
    /// Such as `status` or `exec`, or else empty.
    pub sub_resource: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// Empty while the server has yet to generate it.
    pub name: String,
    /// If set, nothing will be stored, and the mutator must have no side effects.
    pub dry_run: bool,
    /// Who is asking.
    pub user: User,
    /// The trimmed object. There is none on DELETE, and on CONNECT it holds the options.
    pub object: Option<Object>,
    /// The trimmed object as it is stored, on UPDATE and DELETE. Edits to it have no effect.
    pub old_object: Option<Object>,
    /// The `CreateOptions`, `UpdateOptions` or `DeleteOptions`. Edits to them have no effect.
    pub options: Option<Object>,
    /// `object` before any edit.
    shown: Option<Node>,
}

/// What a request does to its object. A PATCH or an apply arrives as `Create` or `Update`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// There is an object and no old one.
    Create,
    /// There are both.
    Update,
    /// There is only the old object.
    Delete,
    /// An exec, attach, port-forward or proxy call.
    Connect,
}

/// The authenticated sender of a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct User {
    /// Such as `system:serviceaccount:default:deployer`.
    pub username: String,
    /// Tells apart two users who had one name at different times.
    pub uid: String,
    /// Such as `system:authenticated`.
    pub groups: Vec<String>,
    /// Whatever else the authenticator knows.
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Request {
    /// Admits the request, with the edits made to `object`.
    pub fn allow(self) -> Response {
        Response::new(Verdict::Allowed { shown: self.shown, edited: self.object })
    }

    /// Refuses the request with code 403. The user sees `message`.
    pub fn deny(self, message: impl Into<String>) -> Response {
        self.deny_with_code(403, message)
    }

    /// Refuses the request with another HTTP code, such as 422.
    pub fn deny_with_code(self, code: u16, message: impl Into<String>) -> Response {
        Response::new(Verdict::Denied { code, message: message.into() })
    }

    pub(crate) fn read(review: &Review, view: View) -> Result<Self, Error> {
        let request = review.request().ok_or_else(|| Error::new("it has no request"))?;
        let (facts, trimmed) = (review.facts(), view == View::Trimmed);
        let present = |node: &Node| (node.kind() == Kind::Object).then(|| node.clone());
        let field = |name| request.field(name).map(|node| node.and_then(present));
        let shown = present(review.object(trimmed)?.trimmed());
        let resource = field("resource")?.unwrap_or_else(Node::empty_object);
        let user = field("userInfo")?.map(|user| serde_json::from_slice(&user.to_bytes()));
        Ok(Self {
            uid: facts.uid.to_string(),
            operation: match facts.operation.as_str() {
                "CREATE" => Operation::Create,
                "UPDATE" => Operation::Update,
                "DELETE" => Operation::Delete,
                "CONNECT" => Operation::Connect,
                _ => return Err(Error::new("its operation is missing or unknown")),
            },
            group: facts.group.to_string(),
            version: facts.version.to_string(),
            kind: facts.kind.to_string(),
            resource: resource.field("resource")?.and_then(Node::as_str).unwrap_or_default().into(),
            sub_resource: facts.sub_resource.to_string(),
            namespace: facts.namespace.to_string(),
            name: facts.name.to_string(),
            dry_run: facts.dry_run,
            user: user
                .transpose()
                .map_err(|_| Error::new("its userInfo is malformed"))?
                .unwrap_or_default(),
            object: shown.clone().map(Object::new),
            old_object: present(review.old_object(trimmed)?.trimmed()).map(Object::new),
            options: field("options")?.map(Object::new),
            shown,
        })
    }
}
