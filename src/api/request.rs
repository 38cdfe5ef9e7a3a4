//! What a mutator is asked.

use super::object::Object;
use super::response::Response;
use crate::engine::json::Node;
use crate::engine::review::{AdmissionRequest, Operation, Ruling, User};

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

impl Request {
    /// Admits the request, with the edits made to `object`.
    pub fn allow(self) -> Response {
        Response(
            Ruling::Allow { shown: self.shown, edit: self.object.map(Object::into_edit) }.into(),
        )
    }

    /// Refuses the request with code 403. The user sees `message`.
    pub fn deny(self, message: impl Into<String>) -> Response {
        self.deny_with_code(403, message)
    }

    /// Refuses the request with another HTTP code, such as 422.
    pub fn deny_with_code(self, code: u16, message: impl Into<String>) -> Response {
        Response(Ruling::Deny { code, message: message.into() }.into())
    }

    pub(super) fn new(request: AdmissionRequest) -> Self {
        let AdmissionRequest { facts, operation, resource, user, object, old_object, options } =
            request;
        Self {
            uid: facts.uid.into(),
            operation,
            group: facts.group.into(),
            version: facts.version.into(),
            kind: facts.kind.into(),
            resource,
            sub_resource: facts.sub_resource.into(),
            namespace: facts.namespace.into(),
            name: facts.name.into(),
            dry_run: facts.dry_run,
            user,
            object: object.clone().map(Object::new),
            old_object: old_object.map(Object::new),
            options: options.map(Object::new),
            shown: object,
        }
    }
}
