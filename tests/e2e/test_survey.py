"""`hooktrim survey` on a real kube-apiserver, as a user who has nothing but the role in docs/survey.md."""

import base64
import json
import os
import re
import secrets
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.api import MERGE
from harness.cluster import start_cluster
from harness.objects import PODS, corpus_object
from harness.process import free_address, spawn, wait_until
from harness.scripted import Script, start_scripted
from harness.tools import ROOT, hooktrim_binary, tool

CONFIGMAPS = "/api/v1/namespaces/default/configmaps"
TOKEN = "0123456789abcdef" * 4


@dataclass
class Costly(Script):
    """Allows after `seconds`, and `extra` more if it is shown what is in fieldsV1. `says` adds to the response."""

    seconds: float = 0
    extra: float = 0
    says: object = None

    def answer(self, review):
        reply, request = super().answer(review), review["request"]
        time.sleep(self.seconds + self.extra * ('"f:' in json.dumps(request)))
        reply["response"] = {"uid": request["uid"], "allowed": True} | (self.says(request) if self.says else {})
        return reply


class Surveyed:
    """A cluster of its own, since a server's metrics remember every webhook of other tests."""

    def __init__(self, cluster, directory):
        self.cluster, self.api, self._directory = cluster, cluster.api, directory
        (role,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/survey.md").read_text(), re.DOTALL)
        assert set(re.findall(r"verbs: \[(.*)\]", role)) == {"get", "list"}
        self.reader = self.account("reader", role)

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
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}
        return {
            "name": f"{name}.example.com",
            "clientConfig": {"service": reference, "caBundle": bundle},
            "rules": [rule],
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


def deploy(site, service):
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
    site.api.create("/apis/apps/v1/namespaces/default/deployments", {"metadata": {"name": service.name}, "spec": spec})
    change = {"spec": {"selector": labels, "ports": [{"port": service.address.port, "targetPort": "https"}]}}
    site.api.request("PATCH", f"/api/v1/namespaces/default/services/{service.name}", change, MERGE).expect_ok()


def test_five_webhooks_are_ranked_by_total_time_with_exact_counts(site, serve, tmp_path):
    # By the mean, `rare` would be first; by calls, `chatty`.
    costs = {"chatty": (0.1, 36), "heavy": (0.6, 4), "rare": (1.2, 1), "denier": (0.2, 2), "quick": (0, 1)}
    scripts = {name: Costly(seconds=seconds) for name, (seconds, _) in costs.items()}
    scripts["denier"].says = lambda _: {"allowed": False}
    services = {name: serve(script) for name, script in scripts.items()} | {"down": site.cluster.service()}
    entries = {
        name: site.entry(name, service, ["configmaps"], f"/hook/{TOKEN}", objectSelector={"matchLabels": {"to": name}})
        for name, service in services.items()
    }
    entries["down"] |= {"failurePolicy": "Ignore", "timeoutSeconds": 3, "sideEffects": "NoneOnDryRun"}
    site.configure("mutating", entries["chatty"], entries["rare"])
    site.configure("validating", *(entries[name] for name in ("heavy", "denier", "quick", "down")))

    def write(name):
        site.api.request("POST", CONFIGMAPS, {"metadata": {"generateName": "a-", "labels": {"to": name}}})

    for name in ("chatty", "quick"):
        wait_until(lambda name=name: write(name) or scripts[name].requests, "the configuration to take effect")
    for name, (_, calls) in costs.items():
        for _ in range(calls - len(scripts[name].requests)):
            write(name)
    write("down")

    page = tmp_path / "survey.html"
    rows = site.rows("--context=test", "--html", page)
    assert [name for name in rows if name in costs] == list(costs)
    for name, (seconds, calls) in costs.items():
        assert rows[name]["calls"] == calls == len(scripts[name].requests)
        assert rows[name]["seconds"] >= seconds * calls
        assert rows[name]["p99_at_most_ms"] >= rows[name]["mean_ms"] >= seconds * 1000
    assert {name: row["rejected"] for name, row in rows.items() if row["rejected"]} == {"denier": 2}
    assert {name: row["failed_open"] for name, row in rows.items() if row["failed_open"]} == {"down": 1}
    assert sum(row["share"] for row in rows.values()) == pytest.approx(1)
    settings = [rows["down"][key] for key in ("type", "failure_policy", "timeout_seconds", "side_effects")]
    assert settings == ["validating", "Ignore", 3, "NoneOnDryRun"]

    text = site.run().stdout
    assert "one API server" in text and "since its start" in text
    assert re.search(r"chatty\.example\.com +mutating .* 36 ", text)
    assert "chatty.example.com" in page.read_text()
    assert "<code>wrap</code> refuses" in page.read_text()
    assert TOKEN not in text + page.read_text() + json.dumps(rows)

    # The window opens once the first reading is taken, and closes when this test lets the second one through.
    opened, closed = tmp_path / "opened", tmp_path / "closed"
    hold = f"until [ -e {closed} ]; do touch {opened}; sleep 0.1; done"
    env = kubectl_with(tmp_path, f'case "$*" in */metrics) mkdir {tmp_path}/first 2>&- || {hold};; esac')
    with spawn(site.command("--json", "--window=1s"), env) as process:
        process.wait_until(opened.exists, "the first reading")
        for name in ("chatty", "chatty", "rare"):
            write(name)
        closed.touch()
        assert process.popen.wait() == 0
        calls = [(name, row["calls"]) for name, row in by_name(process.log()).items() if row["calls"]]
    assert calls == [("rare", 1), ("chatty", 2)]


def test_a_window_that_meets_another_server_says_so(site, tmp_path):
    other = f"{tool('kubectl')} \"$@\" | sed 's/^process_start_time_seconds .*/process_start_time_seconds 1/'; exit"
    env = kubectl_with(tmp_path, f'case "$*" in */metrics) if mkdir {tmp_path}/first 2>&-; then {other}; fi;; esac')
    done = site.run("--json", "--window=10ms", code=1, env=env)
    assert "another server" in done.stderr
    assert json.loads(done.stdout)["window_seconds"] is None


def test_the_remedies_are_accepted_by_the_server_and_spare_the_calls(site, serve):
    script = Costly()
    service = serve(script)
    broad, narrow = site.entry("broad", service, ["*/*"]), site.entry("narrow", service, ["limitranges"])
    pod = site.api.create(PODS, corpus_object("pod-create"))["metadata"]["name"]
    path = site.configure("validating", broad, narrow)
    rows = site.rows()
    hints = {hint["kind"]: hint["remedy"] for hint in rows["broad"]["hints"]}
    assert list(hints) == ["wildcard", "status", "leases", "events", "own-namespace"]
    assert rows["narrow"]["hints"] == []

    def called_for():
        before, metadata = len(script.requests), {"name": "a", "labels": {"probe": "yes"}}
        event = {"metadata": metadata, "involvedObject": {"namespace": "default"}}
        for method, where, body, *content_type in [
            ("POST", "/apis/coordination.k8s.io/v1/namespaces/default/leases", {"metadata": metadata}),
            ("POST", "/api/v1/namespaces/default/events", event),
            ("PATCH", f"{PODS}/{pod}/status", {"status": {"message": "a"}}, MERGE),
            ("POST", CONFIGMAPS, {"metadata": metadata}),
        ]:
            site.api.request(method, f"{where}?dryRun=All", body, *content_type).expect_ok()
        return [request["resource"]["resource"] for request in script.requests[before:] if request["dryRun"]]

    def apply(*remedies):
        ops = "".join(f"- {{op: add, path: /webhooks/0/{key}, value: {value}}}\n" for key, value in remedies)
        name = path.rpartition("/")[2]
        site.cluster.run(
            "kubectl", "patch", "validatingwebhookconfiguration", name, "--type=json", "-p", ops
        ).check_returncode()

    wait_until(lambda: called_for() == ["leases", "events", "pods", "configmaps"], "all four calls")
    conditions = [hints[kind].removeprefix("matchConditions: [")[:-1] for kind in ("status", "leases", "events")]
    apply(("matchConditions", f"[{', '.join(conditions)}]"))
    wait_until(lambda: called_for() == ["configmaps"], "three calls to be spared")
    apply(hints["own-namespace"].split(": ", 1))
    wait_until(lambda: called_for() == [], "the namespace to be exempt")
    apply(hints["wildcard"].split(": ", 1))
    assert site.rows()["broad"]["hints"] == []


def test_a_missing_kubectl_cluster_or_right_is_one_line(site, tmp_path):
    site.configure("mutating", site.entry("listed", site.cluster.service(), ["limitranges"]))
    config = json.loads(site.reader.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://{free_address()}"
    (tmp_path / "down").write_text(json.dumps(config))
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "no-metrics"}}
    no_metrics = site.account("no-metrics", json.dumps(role | {"rules": [rule]}))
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
    env = kubectl_with(tmp_path, f"if mkdir {tmp_path}/first 2>&-; then printf 'Enter the code: ' >&2; sleep 4; fi")
    assert site.run(env=env).stderr == "Enter the code: "


