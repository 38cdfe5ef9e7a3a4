"""With no flag, a webhook that reads, needs or writes managedFields ends the same behind hooktrim as without it."""

import base64
import json

import pytest

from harness.objects import PODS, comparable, corpus_object
from harness.proxy import start_hooktrim, upstream_flags
from harness.scripted import Script, start_scripted

DENY = {"allowed": False, "status": {"message": "not this one"}}


def allow(*ops):
    patch = {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(ops).encode()).decode()}
    return {"allowed": True} | (patch if ops else {})


def label(value):
    return allow({"op": "add", "path": "/metadata/labels/seen", "value": value})


def replace_metadata(metadata):
    return allow({"op": "replace", "path": "/metadata", "value": metadata})


def hang_up():
    raise ConnectionAbortedError


def entries(pod):
    return pod["metadata"].get("managedFields", [])


def has_fields(pod):
    return any(entry["fieldsV1"] for entry in entries(pod))


# Row 13. Each denies the pod, and would allow it if it were trimmed.
POLICIES = {
    "by manager": lambda pod: DENY if entries(pod) and entries(pod)[0]["manager"] == "creator" else allow(),
    "by fieldsV1": lambda pod: DENY if "f:spec" in json.dumps(entries(pod)) else allow(),
    "by size": lambda pod: DENY if len(json.dumps(pod)) > len(json.dumps(pod["spec"])) + 2000 else allow(),
}

# Rows 41 and 42. `None` is an HTTP 500.
MUTATORS = {
    "needs the key": lambda pod: label("yes") if all("fieldsV1" in entry for entry in entries(pod)) else None,
    "denies empty entries": lambda pod: label("yes") if has_fields(pod) else DENY,
    "fails on empty entries": lambda pod: label("yes") if has_fields(pod) else None,
    "hangs up on empty entries": lambda pod: label("yes") if has_fields(pod) else hang_up(),
    "copies the manager": lambda pod: label(entries(pod)[0]["manager"] if entries(pod) else "nobody"),
    "removes them": lambda pod: allow({"op": "remove", "path": "/metadata/managedFields"}) if entries(pod) else allow(),
    "writes fresh metadata": lambda pod: replace_metadata({"name": pod["metadata"]["name"], "namespace": "default"}),
    "repeats the metadata": lambda pod: replace_metadata(pod["metadata"] | {"labels": {"seen": "yes"}}),
}


class Deciding(Script):
    decide = None

    def answer(self, review):
        self.requests.append(review["request"])
        response = self.decide(review["request"]["object"])
        if response is None:
            return None
        return {key: review[key] for key in ("apiVersion", "kind")} | {
            "response": {"uid": review["request"]["uid"]} | response
        }


@pytest.fixture
def outcomes(cluster, api, certs, running):
    """`outcomes(decide, validating)` creates a pod directly, and then thrice through a new hooktrim."""
    script, direct, wrapped = Deciding(), cluster.service(), cluster.service()
    running(start_scripted(certs, direct.address, script))
    running(start_hooktrim(certs, *upstream_flags(certs, direct.address), listen=wrapped.address))

    def create():
        reply = api.request("POST", f"{PODS}?fieldManager=creator&dryRun=All", corpus_object("pod-create"))
        return comparable(reply.json) if reply.ok else reply.json["message"].rpartition(": ")[2]

    def compare(decide, validating):
        script.decide = decide
        with cluster.webhook(direct, "/", ["pods"], ["CREATE"], validating=validating):
            expected = create()
        script.requests.clear()
        with cluster.webhook(wrapped, "/", ["pods"], ["CREATE"], validating=validating):
            assert [create() for _ in range(3)] == [expected] * 3
        return expected, [has_fields(request["object"]) for request in script.requests]

    return compare


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_still_denies(outcomes, name):
    assert outcomes(POLICIES[name], validating=True) == ("not this one", [True] * 3)


@pytest.mark.parametrize("name", MUTATORS)
def test_a_mutator_stores_the_same_pod(outcomes, name):
    stored, views = outcomes(MUTATORS[name], validating=False)
    assert stored["kind"] == "Pod"
    assert views[:2] == [True, False]
