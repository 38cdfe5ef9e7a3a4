//! A workload that was read from a cluster is wrapped through its owner, or not at all.

use serde_json::json;

use crate::support::{IMAGE, Manifests, unwrap};

#[test]
fn a_live_workload_is_refused_with_its_owners_route() {
    let helm =
        json!({"meta.helm.sh/release-name": "labels", "meta.helm.sh/release-namespace": "apps"});
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "{}"});
    let flux = |kind| json!({format!("{kind}.toolkit.fluxcd.io/name"): "web", format!("{kind}.toolkit.fluxcd.io/namespace"): "flux"});
    let argo = json!({"argocd.argoproj.io/tracking-id": "my app:apps/Deployment:platform/labeler"});
    for (labels, annotations, advice, command) in [
        (
            json!({}),
            &helm,
            "Helm installed it",
            format!(
                "helm upgrade labels CHART --version VERSION -n apps --reuse-values --post-renderer hooktrim --post-renderer-args=--image={IMAGE}"
            ),
        ),
        (
            flux("helm"),
            &helm,
            "HelmRelease flux/web",
            "helm template labels CHART -n apps | hooktrim wrap --kustomize".into(),
        ),
        (
            flux("kustomize"),
            &applied,
            "Kustomization flux/web",
            "kustomize build SOURCE | hooktrim wrap --kustomize".into(),
        ),
        (
            json!({}),
            &argo,
            "Application my app.",
            "argocd app manifests 'my app' | hooktrim wrap --kustomize".into(),
        ),
        (
            json!({"argocd.argoproj.io/instance": "web"}),
            &applied,
            "Application web.",
            "argocd app manifests web |".into(),
        ),
        (
            json!({}),
            &applied,
            "`kubectl apply` installed it",
            format!("hooktrim wrap FILE... --image={IMAGE} | kubectl apply -f -"),
        ),
        (json!({}), &json!({}), "Nothing says what installed it", "hooktrim wrap FILE...".into()),
    ] {
        let metadata = json!({"uid": "1", "labels": labels, "annotations": annotations});
        let live = Manifests::by_name().with("/1/metadata", metadata);
        let alone = Manifests(json!([live.at("/1")]));
        for words in ["it has a metadata.uid", advice, &command, "add any other flags"] {
            live.refused(&[], words);
            alone.refused(&[], words);
        }
    }
}

#[test]
fn a_live_workload_is_still_unwrapped() {
    let live = |manifests: Manifests| manifests.with("/1/metadata", json!({"uid": "1"}));
    let wrapped = live(Manifests::by_name().wrap(&[]).objects);
    assert_eq!(Manifests::parse(&unwrap(&wrapped.yaml()).success().0), live(Manifests::by_name()));
}
