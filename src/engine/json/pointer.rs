//! JSON Pointers (RFC 6901).

use std::borrow::Cow;

/// The decoded tokens of a pointer. As in kube-apiserver, text before the first `/` is ignored,
/// and a `~` that begins no escape stands for itself.
pub fn tokens(pointer: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let mut rest = split_first(pointer).1;
    std::iter::from_fn(move || {
        let token;
        (token, rest) = split_first(rest.get(1..)?);
        Some(unescape(token))
    })
}

/// `text` up to its first `/`, and from there on. For short tokens a loop beats `memchr`.
#[inline]
pub fn split_first(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| byte == b'/').unwrap_or(text.len()))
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

#[inline]
pub fn unescape(token: &str) -> Cow<'_, str> {
    if token.bytes().any(|byte| byte == b'~') {
        return token.replace("~1", "/").replace("~0", "~").into();
    }
    token.into()
}
