"""What `wrap` writes is accepted by a real server, and its sidecar serves that server's calls."""

import base64
import json
from contextlib import ExitStack

import pytest
import yaml

from harness.peers import start_controller_runtime
from harness.process import Address, free_address, wait_until
from node import (
    IMAGE,
    WEBHOOK,
    admit_pod,
    container_names,
    hooktrim,
    new_namespace,
    output,
    route_service,
    start_container,
    store_pair,
    stored_template,
    witnessed_write,
)

TEKTON_FLAGS = ["--workload=tekton-pipelines-webhook", "--port=https-webhook", "--secret=webhook-certs"]


@pytest.mark.parametrize(
    ("file", "flags", "workload", "ports", "pair"),
    [
        (
            "gatekeeper",
            [],
            "gatekeeper-controller-manager",
            (7443, 8443),
            ("gatekeeper-webhook-server-cert", "tls.crt"),
        ),
        ("kubebuilder", [], "project-v4-controller-manager", (9443, 7443), ("webhook-server-cert", "tls.crt")),
        (
            "tekton-webhook",
            TEKTON_FLAGS,
            "tekton-pipelines-webhook",
            (7443, 8443),
            ("webhook-certs", "server-cert.pem"),
        ),
    ],
)
def test_a_real_webhook_is_wrapped_into_what_the_server_accepts(
    cluster, api, outside, file, flags, workload, ports, pair
):
    original = (outside / f"manifests/{file}.yaml").read_text()
    wrapped = output(hooktrim("wrap", "--image", IMAGE, *flags, stdin=original))
    assert output(hooktrim("wrap", "--image", IMAGE, *flags, stdin=wrapped)) == wrapped
    assert output(hooktrim("unwrap", stdin=wrapped)) == original

    documents = zip(original.split("\n---\n"), wrapped.split("\n---\n"), strict=True)
    [deployment] = [yaml.safe_load(after) for before, after in documents if before != after]
    assert deployment["metadata"]["name"] == workload
    template = deployment["spec"]["template"]
    sidecar, secret = template["spec"]["containers"][-1], template["spec"]["volumes"][-1]["secret"]
    expected = {f"--listen=0.0.0.0:{ports[0]}", f"--upstream=https://127.0.0.1:{ports[1]}", "--managed-fields=owners"}
    assert expected <= set(sidecar["args"])
    assert (secret["secretName"], secret["items"][0]["key"]) == pair

    # The server does not know cert-manager's kinds, and those documents are unchanged.
    known = [text for text in wrapped.split("\n---\n") if not text.startswith("apiVersion: cert-manager.io/")]
    api.request("POST", "/api/v1/namespaces", {"metadata": {"name": deployment["metadata"]["namespace"]}})
    strict = ["apply", "--server-side", "--dry-run=server", "--validate=strict", "--filename=-"]
    assert f"deployment.apps/{workload}" in output(cluster.run("kubectl", *strict, stdin="\n---\n".join(known)))

    restricted = new_namespace(api)
    assert admit_pod(api, restricted, template).expect_ok().warnings == []
    alone = {"containers": [sidecar], "volumes": template["spec"]["volumes"]}
    admit_pod(api, restricted, {"metadata": {}, "spec": alone}).expect_ok()
    del sidecar["securityContext"]
    assert b"violates PodSecurity" in admit_pod(api, restricted, {"metadata": {}, "spec": alone}).body


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("vault-injector", "makes its certificate in memory (AGENT_INJECT_TLS_AUTO)"),
        ("tekton-webhook", "pass --workload"),
    ],
)
def test_a_real_webhook_that_cannot_be_wrapped_as_it_is_gets_the_reason(outside, file, reason):
    done = hooktrim("wrap", "--image", IMAGE, outside / f"manifests/{file}.yaml")
    assert (done.returncode, done.stdout) == (2, "")
    assert reason in done.stderr


@pytest.mark.parametrize("mode", ["--server-side=false", "--server-side=true"])
@pytest.mark.parametrize("flags", [[], ["--take-number"]])
def test_applying_the_original_file_undoes_applying_the_wrapped_one(cluster, api, mode, flags):
    namespace = new_namespace(api)
    original = WEBHOOK.read_text().replace("platform", namespace)
    wrapped = output(hooktrim("wrap", "--image", IMAGE, *flags, stdin=original))

    def apply(text):
        deployment = text.split("---\n")[1]
        output(cluster.run("kubectl", "apply", mode, "--filename=-", stdin=deployment))
        return stored_template(api, namespace, "labeler")

    before = apply(original)
    webhook, sidecar = apply(wrapped)["spec"]["containers"]
    assert [port["name"] for port in webhook["ports"] + sidecar["ports"]] == [
        "hooktrim-origin",
        "https",
        "hooktrim-admin",
    ]
    assert apply(original) == before


