"""`hooktrim survey` on a real kube-apiserver, as a user who has nothing but the role in docs/survey.md."""

import base64
import json
import os
import re
import secrets
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from harness.api import APPLY, MERGE
from harness.cluster import start_cluster
from harness.objects import PODS, corpus_object
from harness.process import PATIENCE, free_address, spawn, wait_until
from harness.scripted import Script, start_scripted
from harness.tools import ROOT, hooktrim_binary, tool

CONFIGMAPS = "/api/v1/namespaces/default/configmaps"
TOKEN = "0123456789abcdef" * 4
MEASURED = {
    "matchLabels": {"measured": "yes"},
    "matchExpressions": [
        {"key": "measured", "operator": "In", "values": ["yes", "also"]},
        {"key": "measured", "operator": "NotIn", "values": ["no"]},
        {"key": "measured", "operator": "Exists"},
        {"key": "other", "operator": "DoesNotExist"},
    ],
}
NEW_EVENT = {
    "metadata": {"generateName": "a-"},
    "eventTime": "2020-01-01T00:00:00.000000Z",
    "regarding": {"namespace": "default"},
    "reportingController": "example.com/test",
    **dict.fromkeys(["reportingInstance", "action", "reason", "type"], "Normal"),
}


@dataclass
class Hook(Script):
    """Allows every review. `says` is a function of the request that adds to the response."""

    says: object = None

    def answer(self, review):
        reply, request = super().answer(review), review["request"]
        reply["response"] = {"uid": request["uid"], "allowed": True} | (self.says(request) if self.says else {})
        return reply


def is_whole(request):
    return any(entry.get("fieldsV1") for entry in request["object"]["metadata"].get("managedFields", []))


def patch(*values):
    """The part of a response that sets one label to each of these in turn."""
    ops = [{"op": "add", "path": "/metadata/labels/set", "value": str(value)} for value in values]
    return {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(ops).encode()).decode()}


