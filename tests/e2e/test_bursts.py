"""A real kube-controller-manager creates pods through a mutator and a policy, whose answers are reused."""

from contextlib import ExitStack, contextmanager

import pytest

from harness import peers
from harness.burst import UNTHROTTLED, scale_up, shapes
from harness.cluster import start_cluster
from harness.proxy import start_hooktrim, upstream_flags


@pytest.fixture(scope="module")
def cluster():
    """One of its own, since only here do pods get token volumes."""
    with start_cluster(token_volumes=True) as running:
        yield running


@pytest.fixture
def webhooks(cluster, running):
    """The Services of an injector and of a policy. Each counts its calls."""
    mutator, policy = cluster.service(), cluster.service()
    running(peers.start_controller_runtime(cluster.authority.pair, mutator.address))
    running(peers.start_opa(cluster.authority.pair, policy.address))
    return mutator, policy


@contextmanager
def direct(cluster, mutator, policy):
    with (
        cluster.webhook(mutator, "/sidecar", ["pods"], ["CREATE"]),
        cluster.webhook(policy, peers.OPA_PATH, ["pods"], ["CREATE"], validating=True),
    ):
        yield


@contextmanager
def reusing(cluster, *webhooks):
    certs, services = cluster.authority.pair, [cluster.service() for _ in webhooks]
    with ExitStack() as stack:
        for webhook, service in zip(webhooks, services, strict=True):
            flags = *upstream_flags(certs, webhook.address), "--reuse=1m"
            stack.enter_context(start_hooktrim(certs, *flags, listen=service.address))
        with direct(cluster, *services):
            yield


def calls(cluster, webhooks):
    return [peers.calls(cluster.authority, webhook.address) for webhook in webhooks]


def test_a_deployment_gets_the_same_pods_from_few_calls(cluster, webhooks):
    with reusing(cluster, *webhooks):
        pods = scale_up(cluster, "Deployment", 60, *UNTHROTTLED).pods
    # The controller creates 1, 2, 4 and then 8 pods at a time, and reuse takes three answers and three renewals.
    assert all(6 <= count <= 24 for count in calls(cluster, webhooks))
    with direct(cluster, *webhooks):
        expected = shapes(scale_up(cluster, "Deployment", 5).pods)

    assert len(pods) == 60
    assert pods[0]["spec"]["containers"][0]["name"] == "mesh"
    assert len(expected) == 1
    assert shapes(pods) == expected


def test_each_pod_of_a_stateful_set_reaches_the_webhooks(cluster, webhooks):
    with reusing(cluster, *webhooks):
        pods = scale_up(cluster, "StatefulSet", 20, *UNTHROTTLED).pods

    assert len(pods) == 20
    assert all(count >= 20 for count in calls(cluster, webhooks))
