"""Record what a real server sends, take advice on it, enforce the advice, and verify it."""

from contextlib import contextmanager

import pytest

from harness import peers
from harness.objects import DEPLOYMENTS, apply_to_catalog, comparable, corpus_object, create_catalog
from harness.process import free_address, wait_until
from harness.proxy import advise, hidden_share, start_hooktrim, upstream_flags
from harness.scripted import Script, start_scripted
from harness.tools import corpus_review


@pytest.fixture(scope="module")
def webhook(cluster, certs):
    service = cluster.service()
    with peers.start_controller_runtime(certs, service.address):
        yield service


@pytest.fixture
def wrapped(cluster, certs, webhook):
    @contextmanager
    def configure(path, resource, *flags, upstream=webhook.address):
        service = cluster.service()
        with (
            start_hooktrim(certs, *upstream_flags(certs, upstream), *flags, listen=service.address) as proxy,
            cluster.webhook(service, path, [resource]),
        ):
            yield proxy

    return configure


def test_advice_for_a_labeller_hides_nearly_all_of_a_catalog(cluster, api, certs, webhook, wrapped, tmp_path):
    review, rules = tmp_path / "review.json", tmp_path / "rules.yaml"
    review.write_bytes(corpus_review("catalog-apply-700k"))
    rules.write_text(advise(certs, webhook.address, "/label", review))
    catalogs = cluster.custom_resource("Catalog")

    path = create_catalog(api, catalogs, "charts")
    with cluster.webhook(webhook, "/label", ["catalogs"]):
        apply_to_catalog(api, path, "stable").expect_ok()
    expected = comparable(api.get(path))
    api.delete(path)

    path = create_catalog(api, catalogs, "charts")
    with wrapped("/label", "catalogs", "--config", rules) as proxy:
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


@pytest.fixture
def advised(api, certs, webhook, wrapped, tmp_path):
    """Goes from observing to enforcing. Returns the writes' outcomes, and an object as the webhook now sees it."""

    def roll_out(path, *flags):
        samples, rules = tmp_path / "samples", tmp_path / "rules.yaml"
        samples.mkdir()
        with wrapped(path, "deployments", "--observe", "--record", samples):
            expected = write_deployments(api)
            wait_until(lambda: len(list(samples.glob("*.json"))) == 2, "both reviews to be recorded")
        files = sorted(samples.glob("*.json"))
        rules.write_text(advise(certs, webhook.address, path, *files, *flags))

        with wrapped(path, "deployments", "--config", rules, "--verify-sample", 1) as proxy:
            assert write_deployments(api) == expected
            assert verifications(proxy, 2) == {"same": 2, "different": 0}

        onlooker, script = free_address(), Script()
        with (
            start_scripted(certs, onlooker, script),
            wrapped(path, "deployments", "--config", rules, upstream=onlooker),
        ):
            api.create(f"{DEPLOYMENTS}?dryRun=All", deployment_run_as("checkout"))
        return expected, script.requests[0]["object"]

    return roll_out


def verifications(proxy, count):
    name = "hooktrim_verifications_total"
    wait_until(lambda: proxy.metric(name) >= count, "the reviews to be verified")
    return {result: proxy.metric(name, result=result) for result in ("same", "different")}


def test_advice_for_a_policy_keeps_the_managers_and_the_spec_visible(advised):
    (allowed, denied), seen = advised("/reads-managers")

    assert allowed == "true"
    assert "edits by hand are not allowed" in denied
    assert [("manager" in entry, "fieldsV1" in entry) for entry in seen["metadata"]["managedFields"]] == [(True, False)]
    assert seen["spec"]["template"]["spec"]["containers"]


def test_advice_for_a_mutator_hides_no_small_field(advised):
    labels, seen = advised("/reads-spec")

    assert labels == ["checkout", "billing"]
    assert seen["spec"].keys() == deployment_run_as("checkout")["spec"].keys()
    assert seen["spec"]["template"] == deployment_run_as("checkout")["spec"]["template"]
    assert "managedFields" not in seen["metadata"]


def test_aggressive_advice_keeps_one_deep_field_visible_to_a_webhook_that_reads_it(advised):
    labels, seen = advised("/reads-spec", "--aggressive")

    assert labels == ["checkout", "billing"]
    assert seen["spec"] == {"template": {"spec": {"serviceAccountName": "checkout"}}}
    assert "managedFields" not in seen["metadata"]


def test_verification_reports_hidden_managers(api, wrapped):
    with wrapped("/reads-managers", "deployments", "--verify-sample", 1) as proxy:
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
