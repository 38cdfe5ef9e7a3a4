//! Where a webhook's calls come from.
//!
//! The server counts writes by resource and calls by webhook, but not the one by the other. So the
//! writes are held against the webhook's rules. Selectors and conditions leave no trace in the counts.

use std::collections::BTreeMap;

use serde::Serialize;

use super::configuration::{Call, Resource, Webhook};
use super::kubectl::ApiResource;

/// A kind of write that the server has counted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Write {
    pub to: Resource,
    pub version: String,
    pub operation: &'static str,
}

/// The writes to one resource that a webhook's rules match.
#[derive(Serialize)]
pub struct Source {
    #[serde(flatten)]
    pub resource: Resource,
    pub writes: u64,
    /// Of all the writes that they match, from 0 to 1.
    pub share: f64,
}

/// What `webhooks` match together, largest first.
pub fn sources(
    webhooks: &[&Webhook],
    writes: &BTreeMap<Write, u64>,
    served: &[ApiResource],
) -> Vec<Source> {
    let mut counts = BTreeMap::<&Resource, u64>::new();
    for (write, &count) in writes {
        let Resource { group, resource, subresource } = &write.to;
        // The server shows no webhook a write to the configuration of admission itself.
        if count == 0 || group == "admissionregistration.k8s.io" {
            continue;
        }
        let known = served.iter().find(|known| known.group == *group && known.name == *resource);
        let namespaced = known.is_none_or(|known| known.namespaced);
        let call = Call { operation: write.operation, group, resource, subresource, namespaced };
        for _ in webhooks.iter().filter(|webhook| webhook.is_called_for(call, &write.version)) {
            let sum = counts.entry(&write.to).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    let total: f64 = counts.values().map(|&writes| writes as f64).sum();
    let mut sources = Vec::new();
    for (resource, writes) in counts {
        sources.push(Source { resource: resource.clone(), writes, share: writes as f64 / total });
    }
    sources.sort_by_key(|source| std::cmp::Reverse(source.writes));
    sources
}
