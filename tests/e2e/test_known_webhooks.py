"""The install manifests of well-known webhooks, wrapped with `--image` alone."""

import copy
import json
import re
from contextlib import closing
from http.client import HTTPSConnection
from typing import NamedTuple

import pytest
import yaml

from harness.peers import start_controller_runtime
from harness.process import PATIENCE, free_address
from harness.proxy import hidden_share
from harness.tools import ROOT
from node import IMAGE, admit_pod, hooktrim, new_namespace, output, start_container

USUAL = ("tls.crt", "tls.key")
KNATIVE = ("server-cert.pem", "server-key.pem")


class Server(NamedTuple):
    """What a webhook's own source says of it. `setting` moves it from `port`, and is None if nothing does."""

    service: str
    port: int
    setting: str | None
    secret: str
    keys: tuple[str, str] = USUAL


WEBHOOKS = {
    "aws-load-balancer-controller": [
        Server("aws-load-balancer-webhook-service", 9443, "--webhook-bind-port=", "aws-load-balancer-tls")
    ],
    "cloudnative-pg": [Server("cnpg-webhook-service", 9443, "--webhook-port=", "cnpg-webhook-cert")],
    "datadog": [
        Server(
            "datadog-cluster-agent-admission-controller",
            8000,
            "DD_ADMISSION_CONTROLLER_PORT=",
            "webhook-certificate",
            ("cert.pem", "key.pem"),
        )
    ],
    "eks-pod-identity": [Server("pod-identity-webhook", 443, "--port=", "pod-identity-webhook-cert")],
    "gatekeeper": [Server("gatekeeper-webhook-service", 8443, "--port=", "gatekeeper-webhook-server-cert")],
    "keda": [Server("keda-admission-webhooks", 9443, "--port=", "kedaorg-certs")],
    "knative-serving": [Server("webhook", 8443, "WEBHOOK_PORT=", "webhook-certs", KNATIVE)],
    "kube-prometheus-stack": [
        Server(
            "kps-kube-prometheus-stack-operator",
            10250,
            "--web.listen-address=:",
            "kps-kube-prometheus-stack-admission",
            ("cert", "key"),
        )
    ],
    "kubebuilder": [Server("project-v4-webhook-service", 9443, "--webhook-port=", "webhook-server-cert")],
    "kueue": [Server("kueue-webhook-service", 9443, None, "kueue-webhook-server-cert")],
    "kyverno": [Server("kyverno-svc", 9443, "--webhookServerPort=", "kyverno-svc.kyverno.svc.kyverno-tls-pair")],
    "linkerd": [
        Server("linkerd-sp-validator", 8443, "-addr=:", "linkerd-sp-validator-k8s-tls"),
        Server("linkerd-policy-validator", 9443, "--server-addr=0.0.0.0:", "linkerd-policy-validator-k8s-tls"),
        Server("linkerd-proxy-injector", 8443, "-addr=:", "linkerd-proxy-injector-k8s-tls"),
    ],
    "metallb": [
        Server("metallb-webhook-service", 9443, None, "metallb-webhook-cert"),
        Server("frr-k8s-webhook-service", 19443, "--webhook-port=", "frr-k8s-webhook-server-cert"),
    ],
    "opentelemetry-operator": [
        Server(
            "opentelemetry-operator-webhook",
            9443,
            "--webhook-port=",
            "opentelemetry-operator-controller-manager-service-cert",
        )
    ],
    "tekton-webhook": [Server("tekton-pipelines-webhook", 8443, "WEBHOOK_PORT=", "webhook-certs", KNATIVE)],
    "vpa": [Server("vpa-webhook", 8000, "--port=", "vpa-tls-certs", ("serverCert.pem", "serverKey.pem"))],
}


@pytest.mark.parametrize("file", WEBHOOKS)
def test_a_known_webhook_gets_a_sidecar_that_trims(cluster, outside, tmp_path, file):
    original = (outside / f"manifests/{file}.yaml").read_text()
    wrapped = output(hooktrim("wrap", "--image", IMAGE, stdin=original))
    assert output(hooktrim("wrap", "--image", IMAGE, stdin=wrapped)) == wrapped
    assert output(hooktrim("unwrap", stdin=wrapped)) == original
    assert wrapped.count(f"image: {IMAGE}") == len(WEBHOOKS[file])
    assert ("--tls-min-version=1.3" in wrapped) == (file == "kube-prometheus-stack")

    namespace, objects = new_namespace(cluster.api), load(wrapped)
    for changed in (after for before, after in zip(load(original), objects, strict=True) if before != after):
        metadata = changed["metadata"] | {"namespace": namespace}
        strict = ["create", "--dry-run=server", "--validate=strict", "--filename=-"]
        output(cluster.run("kubectl", *strict, stdin=json.dumps(changed | {"metadata": metadata})))
    for server in WEBHOOKS[file]:
        check_trims(cluster, objects, server, tmp_path / server.service)


@pytest.mark.parametrize(
    ("file", "way_forward"),
    [
        ("cert-manager", "--tls-cert-file and --tls-private-key-file"),
        ("vault-injector", "injector.certs.secretName"),
        ("istiod", "pass --secret istiod-tls"),
        ("dapr", "there is no way"),
    ],
)
def test_a_known_webhook_with_its_certificate_in_memory_is_refused(outside, file, way_forward):
    done = hooktrim("wrap", "--image", IMAGE, outside / f"manifests/{file}.yaml")
    assert (done.returncode, done.stdout) == (2, "")
    [problem] = done.stderr.splitlines()
    assert "makes its certificate in memory" in problem
    assert way_forward in problem


