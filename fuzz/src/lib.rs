//! What the fuzz targets share.

use std::sync::{Arc, LazyLock};

use base64::prelude::*;
use hooktrim::internals::Review;
use hooktrim::{ManagedFields, Rules};
use serde_json::Value;

/// The default rules come first.
pub static RULE_SETS: LazyLock<[Arc<Rules>; 4]> = LazyLock::new(|| {
    let owners = Rules::default().with_managed_fields(ManagedFields::Owners);
    [
        Ok(Rules::default()),
        owners.with_drop("/spec/*/*/env"),
        Rules::default().with_keep("/spec/*/*/name"),
        Rules::default().with_drop("status").and_then(|rules| rules.with_protect("/spec/*/*/env")),
    ]
    .map(|rules| Arc::new(rules.unwrap()))
});

pub const ENVELOPE: &str = r#""kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1""#;

pub fn review_of(object: &str, rules: &Arc<Rules>) -> Review {
    let body = format!(r#"{{{ENVELOPE},"request":{{"uid":"u","object":{object}}}}}"#);
    Review::read(body.into(), rules).expect("valid JSON in an envelope is a review")
}

pub fn parse(text: &[u8]) -> Option<Value> {
    serde_json::from_slice(text).ok()
}

/// The patch in a reply that hooktrim wrote.
pub fn patch_in(reply: &Value) -> Vec<u8> {
    let encoded = reply["response"]["patch"].as_str();
    encoded.map_or(b"[]".into(), |encoded| BASE64_STANDARD.decode(encoded).unwrap())
}

pub fn apply(object: &str, patch: &[u8]) -> Option<Vec<u8>> {
    hooktrim::internals::apply(object.to_owned().into(), patch.to_vec().into()).map(Vec::from)
}