def test_a_webhook_that_blocks_its_own_repair_can_be_switched_off(cluster, api):
    """The way out that docs/deploy.md gives."""
    namespace = new_namespace(api)
    text = WEBHOOK.read_text().replace("platform", namespace)
    _, deployment, configuration = yaml.safe_load_all(output(hooktrim("wrap", "--image", IMAGE, stdin=text)))
    api.create(f"/apis/apps/v1/namespaces/{namespace}/deployments", deployment)
    everything = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    configuration["webhooks"][0] |= {"rules": [everything], "namespaceSelector": selector}

    def kubectl(*arguments, stdin=None):
        return cluster.run("kubectl", f"--namespace={namespace}", *arguments, stdin=stdin)

    def repair(*flags):
        unwrapped = output(hooktrim("unwrap", stdin=output(kubectl("get", "deployment/labeler", "--output=yaml"))))
        return kubectl("replace", "--filename=-", *flags, stdin=unwrapped)

    output(kubectl("create", "--filename=-", stdin=json.dumps(configuration)))
    try:
        wait_until(lambda: "failed calling webhook" in repair("--dry-run=server").stderr, "the repair to be blocked")
        patch = '[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Ignore"}]'
        output(kubectl("patch", "mutatingwebhookconfiguration/labeler", "--type=json", f"--patch={patch}"))
        wait_until(lambda: repair().returncode == 0, "the repair to pass")
        assert container_names(stored_template(api, namespace, "labeler")) == ["labeler"]
    finally:
        output(kubectl("delete", "mutatingwebhookconfiguration/labeler"))


@pytest.mark.parametrize("by_name", [True, False])
def test_an_installed_webhook_is_wrapped_and_unwrapped_in_place(cluster, api, tmp_path, by_name):
    namespace, port, service_port = new_namespace(api), free_address().port, free_address().port
    pair = store_pair(cluster, namespace, "labeler-tls", "labeler", tmp_path / "pair")
    text = WEBHOOK.read_text().replace("platform", namespace).replace("9443", str(port))
    service, deployment, configuration = yaml.safe_load_all(text)
    service["spec"]["ports"] = [{"port": service_port, "targetPort": "https" if by_name else port}]
    [hook] = configuration["webhooks"]
    hook["clientConfig"]["service"] |= {"port": service_port, "path": "/witness"}
    hook["clientConfig"]["caBundle"] = base64.b64encode(cluster.authority.ca.read_bytes()).decode()
    hook |= {"objectSelector": {"matchLabels": {"for": namespace}}, "timeoutSeconds": 30}

    def kubectl(*arguments, stdin=None):
        return output(cluster.run("kubectl", f"--namespace={namespace}", *arguments, stdin=stdin))

    def filter_live(*command):
        live = kubectl("get", "deployment,service,mutatingwebhookconfiguration", "labeler", "--output=yaml")
        kubectl("replace", "--validate=strict", "--filename=-", stdin=output(hooktrim(*command, stdin=live)))
        return stored_template(api, namespace, "labeler")

    def write_through_a_pod_of(template):
        own_port = int(template["spec"]["containers"][0]["args"][0].removeprefix("--port="))
        with ExitStack() as pod:
            pod.enter_context(start_controller_runtime(pair, Address("127.0.0.1", own_port)))
            if "hooktrim" in container_names(template):
                pod.enter_context(start_container(api, namespace, template))
            pod.enter_context(route_service(api, namespace, "labeler", template))
            return witnessed_write(api, {"for": namespace})

    with ExitStack() as installed:
        kubectl("apply", "--filename=-", stdin="\n".join(map(json.dumps, [service, deployment, configuration])))
        installed.callback(kubectl, "delete", "mutatingwebhookconfiguration/labeler")
        original = stored_template(api, namespace, "labeler")

        rules = tmp_path / "rules.yaml"
        rules.write_text("version: 1\nrules:\n  - drop: [/data]\n")
        ports = [f"--spare-port={free_address().port}", f"--admin-port={free_address().port}"]
        wrap = ["wrap", "--image", IMAGE, *ports, *(["--", "--config", rules] if by_name else [])]
        wrapped = filter_live(*wrap)
        assert container_names(wrapped) == ["labeler", "hooktrim"]
        assert filter_live(*wrap) == wrapped, "a second wrap would roll the pods"

        # In a rollout, the one Service has to reach old pods and new ones.
        assert write_through_a_pod_of(original) == ["saw managedFields: true"]
        assert write_through_a_pod_of(wrapped) == ["saw managedFields: false"]
        assert filter_live("unwrap") == original
