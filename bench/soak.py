"""Writes through a real kube-apiserver and two hooktrim replicas, failing closed, while all around them changes.

Over and over the serving certificate is rotated and the older replica is drained and replaced, and
the webhook closes idle connections throughout. Exits with 1 if a write fails or is stored unmutated.
"""

import argparse
import itertools
import json
import random
import ssl
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from harness.api import Api
from harness.balancer import start_balancer
from harness.certs import Authority
from harness.cluster import start_cluster
from harness.peers import LABEL
from harness.process import PATIENCE, Address, free_address, unwind_on_sigterm, wait_until
from harness.proxy import Proxy, start_hooktrim, upstream_flags
from harness.scripted import Script, start_scripted
from harness.tools import Json

CONFIGMAPS = "/api/v1/namespaces/default/configmaps"
WRITERS = 8
DRAIN_DELAY = "3s"
# How long a Service goes on sending new connections to a pod that has turned unready.
ENDPOINT_LAG = 0.3
# Shorter than the writers' pauses, so that closes keep racing with requests.
UPSTREAM_IDLE_TIMEOUT = 0.02


@dataclass
class Tally:
    # Lists, because appending is safe from many threads.
    stored: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    unmutated: list[str] = field(default_factory=list)
    rollouts: int = 0


class SecretVolume:
    """A serving pair laid out as the kubelet mounts a Secret."""

    def __init__(self, directory: Path, authority: Authority) -> None:
        self.directory, self._authority, self._versions = directory, authority, itertools.count()
        self.rotate()
        for name in ("tls.crt", "tls.key", "ca.crt"):
            (directory / name).symlink_to(f"..data/{name}")

    def rotate(self) -> None:
        version = self._authority.issue(self.directory / f"..{next(self._versions)}")
        link = self.directory / "..data_tmp"
        link.symlink_to(version.name)
        link.rename(self.directory / "..data")

    def is_served_by(self, proxy: Proxy) -> bool:
        return ssl.get_server_certificate(proxy.address) == (self.directory / "tls.crt").read_text()


class Replicas:
    def __init__(self, stack: ExitStack, volume: SecretVolume, upstream: Address) -> None:
        self._stack, self._volume, self._upstream = stack, volume, upstream
        self._running: list[Proxy] = []
        self.endpoints: list[Address] = []
        self._start_one()
        self._start_one()

    def rotate_certificate(self) -> None:
        self._volume.rotate()
        wait_until(lambda: all(map(self._volume.is_served_by, self._running)), "the new certificate to be served")

    def replace_oldest(self) -> None:
        oldest = self._running.pop(0)
        oldest.process.popen.terminate()
        oldest.process.wait_until(lambda: not oldest.ready(), "the replica to turn unready")
        time.sleep(ENDPOINT_LAG)
        self.endpoints.remove(oldest.address)
        if code := oldest.process.popen.wait(PATIENCE):
            raise RuntimeError(f"a drained replica exited with {code}")
        self._start_one()

    def _start_one(self) -> None:
        certs = self._volume.directory
        flags = [*upstream_flags(certs, self._upstream), "--drain-delay", DRAIN_DELAY]
        proxy = self._stack.enter_context(start_hooktrim(certs, *flags))
        self._running.append(proxy)
        self.endpoints.append(proxy.address)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writes", type=int, default=20_000, help="write at least this often")
    parser.add_argument("--rollouts", type=int, default=10, help="rotate and replace at least this often")
    arguments = parser.parse_args()
    unwind_on_sigterm()

    script = Script(json.dumps([{"op": "add", "path": "/metadata/labels", "value": {LABEL: "true"}}]))
    tally = soak(script, arguments.writes, arguments.rollouts)
    for problem in (tally.failed + tally.unmutated)[:20]:
        print(problem, file=sys.stderr)
    summary = {
        "writes": len(tally.stored) + len(tally.failed),
        "failed": len(tally.failed),
        "unmutated": len(tally.unmutated),
        "rollouts": tally.rollouts,
        "upstream_idle_closes": script.idle_closes,
    }
    print(json.dumps(summary))
    return 1 if tally.failed or tally.unmutated else 0


def soak(script: Script, writes: int, rollouts: int) -> Tally:
    tally, stop = Tally(), threading.Event()
    with ExitStack() as stack:
        cluster = stack.enter_context(start_cluster())
        upstream, service = free_address(), cluster.service()
        stack.enter_context(start_scripted(cluster.authority.pair, upstream, script, UPSTREAM_IDLE_TIMEOUT))
        volume = SecretVolume(Path(stack.enter_context(tempfile.TemporaryDirectory())), cluster.authority)
        replicas = Replicas(stack, volume, upstream)
        stack.enter_context(start_balancer(service.address, replicas.endpoints))
        stack.enter_context(cluster.webhook(service, "/", ["configmaps"]))

        pool = stack.enter_context(ThreadPoolExecutor(WRITERS))
        stack.callback(stop.set)
        writers = [pool.submit(keep_writing, cluster.api, number, tally, stop) for number in range(WRITERS)]
        while (len(tally.stored) + len(tally.failed) < writes or tally.rollouts < rollouts) and not stop.is_set():
            replicas.rotate_certificate()
            replicas.replace_oldest()
            tally.rollouts += 1
            print(f"rollout {tally.rollouts}: {len(tally.stored)} stored, {len(tally.failed)} failed", file=sys.stderr)
        stop.set()
        for writer in writers:
            writer.result()

        listed = {item["metadata"]["name"] for item in cluster.api.get(CONFIGMAPS)["items"] if is_mutated(item)}
        tally.unmutated += [f"{name} is not listed as mutated" for name in set(tally.stored) - listed]
    return tally


def keep_writing(api: Api, writer: int, tally: Tally, stop: threading.Event) -> None:
    """Creates ConfigMaps, and overwrites each a few times without the webhook's label."""
    try:
        for count in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            name = f"soak-{writer}-{count // 4}"
            method, path = ("PUT", f"{CONFIGMAPS}/{name}") if count % 4 else ("POST", CONFIGMAPS)
            reply = api.request(method, path, {"metadata": {"name": name}, "data": {"count": str(count)}})
            if not reply.ok:
                tally.failed.append(f"{method} {name}: {reply.json['message']}")
                continue
            tally.stored.append(name)
            if not is_mutated(reply.json):
                tally.unmutated.append(f"{method} {name} was stored unmutated")
            if random.random() < 0.1:
                time.sleep(random.uniform(0, 5 * UPSTREAM_IDLE_TIMEOUT))
    finally:
        stop.set()


def is_mutated(stored: Json) -> bool:
    return stored["metadata"].get("labels") == {LABEL: "true"} and bool(stored["metadata"].get("managedFields"))


if __name__ == "__main__":
    sys.exit(main())
