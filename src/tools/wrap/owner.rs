//! How to wrap a running workload: through whatever installed it.
//!
//! A change behind that owner's back damages its next upgrade. `kubectl apply` has reset the replicas,
//! Helm 3 has put two containers on one port, and Helm 4 has failed with a conflict.

use shell_words::quote;

use crate::tools::files::Value;

#[derive(Clone, Debug)]
pub struct Route {
    /// Whole sentences that lead up to the command.
    pub advice: String,
    pub command: String,
}

impl Route {
    /// `flags` are those of `wrap`, each already quoted for a shell.
    pub fn of(workload: &Value, flags: &[String]) -> Self {
        let label = |key: &str| workload["metadata"]["labels"][key].text();
        let annotation = |key: &str| workload["metadata"]["annotations"][key].text();
        let flux = |controller: &str| {
            let name = label(&format!("{controller}.toolkit.fluxcd.io/name"));
            let namespace = label(&format!("{controller}.toolkit.fluxcd.io/namespace"));
            (!name.is_empty()).then(|| format!("{namespace}/{name}"))
        };
        let application = match annotation("argocd.argoproj.io/tracking-id").split_once(':') {
            Some((application, _)) => application,
            None => label("argocd.argoproj.io/instance"),
        };
        let release = quote(annotation("meta.helm.sh/release-name"));
        let namespace = quote(annotation("meta.helm.sh/release-namespace"));
        let words = flags.join(" ");
        let component = format!("hooktrim wrap --kustomize {words} > hooktrim/kustomization.yaml");

        // Flux and Argo CD come first, since they leave the marks of Helm or kubectl too.
        let (advice, command) = if let Some(name) = flux("helm") {
            let advice = format!(
                "Flux installs it from HelmRelease {name}. Render its chart with its values, and \
                 copy the `patches` that this writes to spec.postRenderers[0].kustomize.patches."
            );
            (advice, format!("helm template {release} CHART -n {namespace} | {component}"))
        } else if let Some(name) = flux("kustomize") {
            let advice = format!(
                "Flux applies it from Kustomization {name}. Add the Component that this writes \
                 to the `components` of that one's source."
            );
            (advice, format!("kustomize build SOURCE | {component}"))
        } else if !application.is_empty() {
            let advice = format!(
                "Argo CD syncs it as Application {application}. Add the Component that this writes \
                 to the `components` of a kustomization in that one's source."
            );
            (advice, format!("argocd app manifests {} | {component}", quote(application)))
        } else if !annotation("meta.helm.sh/release-name").is_empty() {
            let advice = "Helm installed it, so upgrade the release to its present chart and version, \
                 with a post-renderer. For Helm 4, install the plugin deploy/helm-plugin first. \
                 For Helm 3, make --post-renderer-args=wrap the first argument.";
            let arguments: Vec<_> =
                flags.iter().map(|flag| format!("--post-renderer-args={flag}")).collect();
            let command = format!(
                "helm upgrade {release} CHART --version VERSION -n {namespace} --reuse-values \
                 --post-renderer hooktrim {}",
                arguments.join(" ")
            );
            (advice.to_owned(), command)
        } else {
            let advice = match annotation("kubectl.kubernetes.io/last-applied-configuration") {
                "" => {
                    "Nothing says what installed it. Wrap its manifests, and install them as before."
                }
                _ => "`kubectl apply` installed it, so wrap the files that were applied.",
            };
            (advice.to_owned(), format!("hooktrim wrap FILE... {words} | kubectl apply -f -"))
        };
        Self { advice, command }
    }
}
