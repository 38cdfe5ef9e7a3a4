"""`wrap` from inside Helm 4, Helm 3 and kustomize."""

import json
import os
import subprocess

import pytest
import yaml

from harness.tools import ROOT, hooktrim_binary, tool
from node import IMAGE, WEBHOOK, container_names, hooktrim, new_namespace, output, stored_template

POST_RENDERERS = {
    "helm": ["--post-renderer=hooktrim"],
    "helm3": ["--post-renderer=hooktrim", "--post-renderer-args=wrap"],
}


@pytest.fixture
def their_chart(tmp_path, monkeypatch):
    """A webhook's own chart, on a machine with hooktrim on PATH and no Helm plugins."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/hooktrim").symlink_to(hooktrim_binary())
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("HELM_DATA_HOME", str(tmp_path / "helm"))

    chart = tmp_path / "labeler"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: labeler\nversion: 1.0.0\n")
    # No pod will answer, so the configuration selects nothing.
    text = WEBHOOK.read_text() + "  objectSelector: {matchLabels: {for: nothing}}\n"
    text = text.replace("platform", "'{{ .Release.Namespace }}'")
    text = text.replace("targetPort: https", "targetPort: {{ default 9443 .Values.targetPort }}")
    (chart / "templates/webhook.yaml").write_text(text)
    return chart


@pytest.mark.parametrize("target_port", ["https", 9443])
@pytest.mark.parametrize("program", POST_RENDERERS)
def test_a_release_is_wrapped_by_an_upgrade_and_unwrapped_by_the_next(cluster, api, their_chart, program, target_port):
    namespace = new_namespace(api)

    def helm(*arguments):
        return cluster.run(program, f"--namespace={namespace}", *arguments)

    if program == "helm":
        output(helm("plugin", "install", ROOT / "deploy/helm-plugin"))
    upgrade = ["upgrade", "--install", "labeler", their_chart, f"--set=targetPort={target_port}"]
    wrapping = [*upgrade, *POST_RENDERERS[program], f"--post-renderer-args=--image={IMAGE}"]

    output(helm(*wrapping))
    try:
        wrapped = stored_template(api, namespace, "labeler")
        assert container_names(wrapped) == ["labeler", "hooktrim"]

        output(helm(*upgrade))
        plain = stored_template(api, namespace, "labeler")
        [webhook] = plain["spec"]["containers"]
        assert webhook["ports"] == [{"name": "https", "containerPort": 9443, "protocol": "TCP"}]
        assert "hooktrim" not in json.dumps(plain)

        refused = helm(*wrapping, "--post-renderer-args=--port=missing")
        assert refused.returncode != 0
        # Helm 4 does not show what a plugin writes to stderr.
        assert ("exited with error" if program == "helm" else "no container has a port named missing") in refused.stderr
        assert stored_template(api, namespace, "labeler") == plain

        output(helm(*wrapping))
        assert stored_template(api, namespace, "labeler") == wrapped
    finally:
        output(helm("uninstall", "labeler"))


@pytest.mark.parametrize("program", POST_RENDERERS)
def test_a_policy_whose_configuration_is_a_hook_still_sees_the_managers(cluster, their_chart, program):
    template = their_chart / "templates/webhook.yaml"
    validating = template.read_text().split("---\n")[-1].replace("Mutating", "Validating")
    hook = validating.replace("metadata:\n", "metadata:\n  annotations: {helm.sh/hook: post-install}\n")
    (their_chart / "templates/hook.yaml").write_text(hook)
    if program == "helm":
        output(cluster.run(program, "plugin", "install", ROOT / "deploy/helm-plugin"))
    render = ["template", their_chart, *POST_RENDERERS[program], f"--post-renderer-args=--image={IMAGE}"]
    assert "--managed-fields=owners" in output(cluster.run(program, *render))


def kustomize(directory, manifests, component):
    (directory / "hooktrim").mkdir(exist_ok=True)
    (directory / "hooktrim/kustomization.yaml").write_text(component)
    (directory / "webhook.yaml").write_text(manifests)
    (directory / "kustomization.yaml").write_text("resources: [webhook.yaml]\ncomponents: [hooktrim]\n")
    return subprocess.run([tool("kustomize"), "build", directory], capture_output=True, text=True, check=False)


def by_identity(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


POLICY = """---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: labeler, namespace: platform}
spec: {podSelector: {}, ingress: [{ports: [{port: 9443}]}]}
"""


@pytest.mark.parametrize("file", ["gatekeeper", "kubebuilder", "linkerd", "metallb", None])
def test_the_component_builds_what_wrap_prints(outside, tmp_path, file):
    manifests = (outside / f"manifests/{file}.yaml").read_text() if file else WEBHOOK.read_text() + POLICY
    component = output(hooktrim("wrap", "--image", IMAGE, "--kustomize", stdin=manifests))
    built = output(kustomize(tmp_path, manifests, component))
    assert by_identity(built) == by_identity(output(hooktrim("wrap", "--image", IMAGE, stdin=manifests)))


@pytest.mark.parametrize("flags", [[], ["--take-name"]])
@pytest.mark.parametrize(
    ("old", "new", "builds"),
    [
        ("labeler:1.0", "labeler:2.0", True),
        ("      containers:\n", "      containers:\n        - {name: first, image: first}\n", False),
        ("--port=9443", "--port=9444", False),
        ("containerPort: 9443", "containerPort: 9444", False),
        ("targetPort: https", "targetPort: 9443", False),
        ("secretName: labeler-tls", "secretName: labeler-serving", False),
        ("--cert-dir=/certs", "--cert-dir=/other", False),
        ("      labels: {app: 'labeler'}\n", "      labels: {app: labeler}\n      annotations: {new: one}\n", False),
    ],
)
def test_the_component_fails_the_build_of_a_version_that_it_would_damage(tmp_path, flags, old, new, builds):
    component = output(hooktrim("wrap", "--image", IMAGE, "--kustomize", *flags, WEBHOOK))
    assert old in WEBHOOK.read_text()
    done = kustomize(tmp_path, WEBHOOK.read_text().replace(old, new), component)
    assert (done.returncode == 0, "test failed" in done.stderr) == (builds, not builds), done.stderr


@pytest.mark.parametrize("rule", ["{ports: [{port: 8080}]}", "{ports: [{port: 9443}], from: [{podSelector: {}}]}"])
def test_the_component_opens_only_the_policy_rule_that_it_was_made_for(tmp_path, rule):
    manifests = WEBHOOK.read_text() + POLICY
    component = output(hooktrim("wrap", "--image", IMAGE, "--kustomize", "--take-name", stdin=manifests))
    assert "port: 7443" in output(kustomize(tmp_path, manifests, component))
    assert "test failed" in kustomize(tmp_path, manifests.replace("{ports: [{port: 9443}]}", rule), component).stderr
