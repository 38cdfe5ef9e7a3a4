//! Which headers cross the proxy.

use http::HeaderMap;
use http::header::{self, HeaderName};

/// Removes the headers that belong to one connection. All others are forwarded as they are.
pub(crate) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if !headers.keys().any(is_hop_by_hop) {
        return;
    }
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let named = connection_options(headers).filter_map(|name| name.parse().ok());
    let standard = headers.keys().filter(|name| is_hop_by_hop(name)).cloned();
    for name in named.chain(standard).collect::<Vec<HeaderName>>() {
        headers.remove(name);
    }
}

/// The protocol that the message asks to switch to, or has switched to.
pub(crate) fn upgrade(headers: &HeaderMap) -> Option<header::HeaderValue> {
    let protocol = headers.get(header::UPGRADE)?;
    let asked = connection_options(headers).any(|option| option.eq_ignore_ascii_case("upgrade"));
    asked.then(|| protocol.clone())
}

pub(crate) fn set_upgrade(headers: &mut HeaderMap, protocol: header::HeaderValue) {
    headers.insert(header::CONNECTION, header::HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, protocol);
}

fn connection_options(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let values = headers.get_all(header::CONNECTION).into_iter();
    values.filter_map(|value| value.to_str().ok()).flat_map(|value| value.split(',')).map(str::trim)
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            // The proxy itself answers `100-continue`, when it starts to read the body.
            | "expect"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}
