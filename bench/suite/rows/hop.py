"""The cost of the hop, against nginx as a plain TLS proxy to the same instant upstream."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import peers
from harness.process import Address, Process, descendants, free_address
from harness.tools import ROOT, corpus_names, corpus_review, tool

from .. import plots
from ..inputs import LARGE, managed_fields_share
from ..rig import Race, Rig, expect_no_fallback
from ..section import Case, Section, duration


@dataclass
class Server:
    address: Address
    pid: int

    def cpu_seconds(self) -> float:
        """User and system time of the process and its children."""
        # What clock_getcpuclockid(3) gives on Linux. It counts nanoseconds, where /proc counts ticks.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in (self.pid, *descendants(self.pid)))


@dataclass
class Cost:
    p50: float
    cpu: float


class Pair:
    """Two servers that take turns, on a given number of connections."""

    def __init__(self, rig: Rig, first: Server, second: Server, connections: int) -> None:
        self._rig, self._servers, self._connections = rig, (first, second), connections
        # The client connects anew for each race, which kube-apiserver does not, so the handshakes' CPU is taken off.
        # The first of these races fills the proxies' own pools, and the second is little but handshakes.
        self._race(rig.file("pod-create-200k"), 0.2)
        _, self._handshakes = self._race(rig.file("pod-eviction"), 0)

    def costs(self, review: Path, seconds: float) -> tuple[Cost, Cost, Race]:
        race, cpu = self._race(review, seconds)
        first, second = (
            Cost(side.p50, (spent - handshakes) / side.sent)
            for side, spent, handshakes in zip((race.first, race.second), cpu, self._handshakes, strict=True)
        )
        return first, second, race

    def _race(self, review: Path, seconds: float) -> tuple[Race, list[float]]:
        first, second = (f"{server.address}/" for server in self._servers)
        before = [server.cpu_seconds() for server in self._servers]
        race = self._rig.race(first, second, review, seconds, self._connections)
        return race, [server.cpu_seconds() - start for server, start in zip(self._servers, before, strict=True)]


def measure(rig: Rig) -> Section:
    upstream = free_address()
    sink = Server(upstream, rig.run(peers.start_sink(rig.certs, upstream)).pid)
    proxy = rig.wrap(upstream)
    hooktrim = Server(proxy.address, proxy.process.pid)
    nginx, streaming = (_start_nginx(rig, upstream, buffering) for buffering in ("on", "off"))
    names = rig.pick(corpus_names())
    heavy = [name for name in names if len(corpus_review(name)) > LARGE and managed_fields_share(name) >= 0.4]

    section = Section()
    for connections, label in ((1, "1 connection"), (32, "32 connections")):
        latency = section.at_most(1, f"The hop, {label}: p50 at most that of nginx, on every file")
        cpu = section.at_most(1, f"The hop, {label}: CPU per request at most that of nginx, on every file")
        added = section.at_most(
            0.7, f"The hop, {label}: adds at most {{}} of what nginx adds, on large files with 40% managedFields"
        )
        rivals, others = Pair(rig, nginx, hooktrim, connections), Pair(rig, sink, streaming, connections)
        latencies, costs, groups = [], [], {}
        for name in names:
            review = rig.file(name)
            # A round has to hold many requests on each connection.
            seconds = 1.2 if len(corpus_review(name)) < LARGE else 2 if connections == 1 else 5
            theirs, ours, race = rivals.costs(review, seconds)
            bare, unbuffered, _ = others.costs(review, seconds * 0.6)
            case = Case(f"`{name}`, {label}, nginx and hooktrim in turns", race.again)
            share = (ours.p50 - bare.p50) / max(theirs.p50 - bare.p50, 1e-9)
            latencies.append(
                [
                    f"`{name}`",
                    *(duration(cost.p50) for cost in (bare, theirs, unbuffered, ours)),
                    latency.judge(ours.p50 / theirs.p50, case),
                    added.judge(share, case) if name in heavy else "",
                ]
            )
            cpus = (duration(cost.cpu) for cost in (theirs, unbuffered, ours))
            costs.append([f"`{name}`", *cpus, cpu.judge(ours.cpu / theirs.cpu, case)])
            if name == "pod-create" or len(corpus_review(name)) > LARGE:
                groups[name] = {"no proxy": bare.p50, "nginx": theirs.p50, "hooktrim": ours.p50}
        if connections == 1:
            section.plot(
                "hop", "The hop against nginx", plots.bars("Round trip to an instant upstream, median", groups)
            )
        proxies = ["nginx", "nginx, unbuffered", "hooktrim", "hooktrim ÷ nginx"]
        section.table([f"p50, {label}", "No proxy", *proxies, "Added ÷ nginx's"], latencies)
        section.table([f"CPU per request, {label}", *proxies], costs)
    expect_no_fallback(proxy)
    return section


def _start_nginx(rig: Rig, upstream: Address, buffering: str) -> Server:
    address, scratch = free_address(), rig.scratch / f"nginx-{buffering}"
    scratch.mkdir()
    text = (ROOT / "bench/nginx.conf").read_text()
    values = {"SCRATCH": scratch, "CERTS": rig.certs, "UPSTREAM": upstream, "LISTEN": address, "BUFFERING": buffering}
    for name, value in values.items():
        text = text.replace(f"@{name}@", str(value))
    (scratch / "nginx.conf").write_text(text)
    process = rig.run(peers.listening([tool("nginx"), "-e", "stderr", "-c", scratch / "nginx.conf"], address))
    rig.run(_stopping_workers(process))
    return Server(address, process.pid)


@contextmanager
def _stopping_workers(nginx: Process) -> Iterator[None]:
    """Killing the master, as `spawn` does, would leave its workers running."""
    try:
        yield
    finally:
        nginx.popen.terminate()
        nginx.popen.wait()
