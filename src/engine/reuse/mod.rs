//! When two reviews ask the same question, and how an answer to one becomes an answer to the other.
//!
//! Two pods of a ReplicaSet differ in their uid and in the name of their token volume:
//!
//! ```text
//! first    "uid":"1f…"   "volumes":[{"name":"kube-api-access-5d944",…}]
//! second   "uid":"9c…"   "volumes":[{"name":"kube-api-access-xq7zt",…}]
//! ```
//!
//! With those values set aside they are one [`Question`]. If the patch for the first mounts
//! `kube-api-access-5d944` in a sidecar, its [`Template`] gives the second a patch that mounts
//! `kube-api-access-xq7zt`.

mod clock;
mod fate;
mod made_up;
mod plain;
mod question;
mod template;
#[cfg(test)]
mod tests;

pub use self::fate::Fate;
pub use self::made_up::{MadeUp, NAME_ALPHABET};
pub use self::plain::plain_allow;
pub use self::question::{Digest, Question};
pub use self::template::{Agreement, Template};