class Surveyed:
    """A cluster of its own, since a server's metrics remember every webhook of other tests."""

    def __init__(self, cluster, directory):
        self.cluster, self.api, self._directory = cluster, cluster.api, directory
        (self.role,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/survey.md").read_text(), re.DOTALL)
        assert set(re.findall(r"verbs: \[(.*)\]", self.role)) == {"get", "list"}
        self.reader = self.account("reader", self.role)

    def account(self, name, role):
        """The kubeconfig of a service account that has this ClusterRole."""
        created = self.cluster.run("kubectl", "create", "-f-", "-o=jsonpath={.metadata.name}", stdin=role)
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        self.api.create(accounts, {"metadata": {"name": name}})
        flags = f"--clusterrole={created.stdout}", f"--serviceaccount=default:{name}"
        self.cluster.run("kubectl", "create", "clusterrolebinding", name, *flags).check_returncode()
        config = json.loads(self.cluster.kubeconfig.read_text())
        config["users"][0]["user"] = {
            "token": self.api.create(f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]
        }
        path = self._directory / name
        path.write_text(json.dumps(config))
        return path

    def entry(self, name, service, resources, path="/", **fields):
        reference = {"name": service.name, "namespace": "default", "port": service.address.port, "path": path}
        bundle = base64.b64encode(self.cluster.authority.ca.read_bytes()).decode()
        return {
            "name": f"{name}.example.com",
            "clientConfig": {"service": reference, "caBundle": bundle},
            "rules": [rule(resources)],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        } | fields

    def configure(self, kind, *entries):
        name = f"test-{secrets.token_hex(4)}"
        self.api.create(configurations(kind), {"metadata": {"name": name}, "webhooks": entries})
        return f"{configurations(kind)}/{name}"

    def command(self, *flags, kubeconfig=None):
        return [hooktrim_binary(), "survey", f"--kubeconfig={kubeconfig or self.reader}", *map(str, flags)]

    def run(self, *flags, code=0, kubeconfig=None, env=None):
        command = self.command(*flags, kubeconfig=kubeconfig)
        done = subprocess.run(command, env=environment() | (env or {}), capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def rows(self, *flags, **options):
        return by_name(self.run("--json", *flags, **options).stdout)

    @contextmanager
    def window(self, *flags):
        """Surveys what happens in the block. The list that it gives then holds the output."""
        directory, output = self._directory / secrets.token_hex(4), []
        directory.mkdir()
        # The second reading of the metrics waits for the block to end.
        opened, closed = directory / "opened", directory / "closed"
        hold = f"until [ -e {closed} ]; do touch {opened}; sleep 0.05; done"
        env = kubectl_with(directory, f'case "$*" in */metrics) mkdir {directory}/first 2>&- || {hold};; esac')
        with spawn(self.command("--window=1ms", *flags), env) as process:
            try:
                process.wait_until(opened.exists, "the first reading")
                yield output
            finally:
                closed.touch()
            assert process.popen.wait() == 0
            output.append(process.log())

    def write(self, **labels):
        return self.api.request("POST", CONFIGMAPS, {"metadata": {"generateName": "a-", "labels": labels}})

    def await_configurations(self):
        """Waits until the server calls the webhooks that have been configured so far."""
        for kind in ("mutating", "validating"):
            name = f"sentinel-{secrets.token_hex(4)}"
            selector = {"matchLabels": {"to": name}}
            path = self.configure(
                kind, self.entry(name, self.cluster.service(), ["configmaps"], objectSelector=selector)
            )
            wait_until(lambda name=name: not self.write(to=name).ok, "the configurations to take effect")
            self.api.delete(path)


def rule(resources, groups=("*",), versions=("*",), operations=("CREATE", "UPDATE"), **fields):
    return {"apiGroups": groups, "apiVersions": versions, "operations": operations, "resources": resources} | fields


def event(namespace):
    return {"metadata": {"generateName": "a-"}, "involvedObject": {"namespace": namespace}}


def configurations(kind):
    return f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"


def environment():
    return os.environ | {"PATH": f"{Path(tool('kubectl')).parent}{os.pathsep}{os.environ['PATH']}"}


def by_name(output):
    return {row["name"].removesuffix(".example.com"): row for row in json.loads(output)["webhooks"]}


def kubectl_with(directory, script):
    """The environment for a kubectl that runs these lines of shell, and then the real one."""
    path = directory / "kubectl"
    path.write_text(f'#!/bin/sh\n{script}\nexec {tool("kubectl")} "$@"\n')
    path.chmod(0o755)
    return {"PATH": f"{directory}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    with start_cluster(token_volumes=True) as cluster:
        yield Surveyed(cluster, tmp_path_factory.mktemp("survey"))


@pytest.fixture
def site(surveyed):
    yield surveyed
    for path in (configurations("mutating"), configurations("validating"), PODS):
        surveyed.api.delete(path)
    # A webhook that is stopped but still loaded would fail the next test's writes.
    probes = {CONFIGMAPS: {"metadata": {"name": "probe"}}, PODS: corpus_object("pod-create")}
    wait_until(
        lambda: all(surveyed.api.request("POST", f"{path}?dryRun=All", body).ok for path, body in probes.items()),
        "the webhooks to go",
    )


@pytest.fixture
def serve(site, running):
    def start(script):
        service = site.cluster.service()
        running(start_scripted(site.cluster.authority.pair, service.address, script))
        return service

    return start


def deploy(site, service, **metadata):
    """Puts a Deployment that `wrap` can handle behind a Service."""
    labels = {"app": service.name}
    container = {
        "name": "webhook",
        "image": "registry.example.com/webhook:1",
        "args": ["--port=9443", "--cert-dir=/certs"],
        "ports": [{"name": "https", "containerPort": 9443}],
        "volumeMounts": [{"name": "certs", "mountPath": "/certs"}],
    }
    pod = {"containers": [container], "volumes": [{"name": "certs", "secret": {"secretName": "tls"}}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    deployment = {"metadata": {"name": service.name} | metadata, "spec": spec}
    site.api.create("/apis/apps/v1/namespaces/default/deployments", deployment)
    change = {"spec": {"selector": labels, "ports": [{"port": service.address.port, "targetPort": "https"}]}}
    site.api.request("PATCH", f"/api/v1/namespaces/default/services/{service.name}", change, MERGE).expect_ok()


def test_webhooks_are_ranked_with_exact_counts_and_those_that_time_out_are_flagged(site, serve, tmp_path):
    released = threading.Event()
    hangs = Hook(says=lambda _: {"allowed": released.wait(PATIENCE)})
    scripts = {"chatty": Hook(), "denier": Hook(says=lambda _: {"allowed": False}), "closed": hangs, "open": hangs}
    services = {name: serve(script) for name, script in scripts.items()} | {"down": site.cluster.service()}
    entries = {
        name: site.entry(name, service, ["configmaps"], f"/hook/{TOKEN}", objectSelector={"matchLabels": {"to": name}})
        for name, service in services.items()
    }
    deploy(site, services["closed"])
    entries["closed"] |= {"timeoutSeconds": 1}
    entries["open"] |= {"timeoutSeconds": 1, "failurePolicy": "Ignore"}
    entries["down"] |= {"failurePolicy": "Ignore", "sideEffects": "NoneOnDryRun"}
    site.configure("mutating", entries["chatty"], entries["closed"])
    site.configure("validating", entries["denier"], entries["open"], entries["down"])
    site.await_configurations()
    calls = {"chatty": 36, "denier": 2, "closed": 1, "open": 1, "down": 3}
    for name, count in calls.items():
        for _ in range(count):
            site.write(to=name)
    released.set()

    page = tmp_path / "survey.html"
    everything = site.rows("--context=test", "--html", page)
    assert sum(row["share"] for row in everything.values()) == pytest.approx(1)
    rows = {name: row for name, row in everything.items() if name in calls}
    metrics = site.api.request("GET", "/metrics").body.decode()
    sums = re.findall(r'webhook_admission_duration_seconds_sum\{name="(\w+)\.example\.com".* (.*)', metrics)
    assert list(rows) == [name for name, _ in sorted(sums, key=lambda pair: -float(pair[1])) if name in calls]

    def column(field):
        return {name: row[field] for name, row in rows.items() if row[field]}

    assert column("calls") == calls
    assert column("rejected") == {"denier": 2, "closed": 1}
    assert column("failed_closed") == {"closed": 1}
    assert column("failed_open") == {"open": 1, "down": 3}
    assert {name: flag["slow_calls"] for name, flag in column("overload").items()} == {
        "closed": 1,
        "open": 1,
        "down": 0,
    }
    assert rows["chatty"]["p99_at_most_ms"] >= rows["chatty"]["mean_ms"]
    settings = [rows["down"][key] for key in ("type", "failure_policy", "timeout_seconds", "side_effects")]
    assert settings == ["validating", "Ignore", 30, "NoneOnDryRun"]

    text = site.run().stdout
    assert "one API server" in text and "since its start" in text
    assert re.search(r"chatty\.example\.com +mutating .* 36 ", text)
    flags = dict(re.findall(r"(\w+)\.example\.com .* (NEAR TIMEOUT|FAILING)", text))
    assert [flags.get(name) for name in calls] == [None, None, "NEAR TIMEOUT", "NEAR TIMEOUT", "FAILING"]
    assert rows["closed"]["command"] in text
    assert "went through unchecked" in page.read_text()
    assert "<code>wrap</code> refuses" in page.read_text()
    assert TOKEN not in text + page.read_text() + json.dumps(rows)


def test_the_resources_behind_the_calls_are_ranked_over_the_window(site, serve, tmp_path):
    script, others = Hook(), serve(Hook())
    # Not `*`, which would also match what the server writes by itself.
    groups = ["", "events.k8s.io", "apps"]
    entries = [
        site.entry("all", serve(script), [], rules=[rule(["*/*"], groups, operations=["*"])]),
        site.entry("creates", others, [], rules=[rule(["*"], [""], operations=["CREATE"], scope="Namespaced")]),
        site.entry("exact", others, [], rules=[rule(["events"], [""]), rule(["*"], [""], ["v2"])], matchPolicy="Exact"),
    ]
    site.configure("validating", *entries)
    site.await_configurations()
    page = tmp_path / "survey.html"
    with site.window("--json", "--html", page) as output:
        before = len(script.requests)
        site.api.create("/api/v1/nodes", {"metadata": {"name": "counted"}})
        for _ in range(2):
            site.api.request("PATCH", "/api/v1/nodes/counted/status", {}, MERGE).expect_ok()
        for _ in range(3):
            site.api.create("/api/v1/namespaces/default/events", event("default"))
        for _ in range(4):
            site.api.create("/apis/events.k8s.io/v1/namespaces/default/events", NEW_EVENT)
        for value in "abcd":
            body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "counted"}, "data": {"a": value}}
            site.api.request("PATCH", f"{CONFIGMAPS}/counted?fieldManager=test", body, APPLY).expect_ok()
        site.api.get(f"{CONFIGMAPS}/counted")
        site.api.delete(f"{CONFIGMAPS}/counted")
        assert site.api.request("DELETE", f"{CONFIGMAPS}/counted").status == 404
    rows = by_name(output[0])

    def ranking(name):
        return [
            tuple(one[key] for key in ("group", "resource", "subresource", "writes")) for one in rows[name]["resources"]
        ]

    events = [("events.k8s.io", "events", "", 4), ("", "events", "", 3)]
    assert ranking("all") == [("", "configmaps", "", 5), *events, ("", "nodes", "status", 2), ("", "nodes", "", 1)]
    assert ranking("creates") == [*events, ("", "configmaps", "", 1)]
    assert ranking("exact") == events[1:]
    assert [rows[name]["calls"] for name in ("all", "creates", "exact")] == [15, 8, 3]
    assert len(script.requests) - before == 15
    assert rows["all"]["resources"][0]["share"] == pytest.approx(1 / 3)
    assert re.search(r"events\.events\.k8s\.io +about 4 +27%", re.sub("<.*?>", " ", page.read_text()))


def test_a_window_that_meets_another_server_says_so(site, tmp_path):
    other = f"{tool('kubectl')} \"$@\" | sed 's/^process_start_time_seconds .*/process_start_time_seconds 1/'; exit"
    env = kubectl_with(tmp_path, f'case "$*" in */metrics) if mkdir {tmp_path}/first 2>&-; then {other}; fi;; esac')
    done = site.run("--json", "--window=10ms", code=1, env=env)
    assert "another server" in done.stderr
    assert json.loads(done.stdout)["window_seconds"] is None


@pytest.fixture
def writes(site):
    """By name, a dry run of each kind of write that hints are about, and of some that they must not touch."""
    root, plain = "/api/v1/namespaces/shop", {"metadata": {"name": "a"}}
    for name, labels in {"shop": {}, "exempt": {"policy": "off"}}.items():
        site.api.ensure("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    site.api.ensure(f"{root}/serviceaccounts", {"metadata": {"name": "default"}})
    site.api.ensure(f"{root}/pods", corpus_object("pod-create") | plain)
    site.api.ensure(f"{root}/services", plain | {"spec": {"ports": [{"port": 1}]}})
    site.api.ensure("/api/v1/nodes", plain)
    requests = {
        "leases": ("POST", "/apis/coordination.k8s.io/v1/namespaces/shop/leases", plain),
        "events": ("POST", f"{root}/events", event("shop")),
        "endpoints": ("POST", f"{root}/endpoints", plain),
        "pods/binding": ("POST", f"{root}/pods/a/binding", plain | {"target": {"name": "a"}}),
        "pods/status": ("PATCH", f"{root}/pods/a/status", {}, MERGE),
        "nodes/status": ("PATCH", "/api/v1/nodes/a/status", {}, MERGE),
        "services/status": ("PATCH", f"{root}/services/a/status", {}, MERGE),
        "pods": ("PATCH", f"{root}/pods/a", {}, MERGE),
        "configmaps": ("POST", f"{root}/configmaps", plain),
        "own namespace": ("POST", CONFIGMAPS, plain),
        "own condition": ("POST", f"{root}/configmaps", {"metadata": {"name": "skipped"}}),
        "own label": ("POST", "/api/v1/namespaces/exempt/configmaps", plain),
        "own expression": ("POST", "/api/v1/namespaces/kube-system/configmaps", plain),
    }

    def sender(method, path, *rest):
        return lambda: site.api.request(method, f"{path}?dryRun=All", *rest).expect_ok()

    return {name: sender(*request) for name, request in requests.items()}


def test_pasting_all_that_is_printed_leaves_out_only_the_named_writes(site, serve, writes):
    for name in ("default", "shop", "kube-system"):
        site.api.request("PATCH", f"/api/v1/namespaces/{name}", {"metadata": {"labels": {"policy": "on"}}}, MERGE)
    script = Hook()
    not_system = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}
    own = {
        "namespaceSelector": {"matchLabels": {"policy": "on"}, "matchExpressions": [not_system]},
        "matchConditions": [{"name": "own", "expression": '!has(request.name) ||\n  request.name != "skipped"'}],
    }
    path = site.configure("mutating", site.entry("broad", serve(script), ["*/*"], **own))
    site.await_configurations()

    def called_for():
        def is_called(write):
            before = len(script.requests)
            write()
            return any(request["dryRun"] for request in script.requests[before:])

        return {name for name, write in writes.items() if is_called(write)}

    assert called_for() == writes.keys() - {"own condition", "own label", "own expression"}
    with site.window() as text, site.window("--json") as output:
        for name in writes.keys() - {"nodes/status"}:
            writes[name]()
    hints = by_name(output[0])["broad"]["hints"]
    assert {hint["kind"] for hint in hints} == {"leases", "events", "endpoints", "bindings", "status", "own-namespace"}
    assert [bool(hint["remedy"]) for hint in hints] == [True, False, False, False, False, True]
    assert re.search(r"About \d+% of the writes that it matches are to pods/status, which", text[0])
    assert text[0].count("no longer checked. Only the webhook's owner can judge") == 2

    blocks = re.findall(r"entry in [\w-]+:\n((?:    .*\n)+)", text[0])
    pasted = [yaml.safe_load(textwrap.dedent(block)) for block in blocks]
    conditions, selector = (yaml.safe_load(hint["remedy"]) for hint in hints if hint["remedy"])
    # The order follows the counts, and the server may have renewed its lease in only one of the windows.
    assert sorted(map(str, pasted[0]["matchConditions"])) == sorted(map(str, conditions["matchConditions"]))
    assert pasted[1:] == [selector]
    configuration = site.api.get(path)
    for key in pasted:
        configuration["webhooks"][0] |= key
    site.api.request("PUT", path, configuration).expect_ok()
    site.await_configurations()
    assert called_for() == {"nodes/status", "services/status", "pods", "configmaps"}
    assert site.rows()["broad"]["hints"] == []


def test_there_is_no_hint_against_a_named_resource_or_without_counts(site, serve, writes):
    service = serve(Hook())
    resources = {
        "gatekeeper": [["*", "pods/binding", "services/status"]],
        "named": [["*/*"], ["leases", "pods/*", "*/status"]],
    }
    entries = [
        site.entry(name, service, [], rules=[rule(one) for one in lists], failurePolicy="Ignore")
        for name, lists in resources.items()
    ]
    own_group = [rule(["*/*"], groups=["coordination.k8s.io"])]
    entries.append(site.entry("group", service, [], rules=own_group, failurePolicy="Ignore"))
    site.configure("validating", *entries)
    with site.window("--json") as output:
        for name in writes.keys() - {"endpoints"}:
            writes[name]()
    rows = by_name(output[0])
    assert {hint["kind"] for hint in rows["gatekeeper"]["hints"]} == {"events", "leases"}
    assert {hint["kind"] for hint in rows["named"]["hints"]} == {"events"}
    assert rows["group"]["hints"] == []


def test_wrap_is_possible_only_if_it_would_not_refuse(site):
    services = {name: site.cluster.service() for name in ("plain", "aggregated")}
    for service in services.values():
        deploy(site, service)
    entries = [site.entry(name, service, ["limitranges"]) for name, service in services.items()]
    url = f"https://{services['plain'].name}.default.svc:{services['plain'].address.port}/"
    site.configure("mutating", *entries, entries[0] | {"name": "url.example.com", "clientConfig": {"url": url}})
    reference = {
        "name": services["aggregated"].name,
        "namespace": "default",
        "port": services["aggregated"].address.port,
    }
    spec = {
        "group": "a.example.com",
        "version": "v1",
        "service": reference,
        "groupPriorityMinimum": 1,
        "versionPriority": 1,
    }
    path = "/apis/apiregistration.k8s.io/v1/apiservices"
    site.api.create(path, {"metadata": {"name": "v1.a.example.com"}, "spec": spec})
    try:
        rows = site.rows()
    finally:
        site.api.delete(f"{path}/v1.a.example.com")
    assert [rows[name]["wrap"] for name in ("plain", "url", "aggregated")] == ["possible", "possible", "refused"]
    assert "APIService" in rows["aggregated"]["wrap_reason"] and rows["aggregated"]["command"] is None

    role = site.role.replace("hooktrim-survey", "older").replace("networkpolicies", "ingresses")
    row = site.rows(kubeconfig=site.account("older", role))["plain"]
    assert row["wrap"] == "unknown" and "networkpolicies" in row["wrap_reason"]


def test_a_missing_kubectl_cluster_or_right_is_one_line(site, tmp_path):
    site.configure("mutating", site.entry("listed", site.cluster.service(), ["limitranges"]))
    config = json.loads(site.reader.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://{free_address()}"
    (tmp_path / "down").write_text(json.dumps(config))
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "no-metrics"}}
    no_metrics = site.account("no-metrics", json.dumps(role | {"rules": [everything]}))
    for cause, done in {
        "not on PATH": site.run(code=2, env={"PATH": str(tmp_path)}),
        "refused": site.run(code=2, kubeconfig=tmp_path / "down"),
        "absent": site.run("--context=absent", code=2),
        "no webhook": site.run("--measure=absent", code=2),
        "/metrics": site.run(code=1, kubeconfig=no_metrics),
    }.items():
        (line,) = done.stderr.splitlines()
        assert cause in line
    assert "listed.example.com" in done.stdout
    assert site.rows(code=1, kubeconfig=no_metrics)["listed"]["calls"] is None


def test_a_login_prompt_reaches_the_user(site, tmp_path):
    login = f"printf 'Enter the code: ' >&2; until [ -e {tmp_path}/code ]; do sleep 0.05; done"
    with spawn(site.command(), kubectl_with(tmp_path, f"if mkdir {tmp_path}/first 2>&-; then {login}; fi")) as process:
        try:
            process.wait_until(lambda: process.log() == "Enter the code: ", "the prompt")
        finally:
            (tmp_path / "code").touch()
        assert process.popen.wait() == 0


def store_pods(site):
    """A ReplicaSet's pod for the webhooks that `measure` sets up, and a pod and a Secret that they must never get."""
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "1", "controller": True}
    metadata = {"generateName": "web-1-", "labels": {"measured": "yes"}, "ownerReferences": [owner]}
    site.api.create(PODS, corpus_object("pod-create") | {"metadata": {"name": "other"}})
    secret = {"metadata": {"name": "secret", "labels": {"measured": "yes"}}, "stringData": {"a": "b"}}
    site.api.ensure("/api/v1/namespaces/default/secrets", secret)
    return site.api.create(PODS, corpus_object("pod-create") | {"metadata": metadata})["metadata"]


@pytest.fixture
def measure(site, serve):
    """Sets up a webhook with a Deployment behind it, and returns its Service and the flags that measure it."""
    store_pods(site)

    def set_up(script, kind="validating", resources=("pods", "secrets"), **fields):
        service = serve(script)
        deploy(site, service)
        site.configure(kind, site.entry("hook", service, resources, f"/a/{TOKEN}", objectSelector=MEASURED, **fields))
        return service, ["--measure=hook.example.com", f"--address={service.address}"]

    return set_up


def measurement(done):
    assert TOKEN not in done.stdout + done.stderr
    return json.loads(done.stdout)["measurement"]


def forwarding(service, directory):
    """The environment for a kubectl that can forward a port to this Service."""
    relay = f"exec {sys.executable} {Path(__file__).with_name('fake_port_forward.py')}"
    arguments = f"port-forward --address=127.0.0.1 --namespace=default service/{service.name} :{service.address.port}"
    return kubectl_with(directory, f'case "$*" in *"{arguments}") {relay};; esac') | {
        "FORWARD_TO": str(service.address)
    }


def test_a_workload_gets_few_calls_about_copies_and_one_verdict(site, serve, tmp_path):
    live = store_pods(site)
    script = Hook(says=lambda request: patch(*range(200)) if request["dryRun"] else {})
    service = serve(script)
    deploy(
        site, service, annotations={"meta.helm.sh/release-name": "policy", "meta.helm.sh/release-namespace": "default"}
    )
    busy, idle = ["first", "second", "third"], ["fourth", "fifth"]
    entries = [site.entry(name, service, ["pods", "secrets"], objectSelector=MEASURED) for name in idle + busy]
    for entry in entries[2:]:
        entry["rules"].append(rule(["configmaps"]))
    entries[0]["sideEffects"] = "NoneOnDryRun"
    site.configure("mutating", *entries)
    site.await_configurations()
    site.write(measured="yes").expect_ok()
    script.requests.clear()

    # The worst case for the count: every webhook patches, and is far away. An administrator could read the Secret.
    page = tmp_path / "survey.html"
    flags = "--json", "--measure=fourth.example.com", "--html", page
    done = site.run(*flags, env=forwarding(service, tmp_path), kubeconfig=site.cluster.kubeconfig)
    result = measurement(done)
    assert "at most 100 calls" in done.stderr and "record even those" in done.stderr
    assert 60 < len(script.requests) <= 100 - 5  # Five more are GETs, which time the network.
    costliest = [f"{name}.example.com" for name in by_name(done.stdout) if name in busy]
    assert [timing["webhook"] for timing in result["objects"]] == costliest
    assert {(request["kind"]["kind"], request["dryRun"]) for request in script.requests} == {("Pod", True)}
    assert {request["object"]["metadata"]["generateName"] for request in script.requests} == {"hooktrim-survey-"}
    assert not any(live[key] in json.dumps(script.requests) for key in ("name", "uid"))

    for timing in result["objects"]:
        assert (timing["ops_before"], timing["ops_after"]) == (200, 1) and timing["network_ms"] != 0
    assert result["low_ms"] <= result["saving_ms"] <= result["high_ms"]
    assert "from 600 ops to 3" in result["summary"] and "from 600 ops to 3" in page.read_text()
    assert "the default does that" in result["owners"]["text"]
    assert "as a quota does" in result["reuse"]["text"] and "sideEffects: NoneOnDryRun" in result["reuse"]["text"]

    # The command is the one that `wrap` itself gives for the live workload.
    assert result["command"].startswith("helm ") and not re.search(r"reuse(?!-values)|owners", result["command"])
    objects = site.cluster.run("kubectl", "get", "-o=yaml", result["workload"], f"service/{service.name}").stdout
    wrap = [hooktrim_binary(), "wrap", "--image=IMAGE", f"--workload={result['workload']}"]
    refusal = subprocess.run(wrap, input=objects, capture_output=True, text=True, check=False).stderr
    assert result["command"].split("--image")[0] in refusal


def test_a_policy_gets_whole_reviews_and_each_flag_has_its_own_figure(site, measure):
    script = Hook()
    _, flags = measure(script)
    result = measurement(site.run("--json", *flags))
    assert result["owners"]["low_ms"] <= result["owners"]["high_ms"] and "fieldsV1" in result["owners"]["text"]
    assert result["reuse"]["low_ms"] <= result["reuse"]["high_ms"]
    names = [request["name"] for request in script.requests]
    assert all(re.fullmatch(r"hooktrim-survey-\w{5}", name) for name in names)
    # A first call and ten rounds: direct, by default, and under `owners`.
    views = [is_whole(request) for request in script.requests if request["name"] == names[0]]
    assert (views.count(True), views.count(False)) == (22, 11)
    assert 3 <= len(names) - len(views) < 12, "some of the burst's twelve pods got a reused answer"


def test_answers_that_vary_get_no_figure_for_reuse(site, measure):
    _, flags = measure(Hook(says=lambda _: {"warnings": [secrets.token_hex()]}))
    result = measurement(site.run("--json", *flags))
    assert "saving_ms" not in result["reuse"] and "vary by themselves at the warnings" in result["reuse"]["text"]
    assert result["objects"][0]["differences"] == []


@pytest.mark.parametrize("kind", ["mutating", "validating"])
def test_a_webhook_that_denies_trimmed_reviews_is_measured_whole(site, measure, kind):
    allows = patch("a") if kind == "mutating" else {}
    _, flags = measure(Hook(says=lambda request: allows if is_whole(request) else {"allowed": False}), kind)
    result = measurement(site.run("--json", *flags))
    assert result["objects"][0]["differences"] == []
    assert "saving_ms" not in result["owners"] and "changes the answer at the verdict" in result["owners"]["text"]


def test_a_mutator_whose_patch_depends_on_hidden_fields_is_to_be_skipped(site, measure):
    _, flags = measure(Hook(says=lambda request: patch(is_whole(request))), "mutating")
    last = site.run(*flags).stdout.splitlines()[-1]
    assert last.startswith("  skip: trimming changes the answer of hook.example.com at /metadata/labels/set.")


def test_a_kuberc_and_a_version_that_is_gone_are_no_obstacle(site, measure, tmp_path):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}
    scaler = {
        "metadata": {"name": "a", "labels": {"measured": "yes"}},
        "spec": {"scaleTargetRef": target, "maxReplicas": 2},
    }
    site.api.ensure("/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers", scaler)
    script = Hook()
    _, flags = measure(script, rules=[rule(["horizontalpodautoscalers"], ["autoscaling"], ["v2beta2", "v1"])])
    defaults = [
        {"command": name, "options": [{"name": "output", "default": "name"}]} for name in ("get", "api-resources")
    ]
    kuberc = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference", "defaults": defaults}
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/kuberc").write_text(json.dumps(kuberc))
    env = {"HOME": str(tmp_path)}
    plain = [tool("kubectl"), f"--kubeconfig={site.reader}", "get", "--raw", "/api"]
    assert b"mutually exclusive" in subprocess.run(plain, env=env, capture_output=True, check=False).stderr

    site.run(*flags, env=env, kubeconfig=site.cluster.kubeconfig)
    assert {request["object"]["apiVersion"] for request in script.requests} == {"autoscaling/v1"}


