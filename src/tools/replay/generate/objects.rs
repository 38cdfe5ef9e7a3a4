//! Made-up objects that grow with a count. They are written as text to keep the API server's field order.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::fields::owned_by_writer_of;

/// A pod with `variables` environment variables, spread over two containers.
pub fn pod(variables: usize) -> String {
    let labels = r#""labels":{"app.kubernetes.io/name":"sample","team":"shop"}"#;
    let annotations = r#""annotations":{"prometheus.io/scrape":"true"}"#;
    let spec = pod_spec(variables, &PodExtras::default());
    let written = format!(r#"{{"metadata":{{{labels},{annotations}}},"spec":{{{spec}}}}}"#);
    let written = serde_json::from_str(&written).expect("the templates are JSON");
    let entry = managed_fields_entry("kube-controller-manager", "v1", &written);
    let metadata = format!(r#"{IDENTITY},{labels},{annotations},"managedFields":[{entry}]"#);
    format!(
        r#"{{"kind":"Pod","apiVersion":"v1","metadata":{{{metadata}}},"spec":{{{spec}}},"status":{{}}}}"#
    )
}

/// JSON text to add to a pod's spec. Each is empty, or begins with a comma.
#[derive(Default)]
pub struct PodExtras<'a> {
    pub more_volumes: &'a str,
    pub more_mounts: &'a str,
    pub more_in_container: &'a str,
}

/// The fields of the spec of [`pod`], without braces.
pub fn pod_spec(variables: usize, extras: &PodExtras<'_>) -> String {
    let mut rng = Rng::with_seed(SEED);
    let containers = [
        container("app", variables.div_ceil(2), extras, &mut rng),
        container("worker", variables / 2, extras, &mut rng),
    ];
    format!(
        concat!(
            r#""volumes":[{{"name":"config","configMap":{{"name":"sample","defaultMode":420}}}}{}],"containers":[{}],"#,
            r#""restartPolicy":"Always","terminationGracePeriodSeconds":30,"dnsPolicy":"ClusterFirst","#,
            r#""securityContext":{{}},"schedulerName":"default-scheduler","enableServiceLinks":true"#,
        ),
        extras.more_volumes,
        containers.join(",")
    )
}

/// A ConfigMap with one file of `lines` lines. Its managedFields stay tiny.
pub fn config_map(lines: usize) -> String {
    let mut rng = Rng::with_seed(SEED);
    let file: String = (0..lines)
        .map(|line| format!("{}.{line} = \"{}\"\n", word(&mut rng), text(&mut rng)))
        .collect();
    let written = json!({"data": {"settings.toml": file}});
    let entry = managed_fields_entry("kubectl-create", "v1", &written);
    let metadata = format!(r#"{IDENTITY},"managedFields":[{entry}]"#);
    format!(
        r#"{{"kind":"ConfigMap","apiVersion":"v1","metadata":{{{metadata}}},"data":{}}}"#,
        written["data"]
    )
}

/// A custom resource that follows `branch`, with `entries` entries in a status that its controller owns.
pub fn inventory(entries: usize, branch: &str) -> String {
    const API_VERSION: &str = "example.com/v1";
    let mut rng = Rng::with_seed(SEED);
    let items: Map<String, Value> = (0..entries)
        .map(|index| {
            let item = json!({"digest": format!("{:032x}", rng.u128(..)), "ready": true, "source": text(&mut rng)});
            (format!("{}-{index}", word(&mut rng)), item)
        })
        .collect();
    let spec = json!({"spec": {"branch": branch, "url": "https://git.example.com/shop"}});
    let status = json!({"status": {"items": items}});
    let owners = [("gitops", &spec), ("inventory-controller", &status)]
        .map(|(manager, written)| managed_fields_entry(manager, API_VERSION, written));
    format!(
        r#"{{"apiVersion":"{API_VERSION}","kind":"Inventory","metadata":{{"managedFields":[{}],{IDENTITY}}},"spec":{},"status":{}}}"#,
        owners.join(","),
        spec["spec"],
        status["status"],
    )
}

pub const TIME: &str = "2026-01-01T00:00:00Z";
/// Fixed, so that two runs send the same bytes.
const SEED: u64 = 1;
const IDENTITY: &str = r#""name":"sample","namespace":"default""#;

fn container(name: &str, variables: usize, extras: &PodExtras<'_>, rng: &mut Rng) -> String {
    const PROBE: &str = concat!(
        r#"{"httpGet":{"path":"/healthz","port":8080,"scheme":"HTTP"},"#,
        r#""timeoutSeconds":1,"periodSeconds":10,"successThreshold":1,"failureThreshold":3}"#,
    );
    let env: Vec<String> = (0..variables.max(1)).map(|index| variable(index, rng)).collect();
    format!(
        concat!(
            r#"{{"name":"{name}","image":"registry.example.com/shop/{name}:1.4.0","args":["--listen=:8080"],"#,
            r#""ports":[{{"name":"http","containerPort":8080,"protocol":"TCP"}}],"env":[{env}],"#,
            r#""resources":{{"limits":{{"memory":"512Mi"}},"requests":{{"cpu":"100m","memory":"128Mi"}}}},"#,
            r#""volumeMounts":[{{"name":"config","readOnly":true,"mountPath":"/etc/app"}}{more_mounts}],"#,
            r#""livenessProbe":{probe},"readinessProbe":{probe},"terminationMessagePath":"/dev/termination-log","#,
            r#""terminationMessagePolicy":"File","imagePullPolicy":"IfNotPresent"{more}}}"#,
        ),
        name = name,
        env = env.join(","),
        probe = PROBE,
        more_mounts = extras.more_mounts,
        more = extras.more_in_container,
    )
}

fn variable(index: usize, rng: &mut Rng) -> String {
    let name = format!("{}_{}_{index}", word(rng), word(rng)).to_uppercase();
    if index % 5 == 4 {
        format!(
            r#"{{"name":"{name}","valueFrom":{{"secretKeyRef":{{"name":"{}","key":"token"}}}}}}"#,
            word(rng)
        )
    } else {
        format!(r#"{{"name":"{name}","value":"{}"}}"#, text(rng))
    }
}

/// The entry of a manager that wrote these top-level fields, at [`TIME`].
pub fn managed_fields_entry(manager: &str, api_version: &str, written: &Value) -> String {
    format!(
        concat!(
            r#"{{"manager":"{}","operation":"Update","apiVersion":"{}","time":"{}","#,
            r#""fieldsType":"FieldsV1","fieldsV1":{}}}"#,
        ),
        manager,
        api_version,
        TIME,
        owned_by_writer_of(written),
    )
}

fn word(rng: &mut Rng) -> &'static str {
    const WORDS: [&str; 8] =
        ["basket", "coupon", "invoice", "order", "parcel", "price", "refund", "stock"];
    WORDS[usize::from(rng.u8(..8))]
}

fn text(rng: &mut Rng) -> String {
    format!("{}-{}", word(rng), rng.u32(..100_000))
}
