//! A review's `request`, opened for a mutator or a function.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::envelope::{Facts, Review, View};
use super::rewrite::MAX_WORK_BYTES;
use crate::engine::json::{Kind, Node, Room};
use crate::engine::{Error, ErrorKind};

pub struct AdmissionRequest {
    pub facts: Facts,
    pub operation: Operation,
    pub resource: String,
    pub user: User,
    pub object: Option<Node>,
    pub old_object: Option<Node>,
    pub options: Option<Node>,
    /// All of the `request`, untrimmed, for the fields that few callers read.
    pub whole: Node,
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

impl AdmissionRequest {
    pub fn read(review: &Review, view: View) -> Result<Self, Error> {
        let request =
            review.request().ok_or_else(|| ErrorKind::Malformed.error("it has no request"))?;
        let (facts, trimmed) = (review.facts().clone(), view == View::Trimmed);
        let room = &Room::of(MAX_WORK_BYTES);
        let present = |node: &Node| (node.kind() == Kind::Object).then(|| node.clone());
        let field = |name| request.field(name, room).map(|node| node.and_then(present));
        let resource = field("resource")?.unwrap_or_else(Node::empty_object);
        let user = field("userInfo")?.unwrap_or_else(Node::empty_object).to_bytes();
        // The three bytes of an empty group make a `String`, in a list that grows by doubling.
        room.spend(size_of::<String>() * user.len())?;
        let user = serde_json::from_slice(&user)
            .map_err(|_| ErrorKind::Malformed.error("its userInfo is malformed"))?;
        Ok(Self {
            operation: match facts.operation.as_str() {
                "CREATE" => Operation::Create,
                "UPDATE" => Operation::Update,
                "DELETE" => Operation::Delete,
                "CONNECT" => Operation::Connect,
                _ => return Err(ErrorKind::Malformed.error("its operation is missing or unknown")),
            },
            facts,
            resource: resource
                .field("resource", room)?
                .and_then(Node::as_str)
                .unwrap_or_default()
                .into(),
            user,
            object: present(&review.object(trimmed)),
            old_object: present(&review.old_object(trimmed)),
            options: field("options")?,
            whole: request,
        })
    }
}
