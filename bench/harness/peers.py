"""Webhooks on real frameworks. Each serves the pair in `certs` on `address`.

| Peer | Paths |
|---|---|
| controller-runtime | `/sidecar`, `/witness`, `/label`, `/sidecar-old-diff`, `/reads-managers`, `/reads-spec` |
| kopf, kube-rs | `/sidecar`, `/witness` |
| hooktrim's Mutator | `/sidecar`, `/sidecar-typed` |
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .cluster import Cluster
from .process import Address, Process, spawn
from .tools import ROOT, go_binary, rust_binary, tool

LABEL = "hooktrim.test/mutated"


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


def start_mutator(certs: Path, address: Address) -> AbstractContextManager[Process]:
    return listening([rust_binary("mutator"), address, certs], address)


def start_sink(certs: Path, address: Address) -> AbstractContextManager[Process]:
    """A webhook that reads each review to its end and allows it at once."""
    return listening([rust_binary("sink"), address, certs], address)


@contextmanager
def listening(command: Sequence[object], address: Address, env: Mapping[str, str] | None = None) -> Iterator[Process]:
    """Runs a command, and waits until it accepts connections on `address`."""
    with spawn(command, env) as process:
        process.wait_until(address.accepts, f"a listener on {address}")
        yield process
