"""Patches that are odd, wrong or too wide end the same way through hooktrim as kube-apiserver alone has them."""

import json
from contextlib import contextmanager

import pytest

from harness.objects import PODS, comparable, corpus_object
from harness.proxy import start_hooktrim, upstream_flags
from harness.scripted import Script, start_scripted
from harness.tools import ROOT

DIALECT = json.loads((ROOT / "tests/data/patch-dialect.json").read_text())
WIPES_OWNERSHIP_BY_ACCIDENT = {"replace metadata", "replace the root"}


@pytest.fixture(scope="module")
def script():
    return Script()


@pytest.fixture(scope="module")
def direct(cluster, certs, script):
    service = cluster.service()
    with start_scripted(certs, service.address, script):
        yield service


@pytest.fixture(scope="module")
def route(cluster, certs, direct):
    """`route(None)` sends creates straight to the script; `route(flags)` sends them through hooktrim."""

    @contextmanager
    def configure(flags):
        scope = ("/", ["widgets", "pods"], ["CREATE"])
        if flags is None:
            with cluster.webhook(direct, *scope):
                yield None
            return
        wrapped = cluster.service()
        # These tests need their very first review to be trimmed.
        if not any(str(flag).startswith("--managed-fields") for flag in flags):
            flags = ["--managed-fields=drop", *flags]
        with (
            start_hooktrim(certs, *upstream_flags(certs, direct.address), *flags, listen=wrapped.address) as proxy,
            cluster.webhook(wrapped, *scope),
        ):
            yield proxy

    return configure


@pytest.fixture
def store(api, script):
    """Creates an object under a patch. Returns what the server stored, or the text of its error."""

    def create(collection, body, patch):
        script.patch = patch if isinstance(patch, str) else json.dumps(patch)
        script.requests.clear()
        reply = api.request("POST", collection, body)
        if not reply.ok:
            return reply.json["message"]
        path = f"{collection}/{body['metadata']['name']}"
        stored = api.get(path)
        api.delete(path)
        return comparable(stored)

    return create


class TestDialect:
    """The direct run shows that the recorded outcomes are still what the server does."""

    @pytest.fixture(scope="class", params=[None, []], ids=["direct", "wrapped"])
    @staticmethod
    def proxy(request, route):
        with route(request.param) as proxy:
            yield proxy

    @pytest.mark.parametrize("case", DIALECT["cases"], ids=lambda case: case["name"])
    def test_a_patch_ends_as_recorded(self, cluster, store, script, proxy, case):
        widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": DIALECT["spec"]}
        outcome = store(cluster.custom_resource("Widget"), widget, case["patch"])

        assert ("managedFields" in script.requests[0]["object"]["metadata"]) == (proxy is None)
        if "error" in case:
            assert outcome == case["error"]
            return
        rescued = proxy is not None and case["name"] in WIPES_OWNERSHIP_BY_ACCIDENT
        assert outcome["spec"] == case["spec"]
        assert ("managedFields" in outcome["metadata"]) == (case["keepsManagedFields"] or rescued)


@pytest.mark.parametrize("path", ["/metadata", ""], ids=["metadata", "root"])
def test_replacing_an_ancestor_to_add_a_label_is_one_op_and_keeps_ownership(route, store, script, path):
    pod = corpus_object("pod-create")
    with route([]) as proxy:
        expected = store(PODS, pod, [])
        edited = script.requests[0]["object"]
        edited["metadata"]["labels"]["tier"] = expected["metadata"]["labels"]["tier"] = "gold"
        stored = store(PODS, pod, [{"op": "replace", "path": path, "value": edited["metadata"] if path else edited}])
        assert proxy.metric("hooktrim_patch_ops_sum", side="sent") == 1

    assert stored == expected
    assert stored["metadata"]["managedFields"]


@pytest.mark.parametrize("kind", ["Pod", "Widget"])
def test_a_null_creation_timestamp_stores_the_same_as_no_patch_and_is_dropped(cluster, route, store, script, kind):
    if kind == "Pod":
        collection, body = PODS, corpus_object("pod-create")
    else:
        collection = cluster.custom_resource(kind)
        body = {"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "w"}, "spec": {"size": 1}}
    patch = [{"op": "add", "path": "/metadata/creationTimestamp", "value": None}]
    with route(None):
        unpatched = store(collection, body, [])
        assert "creationTimestamp" not in script.requests[0]["object"]["metadata"]
        assert store(collection, body, patch) == unpatched
    with route([]) as proxy:
        assert store(collection, body, patch) == unpatched
        assert [proxy.metric("hooktrim_patch_ops_sum", side=side) for side in ("received", "sent")] == [1, 0]

    assert unpatched["metadata"]["managedFields"]


def same_both_ways(route, store, flags, pod, patch):
    with route(None):
        expected = store(PODS, pod, patch)
    with route(flags):
        outcome = store(PODS, pod, patch)
    assert outcome == expected
    return outcome


def test_removing_managed_fields_on_purpose_removes_them(route, store):
    patch = [{"op": "remove", "path": "/metadata/managedFields"}]
    assert "managedFields" not in same_both_ways(route, store, [], corpus_object("pod-create"), patch)["metadata"]


def test_an_add_under_missing_annotations_gets_the_servers_own_error(route, store):
    pod = corpus_object("pod-create")
    del pod["metadata"]["annotations"]
    patch = [{"op": "add", "path": "/metadata/annotations/team", "value": "shop"}]
    assert 'doc is missing path: "/metadata/annotations/team"' in same_both_ways(route, store, [], pod, patch)


@pytest.mark.parametrize("field", [{}, {"automountServiceAccountToken": True}], ids=["absent", "hidden"])
def test_false_written_outside_the_kept_paths_is_stored(route, store, script, field):
    pod = corpus_object("pod-create")
    pod["spec"] |= field
    patch = [{"op": "add", "path": "/spec/automountServiceAccountToken", "value": False}]
    stored = same_both_ways(route, store, ["--keep", "/spec/containers"], pod, patch)

    assert list(script.requests[0]["object"]["spec"]) == ["containers"]
    assert stored["spec"]["automountServiceAccountToken"] is False


def test_containers_rewritten_with_an_env_of_their_own_are_asked_for_again(route, store, script):
    containers = [{"name": "billing-0", "image": "registry.example.com/app:1", "env": [{"name": "A", "value": "1"}]}]
    patch = [{"op": "replace", "path": "/spec/containers", "value": containers}]
    stored = same_both_ways(route, store, ["--drop", "/spec/containers/*/env"], corpus_object("pod-create"), patch)

    assert ["env" in request["object"]["spec"]["containers"][0] for request in script.requests] == [False, True]
    assert stored["spec"]["containers"][0]["env"] == [{"name": "A", "value": "1"}]