@pytest.mark.parametrize(
    ("file", "server", "added"),
    [
        (
            "cert-manager",
            Server("cert-manager-webhook", 10250, "--secure-port=", "own"),
            {"args": ["--tls-cert-file=/own/tls.crt", "--tls-private-key-file=/own/tls.key"]},
        ),
        (
            "vault-injector",
            Server("vault-agent-injector-svc", 8080, "AGENT_INJECT_LISTEN=:", "own"),
            {
                "env": [
                    {"name": "AGENT_INJECT_TLS_CERT_FILE", "value": "/own/tls.crt"},
                    {"name": "AGENT_INJECT_TLS_KEY_FILE", "value": "/own/tls.key"},
                ]
            },
        ),
        ("istiod", Server("istiod", 15017, None, "istiod-tls"), None),
    ],
)
def test_the_way_forward_for_a_known_webhook_leads_to_a_sidecar_that_trims(
    cluster, outside, tmp_path, file, server, added
):
    objects = load((outside / f"manifests/{file}.yaml").read_text())
    if added:
        pod = behind(objects, server.service)[1]["spec"]
        pod["volumes"] = [{"name": "own", "secret": {"secretName": "own"}}]
        [container] = pod["containers"]
        container["volumeMounts"] = [{"name": "own", "mountPath": "/own"}]
        for key, entries in added.items():
            container[key] = [it for it in container[key] if not re.search("dynamic-serving|TLS_AUTO", str(it))]
            container[key] += entries
    flags = [] if added else ["--secret=istiod-tls"]
    wrapped = output(hooktrim("wrap", "--image", IMAGE, *flags, stdin=yaml.safe_dump_all(objects)))
    check_trims(cluster, load(wrapped), server, tmp_path)


def check_trims(cluster, objects, server, directory):
    """Follows the Service to a sidecar, and runs that on the webhook's Secret before a stand-in for the webhook."""
    target, template = behind(objects, server.service)
    containers = template["spec"]["containers"]
    sidecar, port = next(
        (container, entry["containerPort"])
        for container in containers
        for entry in container.get("ports", [])
        if target in (entry["containerPort"], entry.get("name"))
    )
    assert sidecar["image"] == IMAGE
    assert f"--listen=0.0.0.0:{port}" in sidecar["args"]
    [upstream] = [int(arg.rsplit(":", 1)[1]) for arg in sidecar["args"] if arg.startswith("--upstream=")]
    if server.setting:
        settings = [arg for each in containers for arg in each.get("args", [])]
        settings += [f"{it['name']}={it.get('value')}" for each in containers for it in each.get("env") or []]
        assert port == server.port
        assert f"{server.setting}{upstream}" in settings
    else:
        assert upstream == server.port

    # Only the addresses differ from what was rendered, since many tests share this machine's ports.
    sidecar, webhook = copy.deepcopy(sidecar) | {"name": "hooktrim"}, free_address()
    addresses = {upstream: webhook} | {entry["containerPort"]: free_address() for entry in sidecar["ports"]}
    for entry in sidecar["ports"]:
        entry["containerPort"] = addresses[entry["containerPort"]].port
        entry.pop("hostPort", None)
    sidecar["args"] = [re.sub(r"[\d.]+:(\d+)$", lambda it: str(addresses[int(it[1])]), arg) for arg in sidecar["args"]]
    volumes = [volume for volume in template["spec"]["volumes"] if volume["name"].startswith("hooktrim-")]
    alone = {"metadata": {}, "spec": {"containers": [sidecar], "volumes": volumes}}

    api, namespace = cluster.api, new_namespace(cluster.api)
    assert admit_pod(api, namespace, alone).expect_ok().warnings == []
    pair = cluster.authority.issue(directory)
    data = {key: (pair / name).read_text() for key, name in zip(server.keys, USUAL, strict=True)}
    api.create(f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": server.secret}, "stringData": data})

    review = (ROOT / "tests/data/corpus/pod-create.json").read_bytes()
    with start_controller_runtime(pair, webhook), start_container(api, namespace, alone) as proxy:

        def trims():
            context = cluster.authority.client_context()
            with closing(HTTPSConnection(*proxy.address, context=context, timeout=PATIENCE)) as connection:
                connection.request("POST", "/label", review, {"Content-Type": "application/json"})
                assert json.load(connection.getresponse())["response"]["patch"]
            return proxy.metric("hooktrim_review_bytes_count") > 0

        proxy.process.wait_until(trims, "a review that is not merely relayed")
        assert hidden_share(proxy) > 0.3


def behind(objects, name):
    """The target of a Service's port 443, and the pod template that it selects."""
    [service] = [it["spec"] for it in objects if (it["kind"], it["metadata"]["name"]) == ("Service", name)]
    [target] = [port["targetPort"] for port in service["ports"] if port["port"] == 443]
    templates = [it["spec"]["template"] for it in objects if it["kind"] == "Deployment"]
    [template] = [it for it in templates if service["selector"].items() <= it["metadata"]["labels"].items()]
    return target, template


def load(text):
    class Loader(yaml.CSafeLoader):
        pass

    # To kubectl, a bare `=` is a string.
    Loader.add_constructor("tag:yaml.org,2002:value", lambda _, node: node.value)
    return [each for each in yaml.load_all(text, Loader) if each]
