//! Defaults and validation. Both are written for v1, to which the API server converts first.

use hooktrim::{BoxError, Cause, Mutator, Request, Response};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

/// Fills in a Queue, with the storage class from the operator's own ConfigMap.
#[derive(Clone)]
pub struct Defaults {
    config_maps: Api<ConfigMap>,
}

impl Defaults {
    pub fn new(client: Client) -> Self {
        Self { config_maps: Api::default_namespaced(client) }
    }

    /// Fails until the ConfigMap can be read.
    pub async fn check(self) -> Result<(), BoxError> {
        self.storage_class().await.map(drop)
    }

    async fn storage_class(&self) -> Result<String, BoxError> {
        let mut data = self.config_maps.get("queue-defaults").await?.data.unwrap_or_default();
        Ok(data.remove("storageClass").ok_or("queue-defaults has no storageClass")?)
    }
}

impl Mutator for Defaults {
    async fn mutate(&self, mut request: Request) -> Result<Response, BoxError> {
        let Some(queue) = &mut request.object else { return Ok(request.allow()) };
        if !queue.contains("/spec/replicas")? {
            queue.set("/spec/replicas", 3)?;
        }
        if !queue.contains(CLASS)? {
            queue.set(CLASS, self.storage_class().await?)?;
            tracing::info!("set the default storage class");
            metrics::counter!("queue_storage_defaults_total").increment(1);
        }
        Ok(request.allow())
    }
}

/// Reports every fault at once, so that the user mends them in one go.
pub async fn validate(request: Request) -> Result<Response, BoxError> {
    let Some(queue) = &request.object else { return Ok(request.allow()) };
    let mut causes = Vec::new();
    if queue.get::<i64>("/spec/replicas")?.is_some_and(|replicas| replicas % 2 == 0) {
        causes.push(Cause::invalid("spec.replicas", "must be odd, so that there is a majority"));
    }
    if !queue.contains("/spec/storage/gibibytes")? {
        causes.push(Cause::required("spec.storage.gibibytes", "has no default"));
    }
    if let Some(old) = &request.old_object
        && old.get::<String>(CLASS)? != queue.get(CLASS)?
    {
        causes.push(Cause::forbidden("spec.storage.class", "cannot be changed"));
    }

    let is_deprecated = request.request_kind().version == "v1alpha1";
    let response = if causes.is_empty() { request.allow() } else { request.deny_invalid(causes) };
    Ok(if is_deprecated { response.with_warning("use example.com/v1") } else { response })
}

const CLASS: &str = "/spec/storage/class";
