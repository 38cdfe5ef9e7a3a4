"""The alerts and the dashboard, against a real Prometheus that scrapes a loaded proxy."""

import itertools
import json
import math
import re
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlencode

import pytest
import yaml

from harness.certs import Authority
from harness.process import PATIENCE, free_address, spawn
from harness.proxy import start_hooktrim, upstream_flags
from harness.scripted import Script, start_scripted
from harness.tools import ROOT, corpus_review, tool

MONITORING = ROOT / "deploy/monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
ALERTS = {
    rule["alert"]: rule for rule in yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
}
VARIABLES = {"$namespace": "platform", "$job": ".*", "$__rate_interval": "10m", "$__range": "10m"}
PLATFORM = {"namespace": "platform"}
# A pod's controller, and the job that the PodMonitor gives the pod.
WORKLOADS = {
    ("ReplicaSet", "pod-injector-7d9c5b8f4"): "pod-injector",
    ("ReplicaSet", "policy-66b7f"): "policy",
    ("StatefulSet", "policy-store"): "policy-store",
    ("", ""): "hooktrim",
}

RISEN = (
    'changes(hooktrim_verifications_total{result="different"}[10m]) >= 3',
    "changes(hooktrim_resends_total[10m]) >= 1",
    "changes(hooktrim_queue_given_up_total[10m]) >= 1",
    "changes(hooktrim_queue_wait_seconds_count[10m]) >= 1",
    "hooktrim_reuse_stopped > 0",
)

SERIALS = itertools.count()
LABEL = {"op": "add", "path": "/metadata/labels/a", "value": "b"}
UNHIDE = {"op": "remove", "path": "/metadata/managedFields"}


class Moody(Script):
    """Each object name provokes one of the things that an alert looks for."""

    def answer(self, review):
        if "request" not in review:
            return review
        request = review["request"]
        saw_managers = "managedFields" in request["object"]["metadata"]
        self.patch = json.dumps([UNHIDE] if request["name"] == "resend" else [LABEL, LABEL])
        if request["name"] == "vary":
            self.patch = json.dumps([LABEL | {"value": f"v{next(SERIALS)}"}])
        reply = super().answer(review)
        if request["name"] == "differ" and saw_managers:
            reply["response"] = {"uid": request["uid"], "allowed": False}
        if request["name"] == "fail":
            raise ConnectionAbortedError
        return reply


class Stalled(Script):
    """Answers nothing until it is released."""

    released = threading.Event()

    def answer(self, review):
        self.released.wait()
        return super().answer(review)


def crowd(proxy, authority, timeout):
    """Sends a review that will wait until its timeout, and returns its open connection."""
    connection = HTTPSConnection(*proxy.address, context=authority.client_context(), timeout=PATIENCE)
    headers = {"Content-Type": "application/json"}
    connection.request("POST", f"/validate?timeout={timeout}", corpus_review("pod-create"), headers)
    return closing(connection)


def load(proxy, authority):
    review = json.loads(corpus_review("pod-create"))
    names = ("differ", "ok", "resend", "fail", "vary")
    bodies = {name: review | {"request": review["request"] | {"name": name}} for name in names}
    # A difference suspends hiding at its path, so each takes a new one.
    paths = {"differ": f"/mutate-{next(SERIALS)}", "vary": "/vary"}
    with closing(HTTPSConnection(*proxy.address, context=authority.client_context(), timeout=PATIENCE)) as connection:
        for name, body in (bodies | {"convert": {"kind": "ConversionReview"}}).items():
            connection.request(
                "POST", paths.get(name, "/mutate"), json.dumps(body), {"Content-Type": "application/json"}
            )
            connection.getresponse().read()


def fail_a_handshake(proxy):
    with socket.create_connection(proxy.address) as plain, suppress(ConnectionError):
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
        plain.recv(1)


