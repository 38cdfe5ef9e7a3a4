//! The labels that come from requests, and the cap on them.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use metrics::Histogram;

use super::registry::Labels;
use crate::engine::review::Facts;
use crate::engine::rules::mask_path;
use crate::proxy::sync::Locked;

/// What kind of request this is. What is not a review has only a path.
#[derive(Clone, Copy, Default, Hash)]
pub(crate) struct RouteLabels<'a> {
    pub(crate) path: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) operation: &'a str,
    pub(crate) subresource: &'a str,
}

impl<'a> RouteLabels<'a> {
    pub(crate) fn of(path: &'a str, facts: &'a Facts) -> Self {
        Self {
            path,
            kind: &facts.kind,
            operation: &facts.operation,
            subresource: &facts.sub_resource,
        }
    }
}

/// How an exchange ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Outcome {
    /// Allowed, with a patch.
    Patched,
    /// Allowed as it is.
    Unchanged,
    Denied,
    /// The reply was an HTTP error or could not be understood, and went back as it came.
    Relayed,
    /// Streamed to the webhook, or to the service of a library's user.
    Passthrough,
    /// A 4xx of the proxy's own.
    Refused,
    /// A 5xx of the proxy's own, other than a timeout.
    Failed,
    Timeout,
    /// The client left first.
    Cancelled,
}

impl Outcome {
    const COUNT: usize = Self::Cancelled as usize + 1;

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Patched => "patched",
            Self::Unchanged => "unchanged",
            Self::Denied => "denied",
            Self::Relayed => "relayed",
            Self::Passthrough => "passthrough",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
        }
    }
}

/// One set of labels that are safe to show, with its series.
pub(crate) struct Route {
    pub(crate) path: Box<str>,
    pub(crate) kind: Box<str>,
    pub(crate) operation: Box<str>,
    subresource: Box<str>,
    durations: [OnceLock<Histogram>; Outcome::COUNT],
}

impl Route {
    pub(super) fn duration(
        &self,
        outcome: Outcome,
        register: impl FnOnce(Labels) -> Histogram,
    ) -> &Histogram {
        self.durations[outcome as usize].get_or_init(|| {
            register(&[
                ("path", &self.path),
                ("kind", &self.kind),
                ("operation", &self.operation),
                ("subresource", &self.subresource),
                ("outcome", outcome.label()),
            ])
        })
    }

    fn new(labels: RouteLabels) -> Arc<Self> {
        Arc::new(Self {
            path: plain(labels.path).into(),
            kind: plain(labels.kind).into(),
            operation: plain(labels.operation).into(),
            subresource: plain(labels.subresource).into(),
            durations: Default::default(),
        })
    }
}

/// Reviews and other traffic have a cap each, so that a port scanner cannot crowd reviews out.
#[derive(Default)]
pub(super) struct Routes {
    reviews: Capped<100>,
    others: Capped<20>,
}

impl Routes {
    pub(super) fn get(&self, labels: RouteLabels) -> Arc<Route> {
        // Masked first, so that paths which are shown as one count as one.
        let path = mask_path(labels.path);
        let labels = RouteLabels { path: &path, ..labels };
        if labels.kind.is_empty() {
            self.others.get(labels, RouteLabels { path: OTHER, ..RouteLabels::default() })
        } else {
            self.reviews.get(
                labels,
                RouteLabels { path: OTHER, kind: OTHER, operation: OTHER, subresource: OTHER },
            )
        }
    }
}

const OTHER: &str = "other";

/// Keyed by the labels' hash, so that a lookup allocates nothing.
#[derive(Default)]
struct Capped<const CAP: usize> {
    known: Mutex<HashMap<u64, Arc<Route>>>,
    overflow: OnceLock<Arc<Route>>,
}

impl<const CAP: usize> Capped<CAP> {
    fn get(&self, labels: RouteLabels, overflow: RouteLabels) -> Arc<Route> {
        let mut known = self.known.locked();
        let key = known.hasher().hash_one(labels);
        match known.get(&key) {
            Some(route) => route.clone(),
            None if known.len() < CAP => known.entry(key).or_insert(Route::new(labels)).clone(),
            None => self.overflow.get_or_init(|| Route::new(overflow)).clone(),
        }
    }
}

fn plain(value: &str) -> &str {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~%:*".contains(&byte);
    if value.len() <= 128 && value.bytes().all(is_plain) { value } else { OTHER }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masked_paths_do_not_use_up_the_limit_on_labels() {
        let routes = Routes::default();
        let shown = |path: &str| {
            routes.get(RouteLabels { path, kind: "Pod", ..RouteLabels::default() }).path.clone()
        };
        for token in 1000..2000 {
            assert_eq!(&*shown(&format!("/mutate/{token}")), "/mutate/*");
        }
        assert_eq!(&*shown("/validate"), "/validate");
    }
}
