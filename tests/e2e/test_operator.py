"""examples/operator behind a real kube-apiserver, started by hand and by the chart."""

import base64
import json
from contextlib import closing
from http.client import HTTPSConnection

import pytest
import yaml

from harness.peers import listening
from harness.process import free_address, wait_until
from harness.proxy import Proxy
from harness.tools import ROOT, TOOLS, cargo_build
from node import CHART, admit_pod, new_namespace, output, route_service, start_container, stored_template

EXAMPLE = ROOT / "examples/operator"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
V1, V1ALPHA1 = (f"/apis/example.com/{version}/namespaces/default/queues" for version in ("v1", "v1alpha1"))
DEFAULTS = {"metadata": {"name": "queue-defaults"}, "data": {"storageClass": "class-from-config-map"}}


@pytest.fixture(scope="module")
def binary():
    return cargo_build(EXAMPLE, TOOLS / "cargo") / "operator"


@pytest.fixture
def service(cluster, api):
    """The example's custom resource, converted by whatever listens on this Service."""
    service = cluster.service()
    definition = yaml.safe_load((EXAMPLE / "crd.yaml").read_text())
    client = definition["spec"]["conversion"]["webhook"]["clientConfig"]
    client["service"] |= {"name": service.name, "namespace": service.namespace, "port": service.address.port}
    client["caBundle"] = base64.b64encode(cluster.authority.ca.read_bytes()).decode()
    api.create(DEFINITIONS, definition)
    wait_until(lambda: api.request("GET", V1).ok, "queues to be served")
    yield service
    api.request("DELETE", f"{CONFIG_MAPS}/queue-defaults")
    api.delete(f"{DEFINITIONS}/queues.example.com")
    wait_until(lambda: api.request("GET", f"{DEFINITIONS}/queues.example.com").status == 404, "queues to go")


@pytest.fixture
def operator(cluster, certs, binary, service, running):
    admin = free_address()
    environment = {
        "KUBECONFIG": str(cluster.kubeconfig),
        "RUST_LOG": "trace",
        "HOOKTRIM_TLS_CERT": str(certs / "tls.crt"),
        "HOOKTRIM_TLS_KEY": str(certs / "tls.key"),
        "HOOKTRIM_LISTEN": str(service.address),
        "HOOKTRIM_ADMIN_LISTEN": str(admin),
    }
    process = running(listening([binary], admin, environment))
    running(cluster.webhook(service, "/default", ["queues"], rules=rules("CREATE")))
    running(cluster.webhook(service, "/validate", ["queues"], validating=True, rules=rules("CREATE", "UPDATE")))
    return Proxy(process, service.address, admin)


def rules(*operations):
    return [{"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": operations, "resources": ["queues"]}]


def queue(spec, version="v1"):
    return {"apiVersion": f"example.com/{version}", "kind": "Queue", "metadata": {"name": "orders"}, "spec": spec}


def test_it_is_ready_once_it_can_read_its_config_map_and_defaults_from_that(api, operator):
    assert not operator.ready()
    early = api.request("POST", V1, queue({"storage": {"gibibytes": 1}}))
    assert (early.status, "queue-defaults" in early.json["message"]) == (500, True)
    api.create(CONFIG_MAPS, DEFAULTS)
    assert operator.ready()

    stored = api.create(V1, queue({"storage": {"gibibytes": 1}}))
    assert stored["spec"] == {"replicas": 3, "storage": {"class": "class-from-config-map", "gibibytes": 1}}
    assert stored["metadata"]["managedFields"]
    assert operator.metric("queue_storage_defaults_total") == 1
    assert operator.metric("hooktrim_request_duration_seconds_count", path="/default", outcome="patched") == 1
    [line] = [line for line in operator.process.log().splitlines() if "set the default storage class" in line]
    assert 'review{path="/default" kind="Queue" operation="CREATE" namespace="default" name="orders"' in line


def test_kubectl_shows_a_denial_field_by_field(cluster, api, operator):
    api.create(CONFIG_MAPS, DEFAULTS)
    denied = cluster.run("kubectl", "create", "--filename=-", stdin=json.dumps(queue({"replicas": 2})))
    assert [line.strip() for line in denied.stderr.splitlines()] == [
        'The Queue "orders" is invalid:',
        "* spec.replicas: must be odd, so that there is a majority",
        "* spec.storage.gibibytes: has no default",
    ]

    stored = api.create(V1, queue({"storage": {"gibibytes": 1}}))
    stored["spec"]["storage"]["class"] = "other"
    status = api.request("PUT", f"{V1}/orders", stored).json
    assert (status["code"], status["reason"]) == (422, "Invalid")
    assert status["details"]["causes"] == [
        {"reason": "FieldValueForbidden", "field": "spec.storage.class", "message": "cannot be changed"}
    ]