def relabelings():
    """The PodMonitor's, in the spelling to which the operator turns them."""
    [endpoint] = yaml.safe_load((MONITORING / "podmonitor.yaml").read_text())["spec"]["podMetricsEndpoints"]
    return [
        {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in rule.items()}
        for rule in endpoint["relabelings"]
    ]


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    """Asks a Prometheus that has seen every kind of traffic rise."""
    directory = tmp_path_factory.mktemp("prometheus")
    authority, upstream, address = Authority(directory / "authority"), free_address(), free_address()

    def ask(expression, at=""):
        with closing(HTTPConnection(*address, timeout=PATIENCE)) as connection:
            connection.request("GET", "/api/v1/query?" + urlencode({"query": expression, "time": at}))
            response = connection.getresponse()
            if response.status == 503:
                return []
            answer = json.load(response)
        assert answer["status"] == "success", answer
        return [float(series["value"][1]) for series in answer["data"]["result"]]

    with ExitStack() as stack:
        stack.enter_context(start_scripted(authority.pair, upstream, Moody()))
        flags = [
            *upstream_flags(authority.pair, upstream),
            "--managed-fields=drop",
            "--verify-sample=0.5",
            "--reuse=10s",
        ]
        proxy = stack.enter_context(start_hooktrim(authority.pair, *flags, search=True))
        relaying = stack.enter_context(start_hooktrim(tmp_path_factory.mktemp("empty"), *flags, search=True))
        relayed = socket.create_connection(relaying.address)
        stack.enter_context(authority.client_context().wrap_socket(relayed, server_hostname="localhost"))
        stalled = free_address()
        stack.enter_context(start_scripted(authority.pair, stalled, Stalled()))
        stack.callback(Stalled.released.set)
        flags = [*upstream_flags(authority.pair, stalled), "--max-concurrency=1"]
        crowded = stack.enter_context(start_hooktrim(authority.pair, *flags))
        # One takes the only place, and the other keeps the queue from being empty.
        for _ in range(2):
            stack.enter_context(crowd(crowded, authority, f"{PATIENCE:.0f}s"))
        targets = [{"targets": [str(proxy.admin), str(crowded.admin)], "labels": PLATFORM}]
        for kind, name in WORKLOADS:
            pod = {"__meta_kubernetes_pod_controller_kind": kind, "__meta_kubernetes_pod_controller_name": name}
            targets.append({"targets": [str(relaying.admin)], "labels": PLATFORM | pod | {"controller": name}})
        config = {
            "global": {"scrape_interval": "1s"},
            "rule_files": [str(MONITORING / "alerts.yaml")],
            "scrape_configs": [{"job_name": "hooktrim", "static_configs": targets, "relabel_configs": relabelings()}],
        }
        (directory / "prometheus.yaml").write_text(json.dumps(config))
        paths = [f"--config.file={directory}/prometheus.yaml", f"--storage.tsdb.path={directory}/data"]
        prometheus = stack.enter_context(spawn([tool("prometheus"), *paths, f"--web.listen-address={address}"]))

        def has_risen():
            load(proxy, authority)
            stack.enter_context(crowd(crowded, authority, "1s"))
            fail_a_handshake(crowded)
            # Only the first hundred paths get series of their own.
            time.sleep(0.5)
            return all(map(ask, RISEN))

        prometheus.wait_until(has_risen, "four scrapes under load")
        # The queue drains from here on, so the tests ask about this moment.
        yield partial(ask, at=time.time())


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_every_dashboard_query_returns_data(query, panel):
    assert panel["targets"]
    for target in panel["targets"]:
        values = query(re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], target["expr"]))
        assert values
        assert any(map(math.isfinite, values))
        # These two are at rest between requests.
        assert any(value > 0 for value in values) or panel["title"] in ("Buffered bytes", "Connections")


def test_the_dashboard_variables_have_values(query):
    queries = [each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
    assert len(queries) == 2
    for text in queries:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", text.replace("$namespace", "platform")).groups()
        assert set(query(f'{series} and on ({label}) {{{label}!="", __name__="up"}}')) == {1}


def test_the_pod_monitor_tells_the_webhooks_of_a_namespace_apart(query):
    for (_, controller), job in WORKLOADS.items():
        assert set(query(f'hooktrim_build_info{{controller="{controller}", job="{job}"}}')) == {1}


@pytest.mark.parametrize("name", ALERTS)
def test_every_alert_reads_series_that_the_proxy_exports(query, name):
    expression = ALERTS[name]["expr"]
    for metric in re.findall(r"hooktrim_\w+", expression):
        assert query(metric), metric
    # With `bool` a comparison drops no series, so a result shows that the labels on its sides match.
    assert query(re.sub(r" ([<>]) ", r" \1 bool ", expression))
    if measure := re.fullmatch(r"(.*) > [\d.]+\s*", expression, re.DOTALL):
        assert any(value > 0 for value in query(measure[1]))


def test_promtool_sees_every_alert_fire_and_stay_quiet():
    tests = MONITORING / "alerts_test.yaml"
    done = subprocess.run([tool("promtool"), "test", "rules", tests], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    checks = [check for test in yaml.safe_load(tests.read_text())["tests"] for check in test["alert_rule_test"]]
    covered = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert covered == {(name, fires) for name in ALERTS for fires in (True, False)}