def store_pods(site):
    """A ReplicaSet's pod for the webhooks that `measure` sets up, and a pod and a Secret that they must never get."""
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "1", "controller": True}
    metadata = {"generateName": "web-1-", "labels": {"measured": "yes"}, "ownerReferences": [owner]}
    site.api.create(PODS, corpus_object("pod-create") | {"metadata": metadata})
    site.api.create(PODS, corpus_object("pod-create") | {"metadata": {"name": "other"}})
    secret = {"metadata": {"name": "secret", "labels": {"measured": "yes"}}, "stringData": {"a": "b"}}
    site.api.ensure("/api/v1/namespaces/default/secrets", secret)


@pytest.fixture
def measure(site, serve):
    """Sets up a webhook with a Deployment behind it, and returns its Service and the flags that measure it."""
    store_pods(site)

    def set_up(script, kind="validating", resources=("pods", "secrets"), **fields):
        service = serve(script)
        deploy(site, service)
        selector = {"matchLabels": {"measured": "yes"}}
        site.configure(kind, site.entry("hook", service, resources, f"/a/{TOKEN}", objectSelector=selector, **fields))
        return service, ["--measure=hook.example.com", f"--address={service.address}"]

    return set_up


def measurement(done):
    assert TOKEN not in done.stdout + done.stderr
    return json.loads(done.stdout)["measurement"]


