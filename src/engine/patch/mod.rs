//! JSON Patch: applied as kube-apiserver applies it, and derived again as small as it can be.

mod align;
mod ancestors;
mod apply;
mod diff;
mod edits;
mod follow;
mod guard;
mod hidden;
mod lcs;
mod numbers;
mod op;
mod protect;
mod restore;
mod split;

pub use ancestors::Ancestors;
pub use apply::apply;
pub use diff::{Diff, diff};
pub use follow::follow;
pub use guard::{guard_elements, guard_version};
pub use hidden::Hidden;
pub use numbers::{has_fragile_numbers, undo_rounding};
pub use op::{Op, adds_values, parse};
pub use protect::protect;

use crate::engine::json::{Malformed, TreeError};

/// Why an answer about the trimmed object cannot stand for an answer about the whole one.
///
/// A doubt is always safe: the webhook is asked again with the original bytes, and kube-apiserver
/// judges that answer itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResendReason {
    #[error("the reply or its patch cannot be read")]
    Unreadable,
    #[error("the patch does not apply")]
    PatchFailed,
    #[error("the patch has an op on or from a hidden field")]
    HiddenField,
    #[error("the patch writes a value that holds a hidden field")]
    HiddenOverwritten,
    #[error("the patch copies or moves the ancestor of a hidden field")]
    AncestorMoved,
    #[error("the parent of a hidden field is gone")]
    ParentGone,
    #[error("an array element that holds a hidden field did not come back as it was")]
    IdentityUnclear,
    #[error("the derived patch would hold a value of a Secret that the webhook's does not")]
    SecretValue,
    #[error("the patch costs too much to work out")]
    TooCostly,
    #[error("the derived patch failed its check")]
    CheckFailed,
    #[error("the reply is larger than the limit")]
    ReplyTooLarge,
    #[error("the memory budget has no room for the reply")]
    MemoryBudget,
}

impl ResendReason {
    /// Whether the patch wrote to, read or moved what was hidden. A webhook that does so once is
    /// likely to do so again.
    pub fn touches_hidden(self) -> bool {
        matches!(
            self,
            Self::HiddenField
                | Self::HiddenOverwritten
                | Self::AncestorMoved
                | Self::ParentGone
                | Self::IdentityUnclear
        )
    }

    /// The value of the `reason` label.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Unreadable => "unreadable_reply",
            Self::PatchFailed => "patch_failed",
            Self::HiddenField => "hidden_member",
            Self::HiddenOverwritten => "hidden_overwritten",
            Self::AncestorMoved => "ancestor_moved",
            Self::ParentGone => "parent_gone",
            Self::IdentityUnclear => "identity_unclear",
            Self::SecretValue => "secret_value",
            Self::TooCostly => "too_costly",
            Self::CheckFailed => "check_failed",
            Self::ReplyTooLarge => "reply_too_large",
            Self::MemoryBudget => "memory_budget",
        }
    }
}

impl From<Malformed> for ResendReason {
    fn from(_: Malformed) -> Self {
        Self::Unreadable
    }
}

impl From<TreeError> for ResendReason {
    fn from(error: TreeError) -> Self {
        match error {
            TreeError::Malformed(_) => Self::Unreadable,
            TreeError::TooCostly => Self::TooCostly,
        }
    }
}
