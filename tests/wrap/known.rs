//! Facts about well-known images, which their manifests do not show.

use serde_json::json;

use crate::support::{CONTAINER, Manifests, NEW_PORT, POD, SERVICE_PORT};

fn running(image: &str) -> Manifests {
    Manifests::fixed_port().with(CONTAINER, json!({"image": image}))
}

#[test]
fn an_image_is_known_in_any_registry_and_version() {
    for (image, added) in [
        ("public.ecr.aws/eks/aws-load-balancer-controller:v3.5.0", true),
        ("mirror.example.com:5000/aws-load-balancer-controller", true),
        ("aws-load-balancer-controller:v3@sha256:00", true),
        ("example.com/not-aws-load-balancer-controller:1", false),
        ("example.com/aws-load-balancer-controller/other:1", false),
    ] {
        let wrapped = running(image).wrap(NEW_PORT);
        assert_eq!(wrapped.webhook()["args"][1] == "--webhook-bind-port=7443", added, "{image}");
    }
}

#[test]
fn tls_1_3_is_kept_where_it_is_the_default() {
    let gatekeeper = running("mirror.example.com/gatekeeper:v3");
    assert_eq!(gatekeeper.wrap(NEW_PORT).flag("--tls-min-version"), Some("1.3"));
    let lowered = gatekeeper.plus(&format!("{CONTAINER}/args"), json!("--tls-min-version=1.2"));
    assert_eq!(lowered.wrap(NEW_PORT).flag("--tls-min-version"), None);
    assert_eq!(running("example.com/controller").wrap(NEW_PORT).flag("--tls-min-version"), None);
}

#[test]
fn flags_override_the_table() {
    let input = running("aws-load-balancer-controller");
    assert_eq!(input.wrap(&["--port-flag=mine"]).webhook()["args"][1], "--mine=7443");
    assert_eq!(input.wrap(&["--take-name"]).webhook()["args"], json!(["--cert-dir=/certs"]));
}

#[test]
fn a_known_flag_is_not_added_where_something_else_has_set_the_port() {
    let input = running("aws-load-balancer-controller")
        .with(&format!("{CONTAINER}/ports/0"), json!({"containerPort": 10250}));
    assert_eq!(input.wrap(NEW_PORT).flag("--upstream"), Some("https://[$(POD_IP)]:10250"));
}

#[test]
fn a_webhook_that_registers_itself_needs_no_configuration() {
    let container = json!({"args": ["--webhook-port=8000"], "ports": null, "volumeMounts": null});
    let input = |image| {
        running(image)
            .with("/2", json!({"webhooks": []}))
            .with(SERVICE_PORT, json!({"targetPort": 8000}))
            .with(CONTAINER, container.clone())
    };
    let vpa =
        input("registry.k8s.io/autoscaling/vpa-admission-controller:1.7.1").wrap(&["--secret=s"]);
    assert_eq!(vpa.webhook()["args"], json!(["--webhook-port=8000", "--port=7443"]));
    assert_eq!(vpa.webhook()["lifecycle"]["preStop"]["sleep"]["seconds"], 35);

    let datadog = input("gcr.io/datadoghq/cluster-agent:7").wrap(&[]);
    assert_eq!(datadog.secrets(), ["webhook-certificate"]);
    assert_eq!(
        datadog.webhook()["env"],
        json!([{"name": "DD_ADMISSION_CONTROLLER_PORT", "value": "7443"}])
    );

    let azure = input("datadoghq.azurecr.io/cluster-agent:7");
    let mirrored = input("mirror.example.com/cluster-agent:7")
        .with(CONTAINER, json!({"env": [{"name": "DD_SITE", "value": "example.com"}]}));
    for input in [azure, mirrored] {
        assert_eq!(input.wrap(&[]).secrets(), ["webhook-certificate"]);
    }
    input("example.com/cluster-agent:7").refused(&[], "pass --workload");
}

#[test]
fn a_certificate_that_is_known_to_be_in_memory_is_refused_whatever_is_mounted() {
    let istiod = running("docker.io/istio/pilot:1.27.0")
        .with(CONTAINER, json!({"args": ["discovery"]}))
        .with(
            &format!("{POD}/volumes/0/secret"),
            json!({"secretName": "istiod-tls", "optional": true}),
        );
    istiod.refused(&[], "pass --secret istiod-tls");
    assert_eq!(istiod.wrap(&["--secret=istiod-tls", "--allow-new-port"]).secrets(), ["istiod-tls"]);
    running("ghcr.io/dapr/injector:1")
        .with(CONTAINER, json!({"args": null}))
        .refused(&[], "there is no way");
}
