"""A real kube-apiserver on etcd, with no nodes, whose Services have loopback addresses."""

import base64
import json
import random
import secrets
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .api import Api
from .certs import Authority
from .process import Address, Process, free_address, spawn, wait_until
from .tools import Json, tool

WEBHOOK_NAME = "probe.example.com"


@dataclass(frozen=True)
class Service:
    """Whatever listens on `address` gets this Service's calls, as `NAME.NAMESPACE.svc`."""

    name: str
    namespace: str
    address: Address


@dataclass
class Cluster:
    api: Api
    authority: Authority
    kubeconfig: Path

    def run(self, program: str, *arguments: object, stdin: str | None = None) -> subprocess.CompletedProcess[str]:
        """Runs kubectl or helm against this cluster. The caller checks the exit code."""
        command = [tool(program), f"--kubeconfig={self.kubeconfig}", *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)

    def service(self, namespace: str = "default") -> Service:
        name, port = f"webhook-{secrets.token_hex(4)}", free_address().port
        body = {"metadata": {"name": name}, "spec": {"ports": [{"port": port}]}}
        created = self.api.create(f"/api/v1/namespaces/{namespace}/services", body)
        return Service(name, namespace, Address(created["spec"]["clusterIP"], port))

    @contextmanager
    def webhook(
        self,
        service: Service,
        path: str,
        resources: Sequence[str],
        operations: Sequence[str] = ("*",),
        validating: bool = False,
        **overrides: object,
    ) -> Iterator[None]:
        """Sends `operations` on `resources` to a Service, failing closed, for exactly the length of the block.

        `overrides` are fields of the webhook's entry in its configuration.
        """
        kind = "validating" if validating else "mutating"
        configurations = f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"
        reference = {"name": service.name, "namespace": service.namespace, "port": service.address.port, "path": path}
        ca_bundle = base64.b64encode(self.authority.ca.read_bytes()).decode()
        entry = (
            _webhook_entry(WEBHOOK_NAME, {"service": reference, "caBundle": ca_bundle}, resources, operations)
            | overrides
        )

        # The server loads a configuration as a whole, some time after storing it. A second entry that
        # always fails shows when that has happened, whatever the first entry does.
        name = f"sentinel-{secrets.token_hex(4)}"
        nowhere = {"service": {"name": name, "namespace": "default"}}
        sentinel = _webhook_entry(f"{name}.example.com", nowhere, ["limitranges"], ["CREATE"])
        sentinel["objectSelector"] = {"matchLabels": {"sentinel": name}}
        probe = {"metadata": {"name": name, "labels": {"sentinel": name}}}

        def loaded() -> bool:
            reply = self.api.request("POST", "/api/v1/namespaces/default/limitranges?dryRun=All", probe)
            return f"{name}.example.com".encode() in reply.body

        self.api.create(configurations, {"metadata": {"name": name}, "webhooks": [sentinel, entry]})
        try:
            wait_until(loaded, "the webhook configuration to take effect")
            yield
        finally:
            self.api.delete(f"{configurations}/{name}")
            wait_until(lambda: not loaded(), "the webhook configuration to go")

    def custom_resource(self, kind: str, group: str = "example.com") -> str:
        """Defines a schemaless kind in GROUP/v1, with a status subresource. Returns its path in `default`."""
        plural = f"{kind.lower()}s"
        version = {
            "name": "v1",
            "served": True,
            "storage": True,
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        }
        names = {"kind": kind, "plural": plural}
        spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.api.ensure("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        path = f"/apis/{group}/v1/namespaces/default/{plural}"
        wait_until(lambda: self.api.request("GET", path).ok, f"{plural} to be served")
        return path

    def as_controller(self, name: str) -> Api:
        """A client with a token of one of kube-controller-manager's accounts, such as `replicaset-controller`."""
        accounts = "/api/v1/namespaces/kube-system/serviceaccounts"
        self.api.ensure(accounts, {"metadata": {"name": name}})
        token = self.api.create(f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]
        return Api(self.api.address, self.authority.client_context(), token)

    def controller_manager(self, *flags: str) -> AbstractContextManager[Process]:
        """Runs the controllers that make pods, each under its own service account, as kubeadm sets them up."""
        return spawn(
            [
                tool("kube-controller-manager"),
                f"--kubeconfig={self.kubeconfig}",
                "--controllers=deployment-controller,replicaset-controller,statefulset-controller",
                "--use-service-account-credentials",
                "--leader-elect=false",
                "--secure-port=0",
                *flags,
            ]
        )


@contextmanager
def start_cluster(
    authority: Authority | None = None,
    token_volumes: bool = False,
    flags: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> Iterator[Cluster]:
    """With `token_volumes` the ServiceAccount plugin is on, and gives each pod a volume with a made-up name.

    `flags` and `env` are for kube-apiserver.
    """
    plugins = [] if token_volumes else ["--disable-admission-plugins=ServiceAccount"]
    with tempfile.TemporaryDirectory(prefix="hooktrim-cluster-") as name:
        directory, address, token = Path(name), free_address(), secrets.token_hex(16)
        authority = authority or Authority(directory / "authority")
        with (
            _start_etcd(directory / "etcd") as etcd,
            spawn([*_apiserver_command(directory, authority, etcd, address, token), *plugins, *flags], env) as server,
        ):
            api = Api(address, authority.client_context(), token)
            paths = ("/readyz", "/api/v1/namespaces/default")
            server.wait_until(lambda: all(api.request("GET", path).ok for path in paths), "kube-apiserver")
            if token_volumes:
                api.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
            kubeconfig = directory / "kubeconfig"
            kubeconfig.touch(mode=0o600)
            kubeconfig.write_text(json.dumps(_kubeconfig(address, authority, token)))
            yield Cluster(api, authority, kubeconfig)


@contextmanager
def _start_etcd(directory: Path) -> Iterator[Address]:
    client, peer = free_address(), free_address()
    command = [
        tool("etcd"),
        f"--data-dir={directory}",
        f"--listen-client-urls=http://{client}",
        f"--advertise-client-urls=http://{client}",
        f"--listen-peer-urls=http://{peer}",
        # The data is thrown away, and the disk's mood would drown what the benchmarks measure.
        "--unsafe-no-fsync",
    ]
    with spawn(command) as etcd:
        etcd.wait_until(client.accepts, "etcd")
        yield client


def _apiserver_command(directory: Path, authority: Authority, etcd: Address, address: Address, token: str) -> list[str]:
    tokens = directory / "tokens.csv"
    tokens.write_text(f"{token},admin,1,system:masters\n")
    certificate, key = authority.pair / "tls.crt", authority.pair / "tls.key"
    # A range of its own, so that several clusters can run on one machine.
    second, third = random.SystemRandom().choices(range(1, 255), k=2)
    return [
        tool("kube-apiserver"),
        f"--etcd-servers=http://{etcd}",
        f"--bind-address={address.host}",
        f"--advertise-address={address.host}",
        f"--secure-port={address.port}",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={certificate}",
        f"--service-account-signing-key-file={key}",
        f"--service-cluster-ip-range=127.{second}.{third}.0/24",
        "--endpoint-reconciler-type=none",
        # Gives pods a field that the types in examples/sidecar.rs do not know.
        "--feature-gates=ContainerRestartRules=true",
    ]


def _kubeconfig(address: Address, authority: Authority, token: str) -> Json:
    server = {"server": f"https://{address}", "certificate-authority": str(authority.ca)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin", "namespace": "default"}}],
    }


def _webhook_entry(name: str, client_config: Json, resources: Sequence[str], operations: Sequence[str]) -> Json:
    return {
        "name": name,
        "clientConfig": client_config,
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": [*operations], "resources": [*resources]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "timeoutSeconds": 30,
    }
