"""Objects to write to a cluster, taken from the corpus."""

import json

from .api import APPLY, MERGE, Api, Reply
from .peers import LABEL
from .tools import Json, corpus_review

PODS = "/api/v1/namespaces/default/pods"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"

_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp")


def corpus_object(name: str, member: str = "object") -> Json:
    """An object from a corpus review, as a client would send it."""
    body: Json = json.loads(corpus_review(name))["request"][member]
    for key in (*_SET_BY_SERVER, "managedFields", "generation"):
        body["metadata"].pop(key, None)
    return body


def forbidden_pods() -> dict[str, Json]:
    """`pod-create`, changed to break each rule of the OPA and Pepr peers. A denial has `NAME:` in its message."""
    in_spec: Json = {
        "host-pid": {"hostPID": True},
        "host-ipc": {"hostIPC": True},
        "host-network": {"hostNetwork": True},
        "host-path": {"volumes": [{"name": "config", "hostPath": {"path": "/etc"}}]},
        "sysctl": {"securityContext": {"sysctls": [{"name": "kernel.msgmax", "value": "65536"}]}},
        "seccomp": {"securityContext": {"seccompProfile": {"type": "Unconfined"}}},
    }
    in_container: Json = {
        "privileged": {"securityContext": {"privileged": True}},
        "escalation": {"securityContext": {"allowPrivilegeEscalation": True}},
        "capabilities": {"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}},
        "root": {"securityContext": {"runAsUser": 0}},
        "host-port": {"ports": [{"containerPort": 8080, "hostPort": 8080}]},
        "registry": {"image": "elsewhere.example.org/app:1"},
    }
    pods = {rule: corpus_object("pod-create") for rule in in_spec | in_container}
    for rule, fields in in_spec.items():
        pods[rule]["spec"] |= fields
    for rule, fields in in_container.items():
        pods[rule]["spec"]["containers"][-1] |= fields
    # On the host's network, two containers cannot have the same port.
    del pods["host-network"]["spec"]["containers"][-1]["ports"]
    return pods


def comparable(stored: Json) -> Json:
    """A stored object without what differs between two runs: its uid, its version and the server's clock."""
    metadata = {key: value for key, value in stored["metadata"].items() if key not in _SET_BY_SERVER}
    if "managedFields" in metadata:
        # The server orders entries by time, to the second.
        entries = [entry | {"time": None} for entry in metadata["managedFields"]]
        metadata["managedFields"] = sorted(entries, key=lambda entry: json.dumps(entry, sort_keys=True))
    return stored | {"metadata": metadata}


def create_catalog(api: Api, collection: str, name: str, labels: dict[str, str] | None = None) -> str:
    """Stores a Catalog with the 700 kB status of `catalog-apply-700k`, and returns its path."""
    catalog, path = corpus_object("catalog-apply-700k"), f"{collection}/{name}"
    status = catalog.pop("status")
    api.create(collection, catalog | {"metadata": {"name": name, "labels": labels or {}}})
    api.request("PATCH", f"{path}/status?fieldManager=indexer", {"status": status}, MERGE).expect_ok()
    return path


def apply_to_catalog(api: Api, path: str, branch: str) -> Reply:
    """A small server-side apply. It resets the peers' label, so that a labelling webhook has a patch to send."""
    metadata = {"name": path.rpartition("/")[2], "labels": {LABEL: "false"}}
    body = {"apiVersion": "example.com/v1", "kind": "Catalog", "metadata": metadata, "spec": {"branch": branch}}
    return api.request("PATCH", f"{path}?fieldManager=gitops&force=true", body, APPLY)