def test_no_verdict_is_drawn_from_denials_or_without_objects(site, measure):
    _, flags = measure(Hook(says=lambda _: {"allowed": False}))
    assert "denied every object" in site.run(*flags, code=2).stderr

    script = Hook()
    _, flags = measure(script, "mutating", ["secrets"])
    assert "could mean mutating/" in site.run(*flags, code=2).stderr
    admin = site.cluster.kubeconfig
    done = site.run("--measure=mutating/hook.example.com", flags[1], code=2, kubeconfig=admin)
    assert "no object" in done.stderr and script.requests == []


def test_a_webhook_with_side_effects_is_sent_nothing(site, measure, tmp_path):
    script = Hook()
    _, flags = measure(script)
    # Only configurations that were made through v1beta1 have this value, and no server takes those now.
    legacy = f"""{tool("kubectl")} "$@" | sed 's/"sideEffects":"None"/"sideEffects":"Some"/'; exit"""
    done = site.run(*flags, code=2, env=kubectl_with(tmp_path, legacy))
    assert "sideEffects: Some" in done.stderr and script.requests == []


def test_the_notice_comes_first_and_the_ranking_survives_a_failure(site, measure):
    _, (flag, _) = measure(Hook())
    done = site.run(flag, code=2)
    notice, error = done.stderr.splitlines()
    assert "at most 100 calls" in notice and "cannot forward a port" in error and "hook.example.com" in done.stdout