def test_a_webhook_that_is_slowed_by_hidden_fields_is_to_be_wrapped_and_the_command_does_it(site, measure, tmp_path):
    script = Costly(extra=0.4)
    service, flags = measure(script, sideEffects="NoneOnDryRun")
    row = site.rows()["hook"]
    assert (row["workload"], row["wrap"], script.requests) == (f"deployment/{service.name}", "possible", [])

    # As an administrator, who could read the Secret.
    result = measurement(site.run("--json", *flags, kubeconfig=site.cluster.kubeconfig))
    assert result["verdict"] == "wrap"
    assert "sideEffects: NoneOnDryRun" in result["notes"][0]
    sent = {(it["kind"]["kind"], it["object"]["metadata"]["generateName"], it["dryRun"]) for it in script.requests}
    assert sent == {("Pod", "web-1-", True)}

    (tmp_path / "hooktrim").symlink_to(hooktrim_binary())
    env = {"PATH": f"{tmp_path}{os.pathsep}{environment()['PATH']}", "IMAGE": "registry.example.com/hooktrim:1"}
    subprocess.run(["bash", "-o", "pipefail", "-c", result["command"]], env=os.environ | env, check=True)
    assert site.rows()["hook"]["wrap"] == "wrapped"
    assert "wrapped already" in site.run(*flags, code=2).stderr


@pytest.mark.parametrize("kind", ["mutating", "validating"])
def test_a_slow_and_steady_webhook_is_to_be_wrapped_with_reuse(site, measure, kind):
    _, flags = measure(Costly(seconds=0.2), kind)
    verdict = site.run(*flags).stdout.splitlines()[-1]
    assert verdict.startswith("wrap with reuse: a pod in a burst would save ")
    assert " -- --reuse 10s " in verdict


