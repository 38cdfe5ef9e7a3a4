"""`--tls-dir` between a real kube-apiserver and webhooks whose TLS is hard to stand in for."""

import base64
import json
import os
import secrets
import shutil
import ssl
import subprocess
import sys

import pytest

from harness.certs import Authority
from harness.cluster import start_cluster
from harness.peers import start_controller_runtime
from harness.process import PATIENCE, free_address, wait_until
from harness.proxy import start_hooktrim
from harness.tools import ROOT, hooktrim_binary, tool
from node import witnessed_write
from picky import TRIMMED, WHOLE, Webhook, server_context, start_picky, warnings_for_a_pod


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its API server has a client certificate for the webhooks that ask for one."""
    directory = tmp_path_factory.mktemp("cluster")
    authority = Authority(directory / "authority")
    user = {"client-certificate": str(authority.pair / "tls.crt"), "client-key": str(authority.pair / "tls.key")}
    kubeconfig, admission = directory / "kubeconfig", directory / "admission.json"
    kubeconfig.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]}))
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    webhooks = version | {"kind": "WebhookAdmissionConfiguration", "kubeConfigFile": str(kubeconfig)}
    plugins = [{"name": "MutatingAdmissionWebhook", "configuration": webhooks}]
    admission.write_text(json.dumps(version | {"kind": "AdmissionConfiguration", "plugins": plugins}))
    with start_cluster(authority, flags=[f"--admission-control-config-file={admission}"]) as running:
        yield running


@pytest.fixture
def certs(cluster):
    return cluster.authority.pair


@pytest.fixture
def wrap(cluster, running):
    """Starts a webhook and its sidecar, which has the files of `mount`, and gives them a Service."""

    def start(webhook, mount, *flags):
        upstream, service = free_address(), cluster.service()
        running(start_picky(webhook, upstream))
        flags = (f"--upstream=https://[{upstream.host}]:{upstream.port}", "--managed-fields=drop", *flags)
        return service, running(start_hooktrim(mount, *flags, listen=service.address, search=True))

    return start


def test_controller_runtime_is_relayed_to_then_trimmed_for_and_logs_nothing(cluster, certs, running, tmp_path):
    upstream, service = free_address(), cluster.service()
    webhook = running(start_controller_runtime(certs, upstream))
    flags = (f"--upstream=https://{upstream}", "--managed-fields=drop")
    proxy = running(start_hooktrim(tmp_path, *flags, listen=service.address, search=True))
    logged = webhook.log()
    with cluster.webhook(service, "/witness", ["configmaps"]):
        assert witnessed_write(cluster.api, {}) == ["saw managedFields: true"]

    shutil.copy(certs / "tls.crt", tmp_path / "server-cert.pem")
    shutil.copy(certs / "tls.key", tmp_path / "server-key.pem")
    proxy.process.wait_until(lambda: proxy.metric("hooktrim_certificate_matched"), "a match")
    # The API server keeps its relayed connection, so this takes a new client.
    assert warnings_for_a_pod(certs / "ca.crt", proxy.address, "/witness") == ["saw managedFields: false"]
    assert proxy.ready()
    assert webhook.log() == logged


@pytest.mark.parametrize(
    ("mode", "version", "cause"),
    [
        (ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_2, "a client certificate"),
        (ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_3, "a client certificate"),
        (ssl.CERT_OPTIONAL, ssl.TLSVersion.TLSv1_3, "asks for a client certificate"),
    ],
)
def test_a_webhook_that_checks_the_api_servers_certificate_is_relayed_to(cluster, certs, wrap, mode, version, cause):
    """Row 53."""
    tls = asking_for_a_certificate(certs, mode)
    tls.maximum_version = version
    service, proxy = wrap(Webhook(tls, answers_401_without_certificate=True), certs)
    assert store(cluster, service) == WHOLE
    assert cause in proxy.process.log()


def test_no_client_auth_stands_in_for_a_webhook_that_only_asks(cluster, certs, wrap):
    service, _ = wrap(Webhook(asking_for_a_certificate(certs, ssl.CERT_OPTIONAL)), certs, "--no-client-auth")
    assert store(cluster, service) == TRIMMED


def test_a_webhook_that_refuses_a_handshake_with_no_name(cluster, certs, wrap):
    """Row 54."""
    webhook = Webhook(server_context(certs))
    webhook.tls.sni_callback = lambda _, name, __: None if name else ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
    service, proxy = wrap(webhook, certs)
    # The first connection is relayed if the look that it starts is slow.
    assert store(cluster, service) in (TRIMMED, WHOLE)
    proxy.process.wait_until(lambda: proxy.metric("hooktrim_certificate_matched"), "a match")
    assert store(cluster, service, cluster.authority.ca.read_bytes() + b"\n") == TRIMMED
    assert set(webhook.hosts) == {f"{service.name}.default.svc:{service.address.port}"}


@pytest.mark.parametrize("has_both", [False, True])
def test_a_webhook_with_two_certificates_chosen_by_name(cluster, certs, wrap, tmp_path, has_both):
    """Row 54. The sidecar has the webhook's default certificate, which the API server would refuse."""
    mount, named = tmp_path / "mount", server_context(certs)
    subprocess.run([hooktrim_binary(), "certs", "--out", mount / "default"], check=True)
    if has_both:
        shutil.copytree(certs, mount / "named")

    def choose(stream, name, _):
        if name:
            stream.context = named

    webhook = Webhook(server_context(mount / "default"))
    webhook.tls.sni_callback = choose
    service, proxy = wrap(webhook, mount)
    assert store(cluster, service) in (TRIMMED, WHOLE)
    proxy.process.wait_until(lambda: service.name in proxy.process.log(), "a look under the Service's name")
    assert store(cluster, service, cluster.authority.ca.read_bytes() + b"\n") == (TRIMMED if has_both else WHOLE)