def test_a_wrapped_webhook_is_not_measured(site, measure):
    service, flags = measure(Hook())
    names = f"deployment/{service.name}", f"service/{service.name}"
    objects = json.loads(site.cluster.run("kubectl", "get", "-o=json", *names).stdout)
    for item in objects["items"]:
        item["metadata"] = {"name": service.name}
    wrap = [hooktrim_binary(), "wrap", "--image=hooktrim", f"--workload={names[0]}", "--port=https"]
    wrapped = subprocess.check_output(wrap, input=json.dumps(objects), text=True)
    site.cluster.run("kubectl", "apply", "-f-", stdin=wrapped).check_returncode()
    assert "wrapped already" in site.run(*flags, code=2).stderr


def test_a_webhook_is_reached_at_its_url(site, running):
    store_pods(site)
    address = free_address()
    running(start_scripted(site.cluster.authority.pair, address, Hook(says=lambda _: patch(*range(200)))))
    entry = site.entry("hook", site.cluster.service(), ["pods"], objectSelector=MEASURED)
    entry["clientConfig"] = {"url": f"https://{address}/a/{TOKEN}", "caBundle": entry["clientConfig"]["caBundle"]}
    site.configure("mutating", entry)
    result = measurement(site.run("--json", "--measure=hook.example.com"))
    assert f"hooktrim serve --tls-cert tls.crt --tls-key tls.key --upstream https://{address} " in result["command"]
