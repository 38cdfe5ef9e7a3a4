"""The kustomize Component that `wrap --kustomize` prints."""

import subprocess

import pytest
import yaml

from harness.tools import tool
from node import IMAGE, WEBHOOK, hooktrim, output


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
    wrap = ["wrap", "--image", IMAGE, "--allow-new-port"]
    component = output(hooktrim(*wrap, "--kustomize", stdin=manifests))
    built = output(kustomize(tmp_path, manifests, component))
    assert by_identity(built) == by_identity(output(hooktrim(*wrap, stdin=manifests)))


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
