"""The programs in examples/, and the README's, behind a real kube-apiserver."""

import re
import subprocess
import sys

import pytest

from harness.api import MERGE
from harness.objects import PODS, corpus_object
from harness.peers import listening
from harness.process import free_address
from harness.proxy import start_hooktrim
from harness.tools import ROOT, cargo_build, example_binary

DRY_RUN = "?dryRun=All"


@pytest.fixture
def serve(cluster, certs, running):
    """Starts a program that calls `Webhook::from_env`, and sends it all writes of a resource."""

    def start(binary, path, resource):
        service = cluster.service()
        environment = {
            "HOOKTRIM_TLS_CERT": str(certs / "tls.crt"),
            "HOOKTRIM_TLS_KEY": str(certs / "tls.key"),
            "HOOKTRIM_LISTEN": str(service.address),
            "HOOKTRIM_ADMIN_LISTEN": str(free_address()),
        }
        running(listening([binary], service.address, environment))
        running(cluster.webhook(service, path, [resource]))

    return start


def test_the_label_example_labels_and_keeps_field_ownership(api, serve):
    pod = corpus_object("pod-create")
    plain = api.create(PODS + DRY_RUN, pod)
    serve(example_binary("label"), "/label", "pods")

    stored = api.create(PODS, pod)
    api.delete(f"{PODS}/{stored['metadata']['name']}")
    assert stored["metadata"]["labels"] == plain["metadata"]["labels"] | {"namespace": "default"}
    assert stored["metadata"]["managedFields"][0]["fieldsV1"] == plain["metadata"]["managedFields"][0]["fieldsV1"]


def test_the_typed_injector_keeps_pod_fields_that_its_type_does_not_know(api, serve):
    # The example is built on the types of an older Kubernetes than the server's.
    manifest = (ROOT / "Cargo.toml").read_text()
    assert int(re.search(r'k8s-openapi = .*"v1_(\d+)"', manifest)[1]) < 34
    rules = [{"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}]
    pod = corpus_object("pod-create")
    pod["spec"]["containers"][0] |= {"restartPolicy": "Never", "restartPolicyRules": rules}
    plain = api.create(PODS + DRY_RUN, pod)["spec"]
    assert plain["containers"][0]["restartPolicyRules"] == rules
    serve(example_binary("sidecar"), "/inject", "pods")

    injected = api.create(PODS + DRY_RUN, pod)["spec"]
    assert injected["containers"].pop(0)["env"] == [{"name": "MESH_ZONE", "value": "default"}]
    assert injected == plain

    denied = api.request("POST", PODS, pod | {"spec": {"hostNetwork": True, "containers": plain["containers"][:1]}})
    assert denied.status == 403
    assert denied.json["message"].endswith("denied the request: a pod on the host's network cannot join the mesh")


def test_the_python_function_annotates_denies_and_lets_a_delete_pass(api, cluster, certs, running):
    address, service = free_address(), cluster.service()
    running(listening([sys.executable, ROOT / "examples/function.py", address.port], address))
    proxy = running(start_hooktrim(certs, "--function", f"http://{address}", listen=service.address))
    running(cluster.webhook(service, "/", ["pods"]))
    pod = corpus_object("pod-create")

    stored = api.create(PODS, pod)
    api.delete(f"{PODS}/{stored['metadata']['name']}")
    assert stored["metadata"]["annotations"]["example.com/created-by"] == "admin"
    assert stored["metadata"]["managedFields"]
    assert proxy.metric("hooktrim_patch_ops_sum", side="sent") == 1

    pod["spec"]["containers"][0]["image"] = "app:latest"
    denied = api.request("POST", PODS, pod)
    assert (denied.status, "needs a fixed image tag" in denied.json["message"]) == (403, True)


def test_the_python_guard_warns_and_keeps_a_label_from_changing(api, cluster, certs, running):
    address, service = free_address(), cluster.service()
    running(listening([sys.executable, ROOT / "examples/guard.py", address.port], address))
    flags = ["--function", f"http://{address}", "--function-input=request"]
    running(start_hooktrim(certs, *flags, listen=service.address))
    running(cluster.webhook(service, "/", ["pods"]))

    created = api.request("POST", PODS, corpus_object("pod-create") | {"metadata": {"name": "guarded"}}).expect_ok()
    assert any("no team label, so nobody is paged for this" in warning for warning in created.warnings)

    def label(team):
        return api.request("PATCH", f"{PODS}/guarded", {"metadata": {"labels": {"team": team}}}, MERGE)

    label("shop").expect_ok()
    denied = label("bank")
    assert (denied.status, denied.json["message"].endswith("the team label must stay shop")) == (403, True)
    api.delete(f"{PODS}/guarded")


def test_the_readme_example_runs_in_a_project_that_depends_on_the_crate_by_git_url(api, serve, tmp_path):
    """Takes the last commit, and the README's own text."""
    readme = (ROOT / "README.md").read_text()
    [program] = re.findall(r"```rust\n(.*?)```", readme, re.DOTALL)
    [dependencies] = re.findall(r"```toml\n(.*?)```", readme, re.DOTALL)
    origin, project = tmp_path / "hooktrim.git", tmp_path / "scratch"
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", origin], check=True)
    subprocess.run(["git", "-C", ROOT, "push", "--quiet", origin, "HEAD:refs/heads/main"], check=True)
    (project / "src").mkdir(parents=True)
    (project / "src/main.rs").write_text(program)
    dependencies = re.sub(r'git = "[^"]*"', f'git = "{origin.as_uri()}"', dependencies)
    # Without debug information, the dependencies are those that are built already.
    head = '[package]\nname = "scratch"\nedition = "2024"\n\n[profile.dev]\ndebug = false\n\n'
    (project / "Cargo.toml").write_text(head + dependencies)
    binary = cargo_build(project, None) / "scratch"
    assert '"indicatif"' not in (project / "Cargo.lock").read_text()

    serve(binary, "/label", "pods")
    assert api.create(PODS + DRY_RUN, corpus_object("pod-create"))["metadata"]["labels"]["namespace"] == "default"
