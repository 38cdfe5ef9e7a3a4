//! The rules of a command that has no log.

use std::sync::Arc;

use crate::engine::rules::{ManagedFields, RuleBook};
use crate::proxy::reload::FileError;
pub(super) use crate::proxy::settings::RuleArgs;

impl RuleArgs {
    /// The rules as they are now, for a command that has no log. Prints any warnings about them.
    pub(super) fn book(self) -> Result<Arc<RuleBook>, FileError> {
        self.book_with(ManagedFields::Drop)
    }

    /// The same, with another default for managedFields.
    pub(super) fn book_with(self, default: ManagedFields) -> Result<Arc<RuleBook>, FileError> {
        let book = self.source(default)?.current();
        print_warnings(&book);
        Ok(book)
    }
}

/// Names each rule that can match or hide nothing.
pub(super) fn print_warnings(book: &RuleBook) {
    for warning in book.warnings() {
        eprintln!("warning: {warning}");
    }
}
