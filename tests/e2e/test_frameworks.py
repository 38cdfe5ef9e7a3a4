"""Webhooks on real frameworks store the same objects behind hooktrim as they do alone."""

import json

import pytest

from harness import peers
from harness.api import APPLY, MERGE
from harness.objects import DEPLOYMENTS, PODS, comparable, corpus_object
from harness.proxy import hidden_share, start_hooktrim, upstream_flags


@pytest.fixture(scope="module", params=["controller-runtime", "kopf", "kube-rs"])
def framework(request):
    return request.param


@pytest.fixture(scope="module")
def routes(framework, cluster, certs):
    """One webhook, a Service straight to it, and a Service to hooktrim in front of it."""
    direct, wrapped = cluster.service(), cluster.service()
    start = {
        "controller-runtime": lambda: peers.start_controller_runtime(certs, direct.address),
        "kopf": lambda: peers.start_kopf(cluster, direct.address),
        "kube-rs": lambda: peers.start_kube_rs(certs, direct.address),
    }[framework]
    with start(), start_hooktrim(certs, *upstream_flags(certs, direct.address), listen=wrapped.address) as proxy:
        yield direct, wrapped, proxy


def life_of_a_deployment(api):
    """Writes one Deployment in every way there is. Returns what was stored and the warnings, by step."""
    deployment = corpus_object("deployment-update")
    name = deployment["metadata"]["name"]
    path = f"{DEPLOYMENTS}/{name}"
    stored, warnings = {}, {}

    def write(step, *request):
        warnings[step] = api.request(*request).expect_ok().warnings
        reply = api.request("GET", path)
        stored[step] = comparable(reply.json) if reply.ok else reply.status

    write("create", "POST", f"{DEPLOYMENTS}?fieldManager=creator", deployment)

    # Each write that can carry labels takes the webhook's label away, so that it has to be patched back.
    updated = api.get(path)
    del updated["metadata"]["labels"][peers.LABEL]
    updated["spec"]["minReadySeconds"] = 7
    write("update", "PUT", f"{path}?fieldManager=updater", updated)

    metadata = {"name": name, "labels": {peers.LABEL: "false"}}
    applied = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"paused": True}}
    write("apply", "PATCH", f"{path}?fieldManager=applier&force=true", applied, APPLY)

    write("status", "PATCH", f"{path}/status?fieldManager=controller", {"status": {"replicas": 2}}, MERGE)
    write("scale", "PATCH", f"{path}/scale?fieldManager=autoscaler", {"spec": {"replicas": 9}}, MERGE)
    write("delete", "DELETE", path)
    return stored, warnings


@pytest.mark.parametrize("mode", ["auto", "drop"])
def test_every_kind_of_write_stores_the_same_object(cluster, api, certs, running, routes, mode):
    direct, wrapped = routes[0], cluster.service()
    flags = *upstream_flags(certs, direct.address), f"--managed-fields={mode}"
    proxy = running(start_hooktrim(certs, *flags, listen=wrapped.address))
    resources = ["deployments", "deployments/status", "deployments/scale"]
    with cluster.webhook(direct, "/witness", resources):
        expected, direct_warnings = life_of_a_deployment(api)
    with cluster.webhook(wrapped, "/witness", resources):
        stored, warnings = life_of_a_deployment(api)

    assert stored == expected
    assert all(stored[step]["metadata"]["labels"][peers.LABEL] == "true" for step in ("create", "update", "apply"))
    owners = {entry["manager"] for entry in stored["scale"]["metadata"]["managedFields"]}
    assert owners == {"creator", "updater", "applier", "controller", "autoscaler"}
    assert stored["delete"] == 404

    assert all(f"saw managedFields: {json.dumps(mode == 'auto')}" in warnings[step] for step in stored)
    assert hidden_share(proxy) > 0.1
    assert all("saw managedFields: true" in direct_warnings[step] for step in stored)
    assert proxy.metric("hooktrim_resends_total") == 0
    assert proxy.metric("hooktrim_request_duration_seconds_count", kind="Deployment") >= 5


@pytest.mark.parametrize("name", ["pod-create", "pod-create-200k"])
def test_a_sidecar_put_first_is_stored_the_same_with_two_ops(cluster, api, routes, name):
    direct, wrapped, proxy = routes
    pod = corpus_object(name)

    def store(service):
        with cluster.webhook(service, "/sidecar", ["pods"]):
            stored = api.create(PODS, pod)
        api.delete(f"{PODS}/{pod['metadata']['name']}")
        return comparable(stored)

    expected = store(direct)
    ops_before = proxy.metric("hooktrim_patch_ops_sum", side="sent")
    stored = store(wrapped)

    assert stored == expected
    assert stored["spec"]["containers"][0]["name"] == "mesh"
    assert stored["metadata"]["managedFields"]
    assert proxy.metric("hooktrim_patch_ops_sum", side="sent") - ops_before == 2


@pytest.mark.parametrize("framework", ["kopf"], indirect=True)
def test_a_review_too_large_for_kopf_is_answered_once_trimmed(cluster, api, routes):
    direct, wrapped, _ = routes
    request = ("POST", f"{PODS}?dryRun=All", json.dumps(corpus_object("pod-create-1m")).encode())
    with cluster.webhook(direct, "/sidecar", ["pods"]):
        refused = api.request(*request)
    with cluster.webhook(wrapped, "/sidecar", ["pods"]):
        # A route is trimmed once it has returned a patch.
        api.create(f"{PODS}?dryRun=All", corpus_object("pod-create"))
        stored = api.request(*request).expect_ok().json

    assert "failed calling webhook" in refused.json["message"]
    assert stored["spec"]["containers"][0]["name"] == "mesh"
    assert stored["metadata"]["managedFields"]