def test_it_converts_both_ways_and_knows_which_version_was_sent(api, operator):
    api.create(CONFIG_MAPS, DEFAULTS)
    created = api.request("POST", V1ALPHA1, queue({"storageGibibytes": 5}, "v1alpha1")).expect_ok()
    assert created.warnings == ["use example.com/v1"]
    flat = {"replicas": 3, "storageClass": "class-from-config-map", "storageGibibytes": 5}
    assert created.json["spec"] == flat
    assert [each["spec"] for each in api.get(V1ALPHA1)["items"]] == [flat]

    stored = api.get(f"{V1}/orders")
    assert stored["spec"] == {"replicas": 3, "storage": {"class": "class-from-config-map", "gibibytes": 5}}
    assert api.request("PUT", f"{V1}/orders", stored).expect_ok().warnings == []
    assert operator.metric("hooktrim_request_duration_seconds_count", path="/convert", outcome="passthrough") > 0


def test_with_every_crate_logging_at_trace_no_value_or_credential_is_logged(cluster, api, operator):
    api.create(CONFIG_MAPS, DEFAULTS)
    api.create(f"{V1}?dryRun=All", queue({"storage": {"gibibytes": 1}}))
    api.create(V1ALPHA1, queue({"storageClass": "class-from-user", "storageGibibytes": 5}, "v1alpha1"))
    in_path, bearer = "0123456789abcdef" * 2, "made-up-bearer-token"
    context = cluster.authority.client_context()
    context.check_hostname = False
    with closing(HTTPSConnection(*operator.address, context=context)) as connection:
        connection.request("POST", f"/convert/{in_path}", "{}", {"Authorization": f"Bearer {bearer}"})
        assert connection.getresponse().status == 404

    log = operator.process.log()
    assert "rustls::server" in log and "kube_client" in log
    token = json.loads(cluster.kubeconfig.read_text())["users"][0]["user"]["token"]
    for secret in ("class-from-user", "class-from-config-map", in_path, bearer, token):
        assert secret not in log
        assert secret.encode().hex() not in log


@pytest.mark.parametrize(
    "trim",
    [{"drop": ["status", "/spec/replicas"]}, {"config": {"version": 1, "rules": [{"drop": ["/spec/replicas"]}]}}],
)
def test_the_chart_runs_it_and_its_values_take_effect(cluster, api, binary, service, running, trim):
    namespace = new_namespace(api)
    api.create(CONFIG_MAPS, DEFAULTS)
    api.create(f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "queues"}})
    values = {
        "library": True,
        "serviceAccountName": "queues",
        "extraEnv": [{"name": "KUBECONFIG", "value": str(cluster.kubeconfig)}],
        "webhook": {"enabled": True, "type": "Mutating", "path": "/default", "rules": rules("CREATE")},
        "ports": {"https": free_address().port, "admin": free_address().port},
        "service": {"port": free_address().port},
        "trim": trim,
    }
    install = ["install", "hooktrim", CHART, f"--namespace={namespace}", "--values=-"]
    output(cluster.run("helm", *install, stdin=json.dumps(values)))
    try:
        template = stored_template(api, namespace, "hooktrim")
        assert template["spec"]["automountServiceAccountToken"] is True
        admit_pod(api, namespace, template).expect_ok()
        operator = running(start_container(api, namespace, template, binary))
        running(route_service(api, namespace, "hooktrim", template))

        def defaulted():
            spec = api.request("POST", f"{V1}?dryRun=All", queue({"replicas": 5})).json.get("spec", {})
            return spec if "storage" in spec else None

        spec = wait_until(defaulted, "the webhook configuration to take effect")
        assert spec == {"replicas": 5, "storage": {"class": "class-from-config-map"}}
        # It set the replicas that were hidden from it, and so was asked again.
        assert operator.metric("hooktrim_resends_total") == 1
    finally:
        output(cluster.run("helm", "uninstall", "hooktrim", f"--namespace={namespace}"))


@pytest.mark.parametrize(
    "value", ["upstream.url=https://webhook.platform.svc", "upstream.ca.secret=ca", "observe=true", "maxConcurrency=2"]
)
def test_the_chart_refuses_what_a_program_on_the_library_would_ignore(cluster, value):
    refused = cluster.run("helm", "template", CHART, "--set=library=true,tls.allowOffline=true", f"--set={value}")
    assert "has no upstream" in refused.stderr
