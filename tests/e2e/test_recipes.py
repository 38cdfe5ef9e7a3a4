"""The commands of docs/deploy.md, run as they stand there, each followed by the owner's next upgrade."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.process import wait_until
from harness.tools import ROOT, Json, hooktrim_binary, tool
from node import IMAGE, WEBHOOK, container_names, new_namespace, output

RECIPES = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.DOTALL)


def recipe(words: str) -> str:
    [found] = [each for each in RECIPES if words in each]
    return found


@dataclass
class Owner:
    """Where the webhook's manifests are, and the commands that apply them without and with the sidecar."""

    source: str
    plain: str
    wrap: str
    upgrade_wrapped: str
    get_out: str


KUSTOMIZE = "kustomize build . | kubectl apply -f -"
DELETE_COMPONENT = f"sed -i '/- hooktrim/d' kustomization.yaml; {KUSTOMIZE}"
HELM = 'helm upgrade --install "$RELEASE" "$CHART" -n "$NAMESPACE"'
KUBECTL_WRAP = recipe("webhook.yaml | kubectl apply")
HELM_3_WRAP = recipe("--post-renderer-args=wrap")
HELM_4_WRAP = recipe("helm plugin install")
TEMPLATE = "chart/templates/webhook.yaml"
OWNERS = {
    "kubectl": Owner(
        "webhook.yaml", "kubectl apply -f webhook.yaml", KUBECTL_WRAP, KUBECTL_WRAP, recipe("apply -f webhook.yaml")
    ),
    "kustomize": Owner("base/webhook.yaml", KUSTOMIZE, recipe("add component"), KUSTOMIZE, DELETE_COMPONENT),
    "helm3": Owner(TEMPLATE, HELM, HELM_3_WRAP, HELM_3_WRAP, recipe("helm rollback")),
    "helm": Owner(TEMPLATE, HELM, HELM_4_WRAP, HELM_4_WRAP.split("\n", 1)[1], recipe("helm rollback")),
}


class Shell:
    """A user's shell in a checkout, with the variables that the page uses."""

    def __init__(self, cluster: Cluster, directory: Path, helm: str) -> None:
        self.directory, self.namespace = directory, new_namespace(cluster.api, "baseline")
        (directory / "bin").mkdir()
        programs = {"hooktrim": hooktrim_binary(), "helm": tool(helm)}
        for name, program in (programs | {name: tool(name) for name in ("kubectl", "kustomize")}).items():
            (directory / "bin" / name).symlink_to(program)
        for name in ("charts", "deploy"):
            shutil.copytree(ROOT / name, directory / name)
        self.variables = {
            "PATH": f"{directory / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "KUBECONFIG": str(cluster.kubeconfig),
            "HELM_DATA_HOME": str(directory / "helm"),
            "IMAGE": IMAGE,
            "NAMESPACE": self.namespace,
            "NAME": "labeler",
            "CONFIGURATION": self.namespace,
            "WEBHOOK": "labeler.example.com",
            "RELEASE": "labeler",
            "CHART": "./chart",
            "VERSION": "1.0.0",
            "REVISION": "1",
        }

    def attempt(self, script: str) -> subprocess.CompletedProcess[str]:
        command, environment = ["bash", "-euo", "pipefail", "-c", script], os.environ | self.variables
        return subprocess.run(command, cwd=self.directory, env=environment, capture_output=True, text=True, check=False)

    def run(self, script: str) -> None:
        output(self.attempt(script))

    def write(self, name: str, text: str) -> None:
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_text(text)


class Installation(Shell):
    """The webhook at version 1, scaled to four replicas by someone other than its owner."""

    def __init__(self, cluster: Cluster, directory: Path, name: str) -> None:
        super().__init__(cluster, directory, "helm3" if name == "helm3" else "helm")
        self.api, self.owner = cluster.api, OWNERS[name]
        self.deployment = f"/apis/apps/v1/namespaces/{self.namespace}/deployments/labeler"
        self.configuration = f"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{self.namespace}"
        self.write("chart/Chart.yaml", "apiVersion: v2\nname: labeler\nversion: 1.0.0\n")
        self.write("base/kustomization.yaml", "resources: [webhook.yaml]\n")
        self.write("kustomization.yaml", "resources: [base]\n")
        self.upgrade(1, self.owner.plain)
        self.run('kubectl -n "$NAMESPACE" scale deployment labeler --replicas=4')

    def upgrade(self, version: int, command: str) -> None:
        text = WEBHOOK.read_text().replace("platform", self.namespace).replace("labeler:1.0", f"labeler:{version}.0")
        text = text.replace("  name: labeler\nwebhooks", f"  name: {self.namespace}\nwebhooks")
        # No pod answers, so it guards its own Deployment only while a test labels the namespace.
        text = text.replace("[CREATE], resources: [configmaps]", "[UPDATE], resources: [deployments]")
        text = text.replace('apiGroups: [""]', "apiGroups: [apps]")
        selector = f"  namespaceSelector: {{matchLabels: {{blocked: {self.namespace}}}}}\n"
        self.write(self.owner.source, text + selector)
        self.run(command)

    def state(self, version: int) -> Json:
        """All that the owner manages, but for the webhook's image, which has to be of `version`."""
        deployment = self.api.get(self.deployment)["spec"]
        image = deployment["template"]["spec"]["containers"][0].pop("image")
        assert (image, deployment["replicas"]) == (f"registry.example.com/labeler:{version}.0", 4)
        service = self.api.get(f"/api/v1/namespaces/{self.namespace}/services/labeler")["spec"]
        return {"deployment": deployment, "service": service, "webhooks": self.api.get(self.configuration)["webhooks"]}