def test_the_ops_that_the_server_is_spared_count_as_a_saving(site, measure):
    ops = [{"op": "add", "path": "/metadata/labels/count", "value": str(count)} for count in range(5000)]
    patch = {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(ops).encode()).decode()}
    _, flags = measure(Costly(says=lambda _: patch), "mutating", sideEffects="NoneOnDryRun")
    (pod,) = measurement(site.run("--json", *flags))["objects"]
    assert pod["patch_ms"] > 0
    assert pod["saving_ms"] == pytest.approx(pod["direct_ms"] - pod["wrapped_ms"] + pod["patch_ms"])


def test_answers_that_vary_are_never_to_be_reused(site, measure):
    _, flags = measure(Costly(seconds=0.2, says=lambda request: {"warnings": [secrets.token_hex()]}))
    result = measurement(site.run("--json", *flags))
    assert result["verdict"] != "wrap-with-reuse" and result["burst"] is None
    assert "vary by themselves" in result["notes"][0]


def test_a_webhook_that_reads_hidden_fields_is_to_be_skipped(site, measure):
    script = Costly(extra=0.2, says=lambda request: {"allowed": '"f:' in json.dumps(request)})
    result = measurement(site.run("--json", *measure(script)[1]))
    assert (result["verdict"], result["command"]) == ("skip", None)
    assert "changes the answer at the verdict" in result["summary"]


def test_no_verdict_is_drawn_from_denials_or_without_objects(site, measure):
    _, flags = measure(Costly(says=lambda _: {"allowed": False}))
    assert "denied every object" in site.run(*flags, code=2).stderr

    script = Costly()
    _, flags = measure(script, "mutating", ["secrets"])
    assert "could mean mutating/" in site.run(*flags, code=2).stderr
    admin = site.cluster.kubeconfig
    done = site.run("--measure=mutating/hook.example.com", flags[1], code=2, kubeconfig=admin)
    assert "no object" in done.stderr and script.requests == []


def test_a_webhook_with_side_effects_is_sent_nothing(site, measure, tmp_path):
    script = Costly()
    _, flags = measure(script)
    # Only configurations that were made through v1beta1 have this value, and no server takes those now.
    legacy = f"""{tool("kubectl")} "$@" | sed 's/"sideEffects":"None"/"sideEffects":"Some"/'; exit"""
    done = site.run(*flags, code=2, env=kubectl_with(tmp_path, legacy))
    assert "sideEffects: Some" in done.stderr and script.requests == []


def test_the_delay_of_a_port_forward_is_not_taken_for_a_saving(site, measure, tmp_path):
    service, (flag, _) = measure(Costly(seconds=0.3))
    done = site.run(flag, code=2)
    assert "cannot forward a port" in done.stderr and "hook.example.com" in done.stdout

    relay = f"exec {sys.executable} {Path(__file__).with_name('fake_port_forward.py')}"
    arguments = f"port-forward --address=127.0.0.1 --namespace=default service/{service.name} :{service.address.port}"
    env = kubectl_with(tmp_path, f'case "$*" in *"{arguments}") {relay};; esac')
    env |= {"FORWARD_TO": str(service.address), "FORWARD_DELAY": "0.1"}
    burst = measurement(site.run("--json", flag, env=env))["burst"]
    assert burst["network_ms"] >= 100
    assert burst["saving_ms"] == pytest.approx(burst["direct_ms"] - burst["wrapped_ms"] - burst["network_ms"])


def test_a_webhook_is_reached_at_its_url(site, running):
    store_pods(site)
    script, address = Costly(extra=0.4), free_address()
    running(start_scripted(site.cluster.authority.pair, address, script))
    entry = site.entry("hook", site.cluster.service(), ["pods"], objectSelector={"matchLabels": {"measured": "yes"}})
    entry["clientConfig"] = {"url": f"https://{address}/a/{TOKEN}", "caBundle": entry["clientConfig"]["caBundle"]}
    site.configure("mutating", entry)
    result = measurement(site.run("--json", "--measure=hook.example.com"))
    assert f"hooktrim serve --tls-cert tls.crt --tls-key tls.key --upstream https://{address} " in result["command"]
