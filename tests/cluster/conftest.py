"""Tests on any cluster with a node: the one whose kubeconfig HOOKTRIM_KUBECONFIG names.

Each test works in two namespaces of its own, and its webhooks see no other.
"""

import os
import secrets
import tempfile
from contextlib import ExitStack
from itertools import dropwhile
from pathlib import Path

import pytest

from cluster import Cluster
from harness.certs import Authority
from harness.process import spawn, unwind_on_sigterm, wait_until
from writes import Writers, config_map, write

_steps = []


def pytest_sessionstart():
    unwind_on_sigterm()


def pytest_terminal_summary(terminalreporter):
    row = "{:<32} {:<22} {:>6} {:>6} {:>9} {:>9} {:>12}".format
    terminalreporter.write_line(row("step", "webhook", "writes", "failed", "unmutated", "untrimmed", "last failure"))
    for step in _steps:
        for name, writes in step.writes.items():
            untrimmed = sum(each.hidden == {False} for each in writes)
            counts = len(writes), len(step.failed(name)), len(step.unmutated(name)), untrimmed
            when = f"{step.last_failure(name):.1f} s" if step.failed(name) else ""
            terminalreporter.write_line(row(step.name, name, *counts, when))
            for error in sorted({each.error[:300] for each in step.failed(name)})[:2]:
                terminalreporter.write_line(f"    {error}")


@pytest.fixture
def cluster():
    # Not KUBECONFIG, which may well name a cluster that matters.
    if "HOOKTRIM_KUBECONFIG" not in os.environ:
        pytest.fail("set HOOKTRIM_KUBECONFIG to the kubeconfig of a test cluster, or run scripts/on-node")
    name = f"hooktrim-{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory() as directory, ExitStack() as cleanup:
        cluster = Cluster(Path(os.environ["HOOKTRIM_KUBECONFIG"]), Path(directory, "proxy"), name, f"{name}-writes")
        for namespace in (cluster.namespace, cluster.writes_namespace):
            cluster.kubectl("create", "namespace", namespace)
            cleanup.callback(cluster.kubectl, "delete", "namespace", namespace, "--wait=false")
        ours = f"--selector=app.kubernetes.io/instance={name}"
        cleanup.callback(cluster.kubectl, "delete", "mutatingwebhookconfigurations", ours)
        proxy = cleanup.enter_context(spawn([*cluster.command("kubectl"), "proxy", f"--unix-socket={cluster.proxy}"]))
        proxy.wait_until(cluster.proxy.exists, "kubectl proxy")
        yield cluster
        # These show only with a failed test.
        print(cluster.kubectl("get", "pods"))
        print(cluster.kubectl("get", "events", "--field-selector=type=Warning,reason!=MissingClusterDNS"))
        print(cluster.kubectl("logs", "--selector=!none", "--all-containers", "--prefix", "--ignore-errors"))


@pytest.fixture
def old_ca(tmp_path):
    return Authority(tmp_path / "old")


@pytest.fixture
def new_ca(tmp_path):
    return Authority(tmp_path / "new")


@pytest.fixture
def install(cluster, old_ca):
    """`install(webhooks)` installs them under steady writes, and returns the writers once the webhooks are called."""
    with ExitStack() as cleanup:

        def install(webhooks):
            cluster.apply(*(config_map(cluster, each.name) for each in webhooks))
            writers = Writers(cluster, [each.name for each in webhooks])
            writers.start()
            cleanup.callback(lambda: _steps.extend(writers.steps))
            cleanup.callback(writers.close)

            with writers.step("install") as step:
                cluster.apply(*(item for each in webhooks for item in (each.secret(old_ca), *each.workload())))
                cluster.roll_out()
                # A pod is ready some time before kube-proxy routes to it.
                for each in webhooks:
                    probe = f"{each.name}-install"
                    cluster.apply(config_map(cluster, probe), each.configuration(old_ca, selecting=probe))
                    wait_until(lambda probe=probe: write(cluster, probe).mutated, f"{each.name} to answer")
                cluster.apply(*(each.configuration(old_ca) for each in webhooks))
                for each in webhooks:
                    writers.settle(each.name, hidden={False})
            # Until its configuration is there, a webhook is not called.
            for name, writes in step.writes.items():
                step.writes[name] = list(dropwhile(lambda each: not each.error and not each.mutated, writes))
            return writers

        yield install
