"""Webhooks on real frameworks. Each serves the pair in `certs` on `address`.

| Peer | Paths |
|---|---|
| controller-runtime | `/sidecar`, `/witness`, `/label`, `/sidecar-old-diff`, `/reads-managers`, `/reads-spec` |
| controller-runtime, as a slow policy | `/takes-10ms` |
| kopf, kube-rs | `/sidecar`, `/witness` |
| hooktrim's Mutator | `/sidecar`, `/sidecar-typed` |
| OPA, Pepr | `OPA_PATH`, `PEPR_PATH`: the same pod security rules, each of which `objects.forbidden_pods` breaks |
| OPA, Pepr, as mutators | `/mutate`, `PEPR_MUTATING_PATH` |
| `go/costly` | `/validate`, `/mutate`: each spends the CPU and the time that the object asks for |
"""

import hashlib
import json
import re
import shutil
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from http.client import HTTPSConnection
from pathlib import Path

from .balancer import start_unix_relay
from .certs import Authority
from .cluster import Cluster
from .process import PATIENCE, Address, Process, spawn
from .tools import ROOT, TOOLS, corpus_review, go_binary, rust_binary, tool

LABEL = "hooktrim.test/mutated"
OPA_PATH = "/validate"
# Pepr knows its caller by a token of 64 hex digits in the path.
PEPR_TOKEN = hashlib.sha256(b"not a secret").hexdigest()
PEPR_PATH = f"/validate/{PEPR_TOKEN}"
PEPR_MUTATING_PATH = f"/mutate/{PEPR_TOKEN}"


def start_controller_runtime(certs: Path, address: Address) -> AbstractContextManager[Process]:
    return listening([go_binary("webhook"), "-host", address.host, "-port", address.port, "-certs", certs], address)


def start_kube_rs(certs: Path, address: Address) -> AbstractContextManager[Process]:
    return listening([rust_binary("kube-webhook"), address, certs], address)


def start_kopf(cluster: Cluster, address: Address) -> AbstractContextManager[Process]:
    """kopf needs a cluster, in which it looks up the resource that a review names."""
    environment = {
        "KUBECONFIG": str(cluster.kubeconfig),
        "WEBHOOK_HOST": address.host,
        "WEBHOOK_PORT": str(address.port),
        "WEBHOOK_CERTS": str(cluster.authority.pair),
    }
    command = [tool("kopf"), "run", "--quiet", "--standalone", "--all-namespaces", ROOT / "bench/kopf/webhook.py"]
    return listening(command, address, environment)


def start_opa(certs: Path, address: Address) -> AbstractContextManager[Process]:
    return listening([go_binary("opa"), "-host", address.host, "-port", address.port, "-certs", certs], address)


def start_costly(cluster: Cluster, address: Address) -> AbstractContextManager[Process]:
    """On one thread, so that no part of its CPU limit goes to threads that look for work."""
    flags = ["-address", address, "-certs", cluster.authority.pair, "-server", f"https://{cluster.api.address}"]
    return listening([go_binary("costly"), *flags], address, {"TOKEN": cluster.api.token, "GOMAXPROCS": "1"})


@contextmanager
def start_haproxy(certs: Path, address: Address, upstream: Address, maxconn: int, queue_ms: int) -> Iterator[Process]:
    """HAProxy as a sidecar that sends `upstream` at most `maxconn` calls at once. The rest wait up to `queue_ms`."""
    with tempfile.NamedTemporaryFile(prefix="hooktrim-haproxy-", suffix=".pem") as pair:
        Path(pair.name).write_bytes((certs / "tls.crt").read_bytes() + (certs / "tls.key").read_bytes())
        settings = {"LISTEN": address, "UPSTREAM": upstream, "PAIR": pair.name, "CA": certs / "ca.crt"}
        settings |= {"MAXCONN": maxconn, "QUEUE_MS": queue_ms}
        environment = {name: str(value) for name, value in settings.items()}
        with listening([tool("haproxy"), "-db", "-f", ROOT / "bench/haproxy.cfg"], address, environment) as process:
            yield process


