"""The manifests of bench/go/webhook, in the shapes that `wrap` tells apart."""

import base64
import os
from dataclasses import dataclass

from cluster import Cluster
from harness.certs import Authority
from harness.tools import Json
from writes import SELECTOR

IMAGE = os.environ.get("HOOKTRIM_IMAGE", "localhost/hooktrim:test")
WEBHOOK_IMAGE = os.environ.get("HOOKTRIM_WEBHOOK_IMAGE", "localhost/webhook:test")
RULES = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}]
PORT = 9443


@dataclass
class Webhook:
    cluster: Cluster
    name: str
    target_port: int | str = PORT
    has_port_flag: bool = True
    # Whether it watches its Secret through the API, instead of mounting it.
    watches_secret: bool = False

    @property
    def host(self) -> str:
        return f"{self.name}.{self.cluster.namespace}.svc"

    def workload(self) -> list[Json]:
        labels = {"app": self.name}
        container = {
            "name": "webhook",
            "image": WEBHOOK_IMAGE,
            "args": ["--host=0.0.0.0", "--drain=3s", *([f"--port={PORT}"] if self.has_port_flag else [])],
            "ports": [{"name": "webhook", "containerPort": PORT}],
            "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 2, "timeoutSeconds": 5},
            # Without this and --drain, a pod that is not wrapped can fail writes as it stops.
            "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
        }
        pod = {"containers": [container], "automountServiceAccountToken": self.watches_secret}
        access = []
        if self.watches_secret:
            container["args"].append(f"--secret={self.cluster.namespace}/{self.name}")
            rule = {"apiGroups": [""], "resources": ["secrets"], "resourceNames": [self.name], "verbs": ["watch"]}
            account = {"kind": "ServiceAccount", "name": "default", "namespace": self.cluster.namespace}
            role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": self.name}
            access = [
                self._object("rbac.authorization.k8s.io/v1", "Role", rules=[rule]),
                self._object("rbac.authorization.k8s.io/v1", "RoleBinding", roleRef=role, subjects=[account]),
            ]
        else:
            container["args"].append("--certs=/certs")
            container["volumeMounts"] = [{"name": "certs", "mountPath": "/certs", "readOnly": True}]
            pod["volumes"] = [{"name": "certs", "secret": {"secretName": self.name}}]
        # One replica is the hard case: no other pod covers a gap.
        template = {"metadata": {"labels": labels}, "spec": pod}
        deployment = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
        service = {"selector": labels, "ports": [{"port": 443, "targetPort": self.target_port}]}
        return [
            *access,
            self._object("v1", "Service", spec=service),
            self._object("apps/v1", "Deployment", spec=deployment),
        ]

    def secret(self, authority: Authority) -> Json:
        pair = authority.issue(authority.ca.parent / self.name, self.host)
        data = {key: (pair / key).read_text() for key in ("tls.crt", "tls.key")}
        return self._object("v1", "Secret", type="kubernetes.io/tls", stringData=data)

    def configuration(self, *trusted: Authority, selecting: str | None = None) -> Json:
        """Sends it the writes of the ConfigMap named `selecting`, by default its own, and fails closed."""
        name, namespace = selecting or self.name, self.cluster.namespace
        entry = {
            "name": f"{name}.hooktrim.test",
            "clientConfig": {
                "service": {"name": self.name, "namespace": namespace, "path": "/witness"},
                "caBundle": base64.b64encode(b"".join(each.ca.read_bytes() for each in trusted)).decode(),
            },
            "rules": RULES,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.cluster.writes_namespace}},
            "objectSelector": {"matchLabels": {SELECTOR: name}},
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        metadata = {"name": f"{name}.{namespace}", "labels": {"app": name, "app.kubernetes.io/instance": namespace}}
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        return kind | {"metadata": metadata, "webhooks": [entry]}

    def _object(self, version: str, kind: str, **fields: object) -> Json:
        metadata = {"name": self.name, "namespace": self.cluster.namespace}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}
