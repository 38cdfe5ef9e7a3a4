"""The install manifests of well-known webhooks, wrapped with `--image` and what one refusal asks for."""

import json
import re
from typing import NamedTuple

import pytest
import yaml

from node import IMAGE, await_trimming, hooktrim, label_pod, new_namespace, output, start_sidecar, upstream_port

USUAL = ("tls.crt", "tls.key")
KNATIVE = ("server-cert.pem", "server-key.pem")


class Server(NamedTuple):
    """What a webhook's own source says of it. `setting` moves it from `port`, and is None if nothing does."""

    service: str
    port: int
    setting: str | None
    secret: str
    keys: tuple[str, str] = USUAL
    relays: bool = False


FLINK = Server("flink-operator-webhook-service", 9443, "WEBHOOK_SERVER_PORT=", "webhook-server-cert")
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
    "capsule": [Server("capsule-webhook-service", 9443, "--webhook-port=", "capsule-tls")],
    "connaisseur": [Server("connaisseur-svc", 5000, None, "connaisseur-tls")],
    "flink": [FLINK._replace(relays=True)],
    "karmada": [Server("karmada-webhook", 8443, "--secure-port=", "karmada-webhook-cert")],
    "kubewarden-mtls": [
        Server(
            "kubewarden-controller-webhook-service", 9443, "--webhook-server-port=", "kubewarden-webhook-server-cert"
        )
    ],
    "policy-controller": [Server("webhook", 8443, None, "webhook-certs", KNATIVE)],
    "rancher-webhook-mtls": [Server("rancher-webhook", 9443, "CATTLE_PORT=", "cattle-webhook-tls")],
}
ASKED_FOR = {
    "capsule": ["--workload=capsule-controller-manager", "--port=9443"],
    "connaisseur": ["--allow-new-port"],
    "kueue": ["--allow-new-port"],
    "metallb": ["--allow-new-port"],
    "policy-controller": ["--secret=webhook-certs", "--allow-new-port"],
}
WARNED_OF = {
    "connaisseur": ["only a guess that the certificate is in Secret connaisseur-tls;"],
    "flink": ["only keystore.p12 is mounted", "its strategy is Recreate"],
    "kubewarden-mtls": ["the sidecar only relays"],
    "rancher-webhook-mtls": ["the sidecar only relays"],
}
TLS_1_3 = {"gatekeeper", "knative-serving", "kube-prometheus-stack", "linkerd", "metallb", "tekton-webhook"}
IN_MEMORY = {
    "cert-manager": "--tls-cert-file and --tls-private-key-file",
    "vault-injector": "injector.certs.secretName",
    "istiod": "pass --secret istiod-tls",
    "dapr": "there is no way",
}


@pytest.fixture(scope="module")
def manifests(outside):
    return {file.stem: file.read_text() for file in outside.glob("*manifests/*.yaml")}


def test_every_manifest_is_tried(manifests):
    assert manifests.keys() == {*WEBHOOKS, *IN_MEMORY, "longhorn"}


@pytest.mark.parametrize("file", WEBHOOKS)
def test_a_known_webhook_gets_a_working_sidecar_after_one_refusal_at_most(cluster, labeler, manifests, file):
    original, flags = manifests[file], ASKED_FOR.get(file, [])
    if flags:
        refused = hooktrim("wrap", "--image", IMAGE, stdin=original)
        assert (refused.returncode, refused.stdout) == (2, "")
        for name, _, value in (flag.partition("=") for flag in flags):
            assert re.search(f"pass {name}.*{value}", refused.stderr), refused.stderr
    done = hooktrim("wrap", "--image", IMAGE, *flags, stdin=original)
    wrapped = output(done)
    assert all(words in done.stderr for words in WARNED_OF.get(file, [])), done.stderr
    assert output(hooktrim("wrap", "--image", IMAGE, *flags, stdin=wrapped)) == wrapped
    # Rancher quotes its probes' port name, which becomes a number and comes back without the quotes.
    expected = original.replace('port: "https"', "port: https") if file.startswith("rancher") else original
    assert output(hooktrim("unwrap", stdin=wrapped)) == expected
    assert wrapped.count(f"image: {IMAGE}") == len(WEBHOOKS[file])
    assert ("--tls-min-version=1.3" in wrapped) == (file in TLS_1_3)

    namespace, objects = new_namespace(cluster.api), load(wrapped)
    changed = [after for before, after in zip(load(original), objects, strict=True) if before != after]
    moved = [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in changed]
    strict = ["create", "--dry-run=server", "--validate=strict", "--filename=-"]
    output(cluster.run("kubectl", *strict, stdin="\n".join(map(json.dumps, moved))))
    for server in WEBHOOKS[file]:
        check_serves(cluster, labeler, objects, server)


