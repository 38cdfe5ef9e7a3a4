//! Reviews made ready to be sent many times.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use uuid::Uuid;

use super::generate::{Shape, Subject, burst};
use crate::engine::review::Review;
use crate::engine::rules::{ManagedFields, Rules};
use crate::proxy::sampling::Recording;
use crate::tools::files::Value;

/// Reviews that are measured together: those of one file or one directory, or one that was generated.
pub struct Workload {
    pub name: String,
    /// Never empty.
    pub samples: Vec<Arc<Sample>>,
}

impl Workload {
    pub fn generated(name: String, shape: Shape, bytes: usize) -> Self {
        let sample = Sample::new(shape.review(bytes).into()).expect("generated reviews are valid");
        let sample = Sample { is_burst: shape.is_burst(), ..sample };
        Self { name, samples: vec![Arc::new(sample)] }
    }

    pub fn mean_bytes(&self) -> usize {
        self.samples.iter().map(|sample| sample.review.trimmed_len()).sum::<usize>()
            / self.samples.len()
    }
}

/// A review as a dry run, whole or trimmed.
///
/// Its own uid is a placeholder that is never sent. Each request has a fresh one in that place.
pub struct Sample {
    review: Review,
    /// The bytes before the uid.
    head: Bytes,
    /// The bytes after it. They are shared by all requests, so a request costs the same at any size.
    tail: Vec<Bytes>,
    /// Whether it has placeholders for all the values that the server makes up, and not only the uid.
    pub is_burst: bool,
}

impl Sample {
    /// Takes the JSON of an AdmissionReview.
    pub fn new(text: Bytes) -> Result<Self, &'static str> {
        let whole = Arc::new(Rules::default().with_managed_fields(ManagedFields::Keep));
        let read = |text| {
            Review::read(text, |_| &whole).map_err(|_| "this AdmissionReview has a field twice")
        };
        let review = read(Recording::strip(crate::engine::json::compact(text)))?;
        if review.request().is_none() {
            return Err("this AdmissionReview has no request");
        }
        Ok(Self::split(read(review.as_dry_run(&Uuid::new_v4().to_string()))?))
    }

    /// The review of the creation of `object`.
    pub fn creating(object: &Value) -> Result<Self, &'static str> {
        let (Some(api_version), Some(kind)) =
            (object["apiVersion"].as_str(), object["kind"].as_str())
        else {
            return Err(
                "neither an AdmissionReview nor a Kubernetes object: it needs an apiVersion and a kind",
            );
        };
        if api_version.starts_with("admission.k8s.io/") {
            return Err("the kind of a review must be exactly AdmissionReview");
        }
        let subject =
            Subject { api_version, kind, name: object.name(), namespace: object.namespace() };
        Self::new(subject.review(&object.to_json(), None).into())
    }

    pub fn review(&self) -> &Review {
        &self.review
    }

    /// The same review, as a webhook behind these rules would get it.
    pub fn under(&self, rules: &Arc<Rules>) -> Self {
        let review = Review::read(self.review.original().clone(), |_| rules);
        Self { is_burst: self.is_burst, ..Self::split(review.expect("it was read before")) }
    }

    /// The body of one request, and the values that are new in it.
    pub fn request(&self) -> (FreshValues, Vec<Bytes>) {
        let others = if self.is_burst { burst::fresh_values() } else { Vec::new() };
        let fresh = FreshValues { uid: Uuid::new_v4().to_string(), others };
        let mut body = vec![[&self.head, fresh.uid.as_bytes()].concat().into()];
        if self.is_burst {
            let mut tail = self.tail.concat();
            fresh.others.iter().for_each(|(old, new)| replace_all(&mut tail, old, new));
            body.push(tail.into());
        } else {
            body.extend_from_slice(&self.tail);
        }
        (fresh, body)
    }

    /// Turns the reply to one request into a reply to [`Sample::review`], by putting the
    /// placeholders back wherever it quotes a fresh value. Replies can then be compared.
    pub fn normalize(&self, mut reply: Vec<u8>, fresh: &FreshValues) -> Bytes {
        replace_all(&mut reply, &fresh.uid, &self.review.facts().uid);
        if !self.is_burst {
            return reply.into();
        }
        let restore = |text: &mut [u8]| {
            fresh.others.iter().for_each(|(placeholder, new)| replace_all(text, new, placeholder));
        };
        restore(&mut reply);
        // Injectors copy the token volume's name into their patch, which is in base64.
        if let Ok(Some(sent)) = self.review.patch_in(&reply) {
            let mut patch = sent.to_vec();
            restore(&mut patch);
            if patch != sent
                && let Ok(mut parsed) = serde_json::from_slice::<serde_json::Value>(&reply)
                && let Some(field) = parsed.pointer_mut("/response/patch")
            {
                *field = STANDARD.encode(patch).into();
                return parsed.to_string().into();
            }
        }
        reply.into()
    }

    fn split(review: Review) -> Self {
        let (mut tail, placeholder) = (review.trimmed(), review.facts().uid.as_bytes());
        let place = memchr::memmem::find(&tail[0], placeholder)
            .expect("the uid comes before all that can be cut");
        let head = tail[0].split_to(place + placeholder.len()).slice(..place);
        Self { review, head, tail, is_burst: false }
    }
}

/// What one request has in place of its sample's placeholders.
pub struct FreshValues {
    uid: String,
    /// In a burst, each other placeholder with its value.
    others: Vec<(&'static str, String)>,
}

/// `old` and `new` have the same length.
fn replace_all(text: &mut [u8], old: &str, new: &str) {
    let places: Vec<_> = memchr::memmem::find_iter(text, old).collect();
    for place in places {
        text[place..place + new.len()].copy_from_slice(new.as_bytes());
    }
}
