"""Two real policy engines, as validating webhooks of a real server."""

from contextlib import contextmanager

import pytest

from harness import peers
from harness.objects import PODS, corpus_object, forbidden_pods
from harness.process import wait_until
from harness.proxy import hidden_share, start_hooktrim, upstream_flags


@pytest.fixture(scope="module", params=["opa", "pepr"])
def engine(request, cluster, certs):
    """The engine's Service, and the path that it validates on."""
    service = cluster.service()
    if request.param == "opa":
        with peers.start_opa(certs, service.address):
            yield service, peers.OPA_PATH
    else:
        with peers.start_pepr(cluster, service.address):
            yield service, peers.PEPR_PATH


def assert_enforced(api):
    api.create(f"{PODS}?dryRun=All", corpus_object("pod-create"))
    for rule, pod in forbidden_pods().items():
        reply = api.request("POST", f"{PODS}?dryRun=All", pod)
        assert not reply.ok, rule
        assert f" {rule}: " in reply.json["message"]


def test_the_engine_denies_each_forbidden_pod(cluster, api, engine):
    with cluster.webhook(*engine, ["pods"], validating=True):
        assert_enforced(api)


def test_hiding_all_but_the_owners_leaves_every_rule_in_force(cluster, api, certs, engine, tmp_path):
    (webhook, path), samples = engine, tmp_path / "samples"
    samples.mkdir()

    @contextmanager
    def wrapped(*flags):
        service = cluster.service()
        with (
            start_hooktrim(certs, *upstream_flags(certs, webhook.address), *flags, listen=service.address) as proxy,
            cluster.webhook(service, path, ["pods"], validating=True),
        ):
            yield proxy

    with wrapped("--observe", "--record", samples):
        pods = corpus_object("pod-create"), forbidden_pods()["host-pid"]
        assert [api.request("POST", f"{PODS}?dryRun=All", pod).ok for pod in pods] == [True, False]
        wait_until(lambda: len(list(samples.glob("*.json"))) == 2, "both reviews to be recorded")

    with wrapped("--managed-fields=owners") as proxy:
        assert_enforced(api)
        # The denials came from trimmed reviews, and not from a second call with the whole one.
        assert hidden_share(proxy) > 0.3
        assert proxy.metric("hooktrim_resends_total") == 0
        assert peers.PEPR_TOKEN not in proxy.process.log()
    for written in samples.iterdir():
        assert peers.PEPR_TOKEN not in written.read_text()
