//! What a mutator is asked.

use std::time::Instant;

use super::object::Object;
use super::response::Response;
use crate::engine::json::{Kind, Node, UNLIMITED};
use crate::engine::review::{AdmissionRequest, Cause, Operation, Ruling, Status, User};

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
    /// When the API server stops waiting, and the mutator's future is dropped.
    ///
    /// ```
    /// # use hooktrim::{Request, Rules};
    /// # use serde_json::json;
    /// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
    /// # async fn scan_image() {}
    /// let scan = |request: Request| async {
    ///     let with_time_to_answer = request.deadline - std::time::Duration::from_millis(200);
    ///     Ok(match tokio::time::timeout_at(with_time_to_answer.into(), scan_image()).await {
    ///         Ok(()) => request.allow(),
    ///         Err(_) => request.allow().with_warning("the image was not scanned"),
    ///     })
    /// };
    /// # let admission = hooktrim::admit(&scan, json!({"operation": "DELETE"}), &Rules::default()).await?;
    /// # assert!(admission.warnings.is_empty());
    /// # Ok(()) }
    /// ```
    pub deadline: Instant,
    /// `object` before any edit.
    shown: Option<Node>,
    /// The review's `request`, for the fields that are read only on demand.
    whole: Node,
}

/// A type of object, from [`Request::request_kind`], which has an example.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupVersionKind {
    /// Empty for the core group.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// Such as `Deployment`.
    pub kind: String,
}

/// A collection of objects, from [`Request::request_resource`], which has an example.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupVersionResource {
    /// Empty for the core group.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// Such as `deployments`.
    pub resource: String,
}

impl Request {
    /// Admits the request, with the edits made to `object`.
    pub fn allow(self) -> Response {
        let edit = self.object.map(Object::into_edit);
        Response(Ruling::Allow { shown: self.shown, edit }.into())
    }

    /// Refuses the request with code 403. The user sees `message`.
    pub fn deny(self, message: impl Into<String>) -> Response {
        self.deny_with_code(403, message)
    }

    /// Refuses the request with another HTTP code, such as 422.
    pub fn deny_with_code(self, code: u16, message: impl Into<String>) -> Response {
        Response(Ruling::Deny(Status::new(code, message.into())).into())
    }

    /// Refuses the object as the API server's own validation does: with code 422, the reason
    /// `Invalid`, and causes that kubectl prints field by field.
    ///
    /// ```
    /// # use hooktrim::{Cause, Request, Rules};
    /// # use serde_json::json;
    /// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
    /// let check = |request: Request| async {
    ///     Ok(request.deny_invalid([Cause::invalid("spec.replicas", "must be odd")]))
    /// };
    /// let request = json!({"operation": "CREATE", "kind": {"kind": "Quorum"}, "name": "etcd"});
    /// let denial = hooktrim::admit(&check, request, &Rules::default()).await?;
    /// assert_eq!(denial.message.unwrap(), r#"Quorum "etcd" is invalid: spec.replicas: must be odd"#);
    /// assert_eq!(denial.causes[0].field, "spec.replicas");
    /// # Ok(()) }
    /// ```
    pub fn deny_invalid(self, causes: impl IntoIterator<Item = Cause>) -> Response {
        let status = Status::invalid(self.group, self.kind, self.name, Vec::from_iter(causes));
        Response(Ruling::Deny(status).into())
    }

    /// The type that the client sent. Under `matchPolicy: Equivalent` the API server may have
    /// converted the object from it, to the `group`, `version` and `kind` that the webhook asked for.
    ///
    /// ```
    /// # use hooktrim::{Request, Rules};
    /// # use serde_json::json;
    /// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
    /// let warn = |request: Request| async {
    ///     let sent = request.request_kind();
    ///     Ok(request.allow().with_warning(format!("you sent {}", sent.version)))
    /// };
    /// let request = json!({
    ///     "operation": "DELETE", "kind": {"version": "v2"}, "requestKind": {"version": "v1"},
    /// });
    /// assert_eq!(hooktrim::admit(&warn, request, &Rules::default()).await?.warnings, ["you sent v1"]);
    /// # Ok(()) }
    /// ```
    pub fn request_kind(&self) -> GroupVersionKind {
        let [group, version, kind] = self.as_sent("requestKind", "kind");
        GroupVersionKind { group, version, kind }
    }

    /// The resource in the client's URL. See [`request_kind`](Self::request_kind).
    ///
    /// ```
    /// # use hooktrim::{Request, Rules};
    /// # use serde_json::json;
    /// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
    /// let retire = |request: Request| async {
    ///     let is_retired = request.request_resource().version == "v1alpha1";
    ///     Ok(if is_retired { request.deny("use v1") } else { request.allow() })
    /// };
    /// let request = json!({"operation": "DELETE", "requestResource": {"version": "v1alpha1"}});
    /// assert!(!hooktrim::admit(&retire, request, &Rules::default()).await?.allowed);
    /// # Ok(()) }
    /// ```
    pub fn request_resource(&self) -> GroupVersionResource {
        let [group, version, resource] = self.as_sent("requestResource", "resource");
        GroupVersionResource { group, version, resource }
    }

    /// The three parts of the field `sent`. A review that lacks it, as a test's may, was not converted.
    fn as_sent(&self, sent: &str, converted: &str) -> [String; 3] {
        let field =
            |name| self.whole.field(name, UNLIMITED).ok()?.filter(|it| it.kind() == Kind::Object);
        let parts = field(sent).or_else(|| field(converted));
        let part = |name| Some(parts?.field(name, UNLIMITED).ok()??.as_str()?.into_owned());
        ["group", "version", converted].map(|name| part(name).unwrap_or_default())
    }

    pub(super) fn new(request: AdmissionRequest, deadline: Instant) -> Self {
        let facts = request.facts;
        Self {
            uid: facts.uid.into(),
            operation: request.operation,
            group: facts.group.into(),
            version: facts.version.into(),
            kind: facts.kind.into(),
            resource: request.resource,
            sub_resource: facts.sub_resource.into(),
            namespace: facts.namespace.into(),
            name: facts.name.into(),
            dry_run: facts.dry_run,
            user: request.user,
            object: request.object.clone().map(Object::new),
            old_object: request.old_object.map(Object::new),
            options: request.options.map(Object::new),
            deadline,
            shown: request.object,
            whole: request.whole,
        }
    }
}
