"""Inputs that the corpus lacks, derived from it or generated from a fixed seed."""

import copy
import json
import random
from collections.abc import Iterator, Sequence

from harness.burst import replica
from harness.cluster import start_cluster
from harness.peers import LABEL
from harness.scripted import Script, start_scripted
from harness.tools import ROOT, Json, corpus_review

PODS = ("pod-create", "pod-create-200k", "pod-create-1m")
LARGE = 100_000

_PROSE = "the a of to pod volume name when must be set defaults selector path secret key if empty is used"


def review_of(name: str) -> Json:
    review: Json = json.loads(corpus_review(name))
    return review


def pod_with_env_vars(count: int) -> Json:
    """`pod-create-1m` with its env vars, and their entries in managedFields, cut down to `count`."""
    review = review_of("pod-create-1m")
    pod = review["request"]["object"]
    containers = pod["spec"]["containers"]
    owned = pod["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"]["f:containers"]
    for container in containers:
        for variable in container["env"][count // len(containers) :]:
            del owned[_list_key(container)]["f:env"][_list_key(variable)]
        del container["env"][count // len(containers) :]
    return review


def pods_of_growing_size(env_vars: Sequence[int]) -> list[Json]:
    """Reviews of a one-container pod, to which a real server has added its defaults and managedFields."""
    script = Script()
    with start_cluster() as cluster:
        service = cluster.service()
        with start_scripted(cluster.authority.pair, service.address, script), cluster.webhook(service, "/", ["pods"]):
            for count in env_vars:
                env = [{"name": f"SETTING_{index}", "value": f"value-of-setting-{index}"} for index in range(count)]
                container = {"name": "app", "image": "registry.example.com/app:1", "env": env}
                pod = {"metadata": {"name": "app", "labels": {"app": "shop"}}, "spec": {"containers": [container]}}
                cluster.api.create("/api/v1/namespaces/default/pods?dryRun=All", pod)
    return _reviews(script)


def reviews_of_a_burst(count: int) -> list[Json]:
    """What a real server sends a policy when the ReplicaSet controller creates ordinary pods."""
    script = Script(patch=None)
    with start_cluster(token_volumes=True) as cluster:
        service, controller = cluster.service(), cluster.as_controller("replicaset-controller")
        with (
            start_scripted(cluster.authority.pair, service.address, script),
            cluster.webhook(service, "/", ["pods"], validating=True),
        ):
            for _ in range(count):
                controller.create("/api/v1/namespaces/default/pods", replica())
    return _reviews(script)


def without_managed_fields(name: str) -> Json:
    review = review_of(name)
    del review["request"]["object"]["metadata"]["managedFields"]
    return review


def managed_fields_share(name: str) -> float:
    request = review_of(name)["request"]
    objects = [request.get(field) or {} for field in ("object", "oldObject")]
    fields = [body.get("metadata", {}).get("managedFields", []) for body in objects]
    return len(json.dumps(fields, separators=(",", ":"))) / len(corpus_review(name))


def edits() -> Iterator[tuple[str, Json, Json]]:
    """Pairs of objects to diff, each with a description."""
    sidecar = json.loads((ROOT / "bench/sidecar.json").read_text())
    small, large = (without_managed_fields(name)["request"]["object"] for name in ("pod-create", "pod-create-1m"))
    for name, before in (("small pod", small), ("large pod", large)):
        after = copy.deepcopy(before)
        after["metadata"]["labels"][LABEL] = "true"
        after["spec"]["containers"].insert(0, sidecar)
        yield f"Injection, {name}", before, after

        after = copy.deepcopy(before)
        for env in (container["env"] for container in after["spec"]["containers"]):
            env[1]["value"] = "edited"
            del env[len(env) // 2]
            env.insert(0, {"name": "TRACE_ENDPOINT", "value": "localhost:4317"})
        yield f"Env edits, {name}", before, after

        after = copy.deepcopy(before)
        after["spec"]["containers"].reverse()
        env = after["spec"]["containers"][0]["env"]
        env.insert(0, env.pop())
        yield f"Reorders, {name}", before, after

    yield "CRD upgrade", _definition(upgraded=False), _definition(upgraded=True)
    yield "No change, large pod", large, large


def _reviews(script: Script) -> list[Json]:
    envelope = {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1"}
    return [envelope | {"request": request} for request in script.requests]


def _list_key(element: Json) -> str:
    return f'k:{{"name":"{element["name"]}"}}'


def _definition(upgraded: bool) -> Json:
    """A CustomResourceDefinition with a large schema. Its upgrade rewords, adds and drops a few fields."""
    rng = random.Random(1)

    def schema(depth: int) -> Json:
        description, fate = " ".join(rng.choices(_PROSE.split(), k=rng.randint(8, 40))), rng.random()
        if upgraded and fate < 0.03:
            description += " Deprecated."
        if depth == 0:
            values = ["Always", "Never", "OnDemand"][: 3 if upgraded and fate > 0.98 else 2]
            return {"description": description, "type": "string"} | ({"enum": values} if fate > 0.8 else {})
        fields = [(f"field{index}", schema(depth - 1), rng.random()) for index in range(rng.randint(4, 9))]
        properties = {name: field for name, field, age in fields if (age > 0.005 if upgraded else age < 0.98)}
        return {"description": description, "type": "object", "properties": properties, "required": [*properties][:2]}

    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema(4)}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "engines.example.com", "labels": {"version": "1.1.0" if upgraded else "1.0.0"}},
        "spec": {"group": "example.com", "names": {"kind": "Engine", "plural": "engines"}, "versions": [version]},
    }