@contextmanager
def start_pepr(cluster: Cluster, address: Address) -> Iterator[Process]:
    """Pepr has no setting for the interface to listen on, so it gets a network namespace, and one socket from here.

    It needs a cluster, and serves no review until it has made its store there.
    """
    cluster.api.ensure("/api/v1/namespaces", {"metadata": {"name": "pepr-system"}})
    cluster.custom_resource("PeprStore", "pepr.dev")

    with tempfile.TemporaryDirectory(prefix="hooktrim-pepr-") as name, socket.create_server(address) as listener:
        # Node looks for packages beside the module.
        module = shutil.copytree(ROOT / "bench/pepr", Path(name, "module"))
        (module / "node_modules").symlink_to(TOOLS / "pepr/node_modules")
        environment = {
            "KUBECONFIG": str(cluster.kubeconfig),
            "SSL_CERT_PATH": str(cluster.authority.pair / "tls.crt"),
            "SSL_KEY_PATH": str(cluster.authority.pair / "tls.key"),
            "PEPR_API_PATH": PEPR_TOKEN,
            "LISTEN_FD": str(listener.fileno()),
            "API_SOCKET": f"{name}/api",
            "API_PORT": str(cluster.api.address.port),
        }
        isolated = [tool("unshare"), "--map-root-user", "--net", "sh", "-c", '"$0" link set lo up && exec "$@"']
        command = [*isolated, tool("ip"), tool("node"), module / "server.js"]
        with (
            start_unix_relay(Path(name, "api"), cluster.api.address),
            spawn(command, environment, pass_fds=[listener.fileno()]) as process,
        ):
            # Left open here, the socket would go on taking connections if Pepr failed.
            listener.close()
            process.wait_until(lambda: _get(cluster.authority, address, "/healthz") == "OK", "Pepr to be ready")
            yield process


def start_mutator(certs: Path, address: Address) -> AbstractContextManager[Process]:
    return listening([rust_binary("mutator"), address, certs], address)


def start_sink(certs: Path, address: Address) -> AbstractContextManager[Process]:
    """A webhook that reads each review to its end and allows it at once. On `/label` it also sets the label."""
    return listening([rust_binary("sink"), address, certs], address)


def calls(authority: Authority, address: Address) -> int:
    """How many reviews the controller-runtime or OPA peer has answered, by its own count."""
    counts = re.findall(
        r"^controller_runtime_webhook_requests_total\S* (\d+)$", _get(authority, address, "/metrics"), re.MULTILINE
    )
    if not counts:
        raise RuntimeError(f"the webhook on {address} shows no count of its reviews")
    return sum(map(int, counts))


def warm_up(authority: Authority, address: Address, path: str, calls: int) -> None:
    """Sends a webhook `pod-create` a number of times, so that a runtime that compiles as it goes has done so."""
    with closing(_connect(authority, address)) as connection:
        for _ in range(calls):
            connection.request("POST", path, corpus_review("pod-create"), {"Content-Type": "application/json"})
            reply = connection.getresponse().read()
            if not json.loads(reply)["response"]["allowed"]:
                raise RuntimeError(f"the webhook on {address} denied an ordinary pod: {reply[:1000]!r}")


@contextmanager
def listening(command: Sequence[object], address: Address, env: Mapping[str, str] | None = None) -> Iterator[Process]:
    """Runs a command, and waits until it accepts connections on `address`."""
    with spawn(command, env) as process:
        process.wait_until(address.accepts, f"a listener on {address}")
        yield process


def _get(authority: Authority, address: Address, path: str) -> str:
    with closing(_connect(authority, address)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def _connect(authority: Authority, address: Address) -> HTTPSConnection:
    context = authority.client_context()
    # The certificate has a Service's name, and not its address.
    context.check_hostname = False
    return HTTPSConnection(*address, context=context, timeout=PATIENCE)
