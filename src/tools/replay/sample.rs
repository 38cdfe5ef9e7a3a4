//! Reviews made ready to be sent many times.

use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use super::generate::Subject;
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
    pub fn generated(name: String, review: String) -> Self {
        let sample = Sample::new(review.into()).expect("generated reviews are valid");
        Self { name, samples: vec![Arc::new(sample)] }
    }

    pub fn mean_bytes(&self) -> usize {
        self.samples.iter().map(|sample| sample.review.trimmed_len()).sum::<usize>()
            / self.samples.len()
    }
}

/// A sample, and where it is from.
#[derive(Clone)]
pub struct Input {
    /// Of its file.
    pub name: String,
    pub sample: Arc<Sample>,
    /// `None` for a plain review or object, and for a recording by release 0.1.
    pub recording: Option<Recording>,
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
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let (Some(api_version), Some(kind)) = (text("/apiVersion"), text("/kind")) else {
            return Err(
                "neither an AdmissionReview nor a Kubernetes object: it needs an apiVersion and a kind",
            );
        };
        if api_version.starts_with("admission.k8s.io/") {
            return Err("the kind of a review must be exactly AdmissionReview");
        }
        let [name, namespace] =
            ["/metadata/name", "/metadata/namespace"].map(|it| text(it).unwrap_or_default());
        Self::new(
            Subject { api_version, kind, name, namespace }.review(&object.to_json(), None).into(),
        )
    }

    pub fn review(&self) -> &Review {
        &self.review
    }

    /// The same review, as a webhook behind these rules would get it.
    pub fn under(&self, rules: &Arc<Rules>) -> Self {
        Self::split(
            Review::read(self.review.original().clone(), |_| rules).expect("it was read before"),
        )
    }

    /// A fresh uid, and the body of a request that has it.
    pub fn request(&self) -> (Uid, Vec<Bytes>) {
        let uid = Uid(Uuid::new_v4().to_string());
        let head = [&self.head, uid.0.as_bytes()].concat().into();
        (uid, std::iter::once(head).chain(self.tail.iter().cloned()).collect())
    }

    /// Turns the reply to the request with `uid` into a reply to [`Sample::review`].
    pub fn adopt(&self, mut reply: Vec<u8>, uid: &Uid) -> Bytes {
        let placeholder = self.review.facts().uid.as_bytes();
        let places: Vec<_> = memchr::memmem::find_iter(&reply, &uid.0).collect();
        for place in places {
            reply[place..place + placeholder.len()].copy_from_slice(placeholder);
        }
        reply.into()
    }

    fn split(review: Review) -> Self {
        let (mut tail, placeholder) = (review.trimmed(), review.facts().uid.as_bytes());
        let place = memchr::memmem::find(&tail[0], placeholder)
            .expect("the uid comes before all that can be cut");
        let head = tail[0].split_to(place + placeholder.len()).slice(..place);
        Self { review, head, tail }
    }
}

/// The uid of one request.
pub struct Uid(String);