@pytest.mark.parametrize("name", OWNERS)
def test_the_owners_next_upgrade_after_each_recipe_changes_nothing_else(
    cluster: Cluster, tmp_path: Path, request: pytest.FixtureRequest, name: str
) -> None:
    site, owner, is_helm = Installation(cluster, tmp_path, name), OWNERS[name], name.startswith("helm")
    request.addfinalizer(lambda: cluster.api.delete(site.configuration))
    plain = site.state(1)

    live = site.attempt('kubectl -n "$NAMESPACE" get deployment,service -o yaml | hooktrim wrap --image "$IMAGE"')
    route = f"helm upgrade labeler CHART --version VERSION -n {site.namespace}" if is_helm else "`kubectl apply`"
    assert (live.returncode, live.stdout, route in live.stderr) == (2, "", True), live.stderr

    if is_helm:
        site.run(recipe("helm get manifest"))
    site.run(owner.wrap)
    wrapped = site.state(1)
    assert container_names(wrapped["deployment"]["template"]) == ["labeler", "hooktrim"]
    site.upgrade(2, owner.upgrade_wrapped)
    assert site.state(2) == wrapped

    if is_helm:
        refused = site.attempt(f"{owner.upgrade_wrapped.rstrip()} --post-renderer-args=--port=missing")
        # Helm 4 does not show what a plugin writes to stderr.
        assert ("exited with error" if name == "helm" else "no container has a port named missing") in refused.stderr

    get_out_while_blocked(site)
    assert site.state(1 if is_helm else 2) == plain
    site.upgrade(3, owner.plain)
    assert site.state(3) == plain

    wrap_again = owner.upgrade_wrapped if is_helm else owner.wrap
    site.upgrade(1, wrap_again)
    assert site.state(1) == wrapped
    site.run(recipe("hooktrim unwrap"))
    assert site.state(1) == plain
    site.run(owner.get_out)
    site.upgrade(4, owner.plain)
    assert site.state(4) == plain
    site.run(f"{wrap_again.rstrip()} --server-side=false" if name == "helm" else wrap_again)
    assert site.state(4) == wrapped


def get_out_while_blocked(site: Installation) -> None:
    def is_blocked() -> bool:
        return not site.api.request("PUT", f"{site.deployment}?dryRun=All", site.api.get(site.deployment)).ok

    site.run('kubectl label namespace "$NAMESPACE" blocked="$NAMESPACE"')
    wait_until(is_blocked, "the webhook to block its own Deployment")

    site.run(recipe("expression: 'false'"))
    wait_until(lambda: not is_blocked(), "the webhook to be switched off")
    site.run(site.owner.get_out)
    assert site.api.get(site.configuration)["webhooks"][0]["matchConditions"], "new pods would be blocked"

    site.run(recipe("patch: delete"))
    wait_until(is_blocked, "the webhook to be switched on")
    # Stands for its new pods, which would answer.
    site.run('kubectl label namespace "$NAMESPACE" blocked-')
    wait_until(lambda: not is_blocked(), "the webhook to let its Deployment be")


@pytest.mark.parametrize("helm", ["helm", "helm3"])
@pytest.mark.parametrize(("release", "name"), [("hooktrim", "hooktrim"), ("queues", "queues-hooktrim")])
def test_the_next_upgrade_of_the_chart_changes_nothing(
    cluster: Cluster, tmp_path: Path, helm: str, release: str, name: str
) -> None:
    shell = Shell(cluster, tmp_path, helm)
    shell.write("ca.crt", cluster.authority.ca.read_text())

    def state() -> str:
        deployment = cluster.api.get(f"/apis/apps/v1/namespaces/{shell.namespace}/deployments/{name}")
        secret = cluster.api.get(f"/api/v1/namespaces/{shell.namespace}/secrets/{name}-tls")
        return json.dumps([deployment["spec"], secret["data"]])

    shell.run(recipe(f"helm install {release} "))
    installed = state()
    shell.run(f'helm upgrade {release} charts/hooktrim -n "$NAMESPACE" --reuse-values')
    assert state() == installed


def test_a_rendered_chart_keeps_its_replicas_when_the_autoscaler_is_turned_on(cluster: Cluster, tmp_path: Path) -> None:
    shell = Shell(cluster, tmp_path, "helm")
    values = "upstream.url=https://webhook.platform.svc,tls.existingSecret=mine"
    render = f'helm template hooktrim charts/hooktrim -n "$NAMESPACE" --set {values}'
    shell.run(f"{render} | kubectl apply -f -")
    shell.variables["KUBE_EDITOR"] = "sed -i /replicas:/d"
    shell.run('kubectl apply edit-last-applied deployment/hooktrim -n "$NAMESPACE"')
    shell.run(f"{render},autoscaling.enabled=true | kubectl apply -f -")
    assert cluster.api.get(f"/apis/apps/v1/namespaces/{shell.namespace}/deployments/hooktrim")["spec"]["replicas"] == 2
