"""Record what a real server sends, measure rules on it, enforce them, and verify them."""

import subprocess
from contextlib import contextmanager

import pytest

from harness import peers
from harness.objects import DEPLOYMENTS, apply_to_catalog, comparable, corpus_object, create_catalog
from harness.process import wait_until
from harness.proxy import hidden_share, start_hooktrim, upstream_flags
from harness.tools import hooktrim_binary


@pytest.fixture(scope="module")
def webhook(cluster, certs):
    service = cluster.service()
    with peers.start_controller_runtime(certs, service.address):
        yield service


@pytest.fixture
def wrapped(cluster, certs, webhook):
    @contextmanager
    def configure(path, resource, *flags):
        service, upstream = cluster.service(), upstream_flags(certs, webhook.address)
        with (
            start_hooktrim(certs, *upstream, *flags, listen=service.address) as proxy,
            cluster.webhook(service, path, [resource]),
        ):
            yield proxy

    return configure


def test_a_labeller_needs_nearly_nothing_of_a_catalog(cluster, api, webhook, wrapped):
    catalogs = cluster.custom_resource("Catalog")

    path = create_catalog(api, catalogs, "charts")
    with cluster.webhook(webhook, "/label", ["catalogs"]):
        apply_to_catalog(api, path, "stable").expect_ok()
    expected = comparable(api.get(path))
    api.delete(path)

    path = create_catalog(api, catalogs, "charts")
    with wrapped("/label", "catalogs", "--managed-fields=drop", "--drop=status") as proxy:
        apply_to_catalog(api, path, "stable").expect_ok()
        assert proxy.metric("hooktrim_review_bytes_sum", view="original") > 2_500_000
        assert hidden_share(proxy) >= 0.99
        assert proxy.metric("hooktrim_resends_total") == 0
    stored = comparable(api.get(path))
    api.delete(path)

    assert stored == expected
    assert stored["metadata"]["labels"][peers.LABEL] == "true"


def deployment_run_as(account):
    deployment = corpus_object("deployment-update")
    deployment["spec"]["template"]["spec"] |= {"serviceAccountName": account, "serviceAccount": account}
    return deployment


def write_deployments(api):
    """One write by a pipeline and one by hand. Returns the label that each got, or the reason for its refusal."""
    outcomes = []
    for manager, account in (("pipeline", "checkout"), ("kubectl-edit", "billing")):
        reply = api.request("POST", f"{DEPLOYMENTS}?dryRun=All&fieldManager={manager}", deployment_run_as(account))
        outcomes.append(reply.json["metadata"]["labels"][peers.LABEL] if reply.ok else reply.json["message"])
    return outcomes


def verifications(proxy, count):
    name = "hooktrim_verifications_total"
    wait_until(lambda: proxy.metric(name) >= count, "the reviews to be verified")
    return {result: proxy.metric(name, result=result) for result in ("same", "different")}


def test_rules_are_measured_on_recordings_and_then_enforced(api, webhook, wrapped, tmp_path):
    with wrapped("/reads-spec", "deployments", "--observe", "--record", tmp_path):
        assert write_deployments(api) == ["checkout", "billing"]
        wait_until(lambda: len(list(tmp_path.glob("*.json"))) == 2, "both reviews to be recorded")

    def bench(rule):
        flags = f"--url=https://{webhook.address}/reads-spec", "--vs-trimmed", "-n2", "--warmup=0s", rule
        return subprocess.run([hooktrim_binary(), "bench", *flags, tmp_path], capture_output=True, text=True)

    too_much = bench("--drop=/spec/template")
    assert too_much.returncode == 1
    assert "/metadata/labels/hooktrim.test~1mutated" in too_much.stderr
    enough = "--keep=/spec/template/spec/serviceAccountName"
    assert bench(enough).returncode == 0

    with wrapped("/reads-spec", "deployments", "--managed-fields=drop", enough, "--verify-sample", 1) as proxy:
        assert write_deployments(api) == ["checkout", "billing"]
        assert verifications(proxy, 2) == {"same": 2, "different": 0}


def test_verification_reports_hidden_managers(api, wrapped):
    with wrapped("/reads-managers", "deployments", "--managed-fields=drop", "--verify-sample", 1) as proxy:
        # A small review that is checked gets the answer to the whole of it.
        allowed, denied = write_deployments(api)
        assert allowed == "true"
        assert "edits by hand are not allowed" in denied
        assert verifications(proxy, 2) == {"same": 1, "different": 1}


def test_verification_reports_a_hidden_field_by_path_and_not_by_value(api, wrapped):
    with wrapped("/reads-spec", "deployments", "--drop", "/spec/template", "--verify-sample", 1) as proxy:
        assert write_deployments(api) == ["checkout", "billing"]
        # The first difference stops the hiding, perhaps before the second write.
        assert verifications(proxy, 1) in ({"same": 0, "different": 1}, {"same": 0, "different": 2})
        wait_until(lambda: proxy.metric("hooktrim_hiding_suspended") == 1, "hiding to be suspended")
        wait_until(lambda: "/metadata/labels/hooktrim.test~1mutated" in proxy.process.log(), "the path to be logged")
        assert "checkout" not in proxy.process.log()
