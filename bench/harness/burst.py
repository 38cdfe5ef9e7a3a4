"""Bursts of pods that are copies of each other. They need a cluster with `token_volumes`."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .api import MERGE
from .cluster import Cluster
from .objects import PODS, comparable, corpus_object
from .tools import Json

# Otherwise the controllers write 20 pods a second, however fast the webhooks are.
UNTHROTTLED = ("--kube-api-qps=1000", "--kube-api-burst=1000")

_APPS = "/apis/apps/v1/namespaces/default"


@dataclass
class Burst:
    pods: list[Json]
    seconds: float


def replica() -> Json:
    """`pod-create`, as the ReplicaSet controller would send it."""
    pod = corpus_object("pod-create")
    del pod["metadata"]["name"]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-54869dfdcd", "controller": True}
    owner["uid"] = "00000000-0000-4000-8000-000000000000"
    pod["metadata"] |= {"generateName": "web-54869dfdcd-", "ownerReferences": [owner]}
    return pod


def scale_up(cluster: Cluster, kind: str, replicas: int, *flags: str) -> Burst:
    """Has kube-controller-manager, run with `flags`, take a new Deployment or StatefulSet from 0 pods to `replicas`."""
    api = cluster.api

    def count() -> int:
        page = api.get(f"{PODS}?limit=1")
        return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))

    with _workload(cluster, kind) as path, cluster.controller_manager(*flags) as manager:
        # A Deployment's pods are made by a second controller, which has to be up as well.
        owners = f"{_APPS}/{'replicasets' if kind == 'Deployment' else 'statefulsets'}"
        manager.wait_until(
            lambda: any("observedGeneration" in owner["status"] for owner in api.get(owners)["items"]),
            "the controllers to start",
        )
        start = time.perf_counter()
        api.request("PATCH", f"{path}/scale", {"spec": {"replicas": replicas}}, MERGE).expect_ok()
        manager.wait_until(lambda: count() >= replicas, f"{replicas} pods")
        seconds = time.perf_counter() - start
        return Burst(api.get(PODS)["items"], seconds)


def shapes(pods: list[Json]) -> set[str]:
    """The distinct pods, once each one's own made-up values are blanked. Another pod's value would still show."""
    found = set()
    for pod in pods:
        (volume,) = (each["name"] for each in pod["spec"]["volumes"] if each["name"].startswith("kube-api-access-"))
        text = json.dumps(comparable(pod), sort_keys=True)
        for made_up in (volume, pod["metadata"]["name"], pod["metadata"]["ownerReferences"][0]["uid"]):
            text = text.replace(made_up, "")
        found.add(text)
    return found


@contextmanager
def _workload(cluster: Cluster, kind: str) -> Iterator[str]:
    """No garbage collector runs, so all that the workload made is deleted with it."""
    pod, collection = corpus_object("pod-create"), f"{_APPS}/{kind.lower()}s"
    labels = pod["metadata"]["labels"]
    template = {"metadata": {"labels": labels}, "spec": pod["spec"]}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    if kind == "StatefulSet":
        # There is no node, so no pod would ever be ready for the next to follow.
        spec["podManagementPolicy"] = "Parallel"
    cluster.api.create(collection, {"metadata": {"name": "web"}, "spec": spec})
    try:
        yield f"{collection}/web"
    finally:
        for path in (collection, f"{_APPS}/replicasets", f"{_APPS}/controllerrevisions", PODS):
            cluster.api.delete(path)
