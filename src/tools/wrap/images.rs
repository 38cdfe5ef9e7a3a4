//! What the manifests of well-known webhooks do not show. Flags override all of it.
//!
//! A webhook needs an entry only for what cannot be read from its manifests. Each fact's source
//! is a path in that project's repository.

use crate::tools::files::Value;

pub struct Image {
    /// The last part of the repository's name, so that any registry matches. A final `*` is any text.
    name: &'static str,
    /// For a name that says too little: one of these stands somewhere in the container's JSON.
    marks: &'static [&'static str],
    /// The flag or variable that sets the port, up to the number, and the port without it.
    pub port: Option<(&'static str, u16)>,
    /// The Secret that the webhook reads through the API.
    pub secret: Option<&'static str>,
    /// The configuration that it makes, or fills in, once it runs.
    pub registers: Option<Registration>,
    /// It makes its certificate in memory, and this is what the user can do about that.
    pub in_memory: Option<&'static str>,
    /// With no setting, it refuses TLS 1.2.
    pub requires_tls_1_3: bool,
}

pub struct Registration {
    pub timeout_seconds: u64,
    pub has_side_effects: bool,
}

/// The facts about a container's image, of which there may be none.
pub fn facts(container: &Value) -> &'static Image {
    let last_part = container["image"].text().rsplit('/').next().unwrap_or_default();
    let name = last_part.split([':', '@']).next().unwrap_or_default();
    let json = container.to_json();
    let matches = |image: &&Image| {
        let has_name = match image.name.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == image.name,
        };
        has_name && (image.marks.is_empty() || image.marks.iter().any(|mark| json.contains(mark)))
    };
    IMAGES.iter().find(matches).unwrap_or(&UNKNOWN)
}

/// Settings that make a webhook keep its certificate in memory, whatever its image is called.
pub const IN_MEMORY_SETTINGS: [(&str, &str); 2] = [
    // cert-manager/cert-manager: pkg/webhook/options/options.go
    (
        "--dynamic-serving-ca-secret-name",
        "replace its --dynamic-serving flags by --tls-cert-file and --tls-private-key-file, \
         with a certificate of yours from a mounted Secret, and put that one's CA in the caBundles",
    ),
    // hashicorp/vault-k8s: subcommand/injector/flags.go
    (
        "AGENT_INJECT_TLS_AUTO",
        "give it a certificate of yours from a Secret, with the values injector.certs.secretName \
         and injector.certs.caBundle of its chart",
    ),
];

const UNKNOWN: Image = Image {
    name: "",
    marks: &[],
    port: None,
    secret: None,
    registers: None,
    in_memory: None,
    requires_tls_1_3: false,
};
const USUAL: Option<Registration> =
    Some(Registration { timeout_seconds: 10, has_side_effects: false });

const IMAGES: &[Image] = &[
    Image {
        name: "aws-load-balancer-controller",
        // kubernetes-sigs/aws-load-balancer-controller: pkg/config/runtime_config.go
        port: Some(("--webhook-bind-port=", 9443)),
        ..UNKNOWN
    },
    Image {
        name: "amazon-eks-pod-identity-webhook",
        // aws/amazon-eks-pod-identity-webhook: main.go
        port: Some(("--port=", 443)),
        ..UNKNOWN
    },
    Image {
        name: "keda-admission-webhooks",
        // kedacore/keda: cmd/webhooks/main.go
        port: Some(("--port=", 9443)),
        ..UNKNOWN
    },
    // open-policy-agent/gatekeeper: the default of --tls-min-version
    Image { name: "gatekeeper", requires_tls_1_3: true, ..UNKNOWN },
    // metallb/metallb: controller/main.go
    Image {
        name: "controller",
        marks: &["metallb", "METALLB_"],
        requires_tls_1_3: true,
        ..UNKNOWN
    },
    // rancher/webhook: pkg/server/server.go
    Image {
        name: "rancher-webhook",
        secret: Some("cattle-webhook-tls"),
        registers: USUAL,
        ..UNKNOWN
    },
    Image {
        name: "controller",
        marks: &["\"proxy-injector\"", "\"sp-validator\""],
        requires_tls_1_3: true,
        // linkerd/linkerd2: controller/cmd/{proxy-injector,sp-validator}/main.go
        port: Some(("-addr=:", 8443)),
        ..UNKNOWN
    },
    Image {
        name: "vpa-admission-controller",
        // kubernetes/autoscaler: vertical-pod-autoscaler/pkg/admission-controller/main.go, for both.
        // Its --webhook-port is the port to register, not the one to listen on.
        port: Some(("--port=", 8000)),
        registers: Some(Registration { timeout_seconds: 30, has_side_effects: false }),
        ..UNKNOWN
    },
    Image {
        name: "kyverno",
        // kyverno/kyverno: pkg/controllers/webhook/controller.go. A policy may ask for up to 30 s.
        registers: Some(Registration { timeout_seconds: 30, has_side_effects: true }),
        ..UNKNOWN
    },
    Image {
        name: "cluster-agent",
        marks: &["datadog", "\"DD_"],
        // DataDog/datadog-agent: the defaults of admission_controller.* in pkg/config, for all three.
        port: Some(("DD_ADMISSION_CONTROLLER_PORT=", 8000)),
        secret: Some("webhook-certificate"),
        registers: USUAL,
        ..UNKNOWN
    },
    Image {
        name: "webhook*",
        marks: &[
            "knative.dev/serving",
            "knative.dev/internal/serving",
            "tektoncd/pipeline",
            "tekton.dev/pipeline",
        ],
        requires_tls_1_3: true,
        // knative/pkg: webhook/env.go
        port: Some(("WEBHOOK_PORT=", 8443)),
        // knative/serving and tektoncd/pipeline: cmd/webhook/main.go
        secret: Some("webhook-certs"),
        // knative/pkg: webhook/resourcesemantics
        registers: USUAL,
        ..UNKNOWN
    },
    Image {
        name: "pilot",
        marks: &["\"discovery\""],
        // istio/istio: pilot/pkg/bootstrap/certcontroller.go, and the release notes on istiod-tls
        in_memory: Some(
            "if you give it one in Secret istiod-tls, as istio-csr does, pass --secret istiod-tls; \
             there is no other way, since it rewrites the caBundle that the standalone chart would need",
        ),
        ..UNKNOWN
    },
    Image {
        name: "injector",
        marks: &["dapr", "DAPR_"],
        // dapr/dapr: cmd/injector/app/app.go
        in_memory: Some(
            "there is no way to put hooktrim in front of it: it takes no certificate from a file, \
             and it rewrites the caBundle that the standalone chart would need",
        ),
        ..UNKNOWN
    },
];
