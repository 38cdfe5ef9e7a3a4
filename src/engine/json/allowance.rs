//! Counts the memory that a piece of work spends on trees, and stops it at a limit.
//!
//! A node takes far more memory than the two bytes of a `1,`, so the size of a text bounds nothing.
//! The count belongs to the thread, which lets it cover every text that the work opens. It only
//! grows, so it is never less than the peak.

use std::cell::Cell;

use super::Malformed;

/// The most that a scope is granted. A count above it means that no scope is open.
const MAX_GRANT: usize = usize::MAX / 2;

thread_local! {
    static LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Runs `work`, in which opening a value fails once `bytes` are spent. Gives its result, unless
/// that happened, and how much it spent. Within another such call, it spends from that one's bytes.
pub fn within<T>(bytes: usize, work: impl FnOnce() -> T) -> (Option<T>, usize) {
    let scope = Scope::enter(bytes);
    let result = work();
    ((LEFT.get() > 0).then_some(result), scope.spent())
}

/// Counts memory that is about to be taken. Fails if there is none left.
#[inline]
pub fn spend(bytes: usize) -> Result<(), Malformed> {
    let left = LEFT.get().saturating_sub(bytes);
    LEFT.set(left);
    if left == 0 { Err(Malformed) } else { Ok(()) }
}

/// Puts the outer count back when it is dropped, even by a panic.
struct Scope {
    outer: usize,
    granted: usize,
}

impl Scope {
    fn enter(bytes: usize) -> Self {
        let outer = LEFT.get();
        let granted = bytes.min(outer).min(MAX_GRANT);
        LEFT.set(granted);
        Self { outer, granted }
    }

    fn spent(&self) -> usize {
        self.granted - LEFT.get()
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // Outside any scope nothing is counted, or a long life would use it up.
        LEFT.set(if self.outer > MAX_GRANT { usize::MAX } else { self.outer - self.spent() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_scope_spends_from_the_outer_one() {
        let inner = |limit, bytes| move || within(limit, || spend(bytes).is_ok());
        assert_eq!(within(100, inner(50, 10)), (Some((Some(true), 10)), 10));
        assert_eq!(within(100, inner(50, 60)), (Some((None, 50)), 50));
        assert_eq!(within(100, inner(500, 200)), (None, 100));
        assert_eq!(spend(1 << 30), Ok(()));
        assert_eq!(within(usize::MAX, inner(50, 10)), (Some((Some(true), 10)), 10));
    }
}
