//! Decides which URL each sample is sent to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use crate::engine::rules::{mask_path, path_matches};
use crate::tools::replay::client::Target;
use crate::tools::replay::sample::Input;

/// One URL path, and the samples for it.
pub struct Route {
    /// As the rules will name it, with any token masked.
    pub path: String,
    pub target: Arc<Target>,
    pub inputs: Vec<Input>,
}

/// A recording goes to its own path, and any other sample to each of `given`, the targets of `--url`.
pub async fn assign(
    inputs: &[Input],
    given: &[Arc<Target>],
    connect: impl AsyncFn(&str) -> anyhow::Result<Arc<Target>>,
) -> anyhow::Result<Vec<Route>> {
    let mut routes = BTreeMap::new();
    for target in given {
        let path = mask_path(target.path()).into_owned();
        ensure!(
            !routes.contains_key(&path),
            "two --url have the path {path}, so no rule could tell them apart"
        );
        let inputs = inputs.iter().filter(|input| input.recording.is_none()).cloned().collect();
        routes.insert(path.clone(), Route { path, target: target.clone(), inputs });
    }
    for input in inputs {
        let Some(recording) = &input.recording else { continue };
        let path = mask_path(&recording.path).into_owned();
        if !routes.contains_key(&path) {
            let found = target_for(&path, given, &connect).await;
            let target = found.with_context(|| format!("{} was recorded at {path}", input.name))?;
            routes.insert(path.clone(), Route { path: path.clone(), target, inputs: Vec::new() });
        }
        routes.entry(path).and_modify(|route| route.inputs.push(input.clone()));
    }
    // A URL without a path may be there only to name the host.
    routes.retain(|path, route| path != "/" || !route.inputs.is_empty());
    Ok(routes.into_values().collect())
}

/// The target for a recorded path that no `--url` has.
async fn target_for(
    path: &str,
    given: &[Arc<Target>],
    connect: impl AsyncFn(&str) -> anyhow::Result<Arc<Target>>,
) -> anyhow::Result<Arc<Target>> {
    if path.split('/').any(|segment| segment == "*") {
        let matching: Vec<_> = given.iter().filter(|it| path_matches(path, it.path())).collect();
        let [target] = matching[..] else {
            bail!("pass one --url with that path, and the token in place of the `*`");
        };
        return Ok(target.clone());
    }
    let origins: BTreeSet<_> = given.iter().map(|target| origin(target)).collect();
    let [origin] = Vec::from_iter(origins)[..] else {
        bail!("the --url name several hosts: pass one with that path");
    };
    connect(&format!("{origin}{path}")).await
}

/// Such as `https://127.0.0.1:9443`.
fn origin(target: &Target) -> &str {
    target.url().strip_suffix(&*mask_path(target.path())).unwrap_or(target.url())
}
