//! A sidecar injector on a typed `Pod`. Whatever the type does not know is left as it was.

use hooktrim::{BoxError, Operation, Request, Response, Webhook};
use k8s_openapi::api::core::v1::{Container, EnvVar, Pod};

const SIDECAR: &str = "mesh";

async fn inject(mut request: Request) -> Result<Response, BoxError> {
    let Some(pod) = request.object.as_mut().filter(|_| request.operation == Operation::Create)
    else {
        return Ok(request.allow());
    };
    if pod.get("/spec/hostNetwork")? == Some(true) {
        return Ok(request.deny("a pod on the host's network cannot join the mesh"));
    }
    let injected = pod.edit("", |pod: &mut Pod| {
        let containers = &mut pod.spec.get_or_insert_default().containers;
        let absent = containers.iter().all(|container| container.name != SIDECAR);
        if absent {
            containers.insert(0, sidecar(&request.namespace));
        }
        absent
    })?;
    Ok(request.allow().with_audit_annotation("injected", injected.to_string()))
}

fn sidecar(namespace: &str) -> Container {
    let zone = EnvVar { name: "MESH_ZONE".into(), value: Some(namespace.into()), value_from: None };
    Container {
        name: SIDECAR.into(),
        image: Some("registry.example.com/mesh:1.0.0".into()),
        env: Some(vec![zone]),
        ..Container::default()
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    Ok(Webhook::from_env()?.route("/inject", inject).serve().await?)
}

#[tokio::test]
async fn the_sidecar_goes_first_and_unknown_fields_stay() -> Result<(), BoxError> {
    use serde_json::json;

    let app = json!({"name": "app", "fieldOfNextYear": true});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [app]}});
    let request = json!({"operation": "CREATE", "namespace": "shop", "object": pod});
    let admission = hooktrim::admit(&inject, request, &hooktrim::Rules::default()).await?;

    assert_eq!(admission.object["spec"]["containers"], json!([sidecar("shop"), app]));
    assert_eq!(admission.patch.len(), 1);
    Ok(())
}