def test_an_abrupt_change_of_ca_fails_no_write(cluster, certs, wrap, tmp_path):
    """The webhook has each new pair at once, as one that watches its Secret does, and the mount lags."""
    mount, webhook = shutil.copytree(certs, tmp_path / "mount"), Webhook(server_context(certs))
    service, proxy = wrap(webhook, mount)
    assert store(cluster, service) == TRIMMED
    for change in range(3):
        authority = Authority(tmp_path / str(change))
        # The worst moment is just after a timed look.
        wait_until(lambda before=webhook.connections: webhook.connections > before, "a look")
        webhook.tls = server_context(authority.pair)
        assert store(cluster, service, authority.ca.read_bytes()) == WHOLE
        shutil.copytree(authority.pair, mount, dirs_exist_ok=True)
        proxy.process.wait_until(lambda: proxy.metric("hooktrim_certificate_matched"), "a match")


@pytest.mark.parametrize(
    ("pod_ip", "listens_on"), [("10.244.0.7", "10.244.0.7"), ("10.244.0.7", "0.0.0.0"), ("fd00:244::7", "::")]
)
def test_the_webhook_is_called_at_the_pods_address(tmp_path, pod_ip, listens_on):
    """Rows 55 and 56."""
    prepare = '"$0" link set lo up && "$0" address add "$1" dev lo && shift && exec "$@"'
    isolated = [tool("unshare"), "--map-root-user", "--net", "sh", "-c", prepare, tool("ip"), pod_ip]
    check = [sys.executable, ROOT / "tests/e2e/pod_address.py", Authority(tmp_path).pair, pod_ip, listens_on]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "bench"), "HOOKTRIM_BIN": str(hooktrim_binary())}
    subprocess.run([*isolated, *check], env=environment, check=True, timeout=2 * PATIENCE)


def asking_for_a_certificate(certs, mode):
    tls = server_context(certs)
    tls.load_verify_locations(certs / "ca.crt")
    tls.verify_mode = mode
    return tls


def store(cluster, service, ca_bundle=None):
    """Stores a ConfigMap through the webhook at the first try, and returns its warnings.

    The API server opens new connections for each `ca_bundle`.
    """
    reference = {"name": service.name, "namespace": service.namespace, "port": service.address.port}
    bundle = base64.b64encode(ca_bundle or cluster.authority.ca.read_bytes()).decode()
    name = f"stored-{secrets.token_hex(4)}"
    # The API server writes ConfigMaps of its own.
    own = {"objectSelector": {"matchLabels": {"name": name}}}
    with cluster.webhook(service, "/", ["configmaps"], clientConfig={"service": reference, "caBundle": bundle}, **own):
        body = {"metadata": {"name": name, "labels": {"name": name}}, "data": {"k": "v"}}
        return cluster.api.request("POST", "/api/v1/namespaces/default/configmaps", body).expect_ok().warnings
