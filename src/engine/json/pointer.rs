//! JSON Pointers (RFC 6901).

use std::borrow::Cow;

/// The decoded tokens of a pointer. As in kube-apiserver, text before the first `/` is ignored,
/// and a `~` that begins no escape stands for itself.
pub fn tokens(pointer: &str) -> impl Iterator<Item = Cow<'_, str>> {
    // With a set of characters, short tokens are found by a loop and not by a call to `memchr`.
    pointer.split(['/']).skip(1).map(unescape)
}

/// Whether RFC 6901 allows the pointer. Pointers that people write are held to this.
pub fn is_strict(pointer: &str) -> bool {
    (pointer.is_empty() || pointer.starts_with('/'))
        && pointer.split('~').skip(1).all(|after| after.starts_with(['0', '1']))
}

pub fn escape(token: &str) -> Cow<'_, str> {
    if token.contains(['~', '/']) {
        return token.replace('~', "~0").replace('/', "~1").into();
    }
    token.into()
}

pub fn unescape(token: &str) -> Cow<'_, str> {
    if token.contains(['~']) {
        return token.replace("~1", "/").replace("~0", "~").into();
    }
    token.into()
}
