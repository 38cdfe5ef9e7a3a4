"""Two real policy engines, as validating webhooks of a real server."""

import pytest

from harness import peers
from harness.objects import PODS, corpus_object, forbidden_pods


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
