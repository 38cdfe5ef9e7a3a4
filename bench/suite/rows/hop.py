"""The cost of the hop, against nginx as a plain TLS proxy to the same instant upstream."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness import peers
from harness.process import Address, Process, free_address
from harness.tools import ROOT, corpus_names, corpus_review, tool

from .. import plots
from ..cpu import Pair, Server
from ..inputs import LARGE, managed_fields_share
from ..rig import Rig, expect_no_fallback
from ..section import Case, Section, duration, ratio
from .policies import OWNERS

CONNECTIONS = {1: "1 connection", 32: "32 connections"}

_WHOLE, _TRIMMED = "hooktrim, no flag", "hooktrim, trimming"
# The other small reviews take the same time as the first two of these.
_SMALL_REVIEWS = ("pod-eviction", "pod-create", "deployment-update")
_BOUNDS = (False, "under 100 kB", 1.35, "{} times nginx's"), (True, "over 100 kB", 1, "nginx's")


def measure(rig: Rig) -> Section:
    upstream = free_address()
    sink = Server(upstream, rig.run(peers.start_sink(rig.certs, upstream)).pid)
    # The sink never patches, so with no flag its reviews stay whole.
    proxy, untrimming = rig.wrap(upstream, OWNERS), rig.wrap(upstream)
    hooktrim = Server.of(proxy)
    nginx, streaming = (_start_nginx(rig, upstream, buffering) for buffering in ("on", "off"))
    names = rig.pick(hop_reviews())
    heavy = [name for name in names if len(corpus_review(name)) > LARGE and managed_fields_share(name) >= 0.4]

    section = Section()
    for connections, label in CONNECTIONS.items():
        targets = {
            (large, what): section.at_most(bound, f"The hop, {label}, {files}: {what} at most {most}")
            for large, files, bound, most in _BOUNDS
            if large or connections == 1
            for what in ("p50", "CPU")
        }
        added = section.at_most(
            0.7, f"The hop, {label}: adds at most {{}} of what nginx adds, on large files with 40% managedFields"
        )
        rivals, others = Pair(rig, nginx, hooktrim, connections), Pair(rig, sink, streaming, connections)
        defaults = Pair(rig, nginx, Server.of(untrimming), connections)
        latencies, costs, groups = [], [], {}
        for name in names:
            review, seconds, large = rig.file(name), seconds_for(name, connections), len(corpus_review(name)) > LARGE
            theirs, ours, race = rivals.costs(review, seconds)
            bare, unbuffered, _ = others.costs(review, seconds / 2)
            _, whole, _ = defaults.costs(review, seconds / 2)
            case = Case(f"`{name}`, {label}, nginx and hooktrim in turns", race.again)
            share = (ours.p50 - bare.p50) / max(theirs.p50 - bare.p50, 1e-9)
            latency, cpu = (
                targets[large, what].judge(value, case) if (large, what) in targets else ratio(value)
                for what, value in (("p50", ours.p50 / theirs.p50), ("CPU", ours.cpu / theirs.cpu))
            )
            latencies.append(
                [
                    f"`{name}`",
                    *(duration(cost.p50) for cost in (bare, theirs, unbuffered, whole, ours)),
                    latency,
                    added.judge(share, case) if name in heavy else "",
                ]
            )
            cpus = (duration(cost.cpu) for cost in (theirs, unbuffered, whole, ours))
            costs.append([f"`{name}`", *cpus, cpu])
            if name == "pod-create" or large:
                groups[name] = {"no proxy": bare.p50, "nginx": theirs.p50, _WHOLE: whole.p50, _TRIMMED: ours.p50}
        if connections == 1:
            section.figures = groups
            section.plot(
                "hop", "The hop against nginx", plots.bars("Round trip to an instant upstream, median", groups)
            )
        proxies = ["nginx", "nginx, unbuffered", _WHOLE, _TRIMMED, "Trimming ÷ nginx"]
        section.table([f"p50, {label}", "No proxy", *proxies, "Added ÷ nginx's"], latencies)
        section.table([f"CPU per request, {label}", *proxies], costs)
    expect_no_fallback(proxy)
    return section


def hop_reviews() -> list[str]:
    return [name for name in corpus_names() if name in _SMALL_REVIEWS or len(corpus_review(name)) > LARGE]


def seconds_for(name: str, connections: int) -> float:
    """A round has to hold many requests on each connection."""
    return 1.5 if len(corpus_review(name)) < LARGE or connections == 1 else 4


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