@pytest.mark.parametrize("file", IN_MEMORY)
def test_a_known_webhook_with_its_certificate_in_memory_is_refused(manifests, file):
    done = hooktrim("wrap", "--image", IMAGE, stdin=manifests[file])
    assert (done.returncode, done.stdout) == (2, "")
    assert "makes its certificate in memory" in done.stderr
    assert IN_MEMORY[file] in done.stderr


@pytest.mark.parametrize(
    "flags", [[], ["--workload=longhorn-manager", "--port=9502", "--secret=longhorn-webhook-tls", "--allow-new-port"]]
)
def test_longhorn_is_refused_for_its_selector(manifests, flags):
    done = hooktrim("wrap", "--image", IMAGE, *flags, stdin=manifests["longhorn"])
    assert (done.returncode, done.stdout) == (2, "")
    assert "Service longhorn-system/longhorn-admission-webhook selects no" in done.stderr


def test_flink_is_trimmed_once_its_pem_files_are_named(cluster, labeler, manifests):
    flags = ["--cert-file=tls.crt", "--key-file=tls.key"]
    wrapped = output(hooktrim("wrap", "--image", IMAGE, *flags, stdin=manifests["flink"]))
    check_serves(cluster, labeler, load(wrapped), FLINK)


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
    cluster, labeler, manifests, file, server, added
):
    objects = load(manifests[file])
    if added:
        pod = behind(objects, server.service)[1]["spec"]
        pod["volumes"] = [{"name": "own", "secret": {"secretName": "own"}}]
        [container] = pod["containers"]
        container["volumeMounts"] = [{"name": "own", "mountPath": "/own"}]
        for key, entries in added.items():
            container[key] = [it for it in container[key] if not re.search("dynamic-serving|TLS_AUTO", str(it))]
            container[key] += entries
    flags = [] if added else ["--secret=istiod-tls", "--allow-new-port"]
    wrapped = output(hooktrim("wrap", "--image", IMAGE, *flags, stdin=yaml.safe_dump_all(objects)))
    check_serves(cluster, labeler, load(wrapped), server)


def check_serves(cluster, labeler, objects, server):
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
    upstream = upstream_port(sidecar)
    if server.setting:
        settings = [arg for each in containers for arg in each.get("command", []) + each.get("args", [])]
        settings += [f"{it['name']}={it.get('value')}" for each in containers for it in each.get("env") or []]
        assert port == server.port
        assert f"{server.setting}{upstream}" in settings
    else:
        assert upstream == server.port

    api, namespace = cluster.api, new_namespace(cluster.api)
    data = {key: (cluster.authority.pair / name).read_text() for key, name in zip(server.keys, USUAL, strict=True)}
    api.create(f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": server.secret}, "stringData": data})
    with start_sidecar(api, namespace, template, sidecar, labeler) as proxy:
        if server.relays:
            label_pod(cluster, proxy)
            assert proxy.metric("hooktrim_review_bytes_count") == 0
        else:
            await_trimming(cluster, proxy)


def behind(objects, name):
    """The target of a Service's only port or its port 443, and the pod template that it selects."""
    [service] = [it["spec"] for it in objects if (it["kind"], it["metadata"]["name"]) == ("Service", name)]
    [target] = [port["targetPort"] for port in service["ports"] if port["port"] == 443 or len(service["ports"]) == 1]
    templates = [it["spec"]["template"] for it in objects if it["kind"] == "Deployment"]
    [template] = [it for it in templates if service["selector"].items() <= it["metadata"]["labels"].items()]
    return target, template


def load(text):
    class Loader(yaml.CSafeLoader):
        pass

    # To kubectl, a bare `=` is a string.
    Loader.add_constructor("tag:yaml.org,2002:value", lambda _, node: node.value)
    return [each for each in yaml.load_all(text, Loader) if each]
