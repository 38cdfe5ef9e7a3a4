"""This build against another hooktrim binary, in turns: the hop, a wrapped webhook, and the patch stage."""

from pathlib import Path

from harness import peers
from harness.process import Address
from harness.tools import corpus_names

from .cpu import Pair, Server
from .inputs import PODS
from .rig import Rig, expect_no_fallback
from .rows.hop import CONNECTIONS, seconds_for
from .section import Section, duration, ratio

_STAGE = "hooktrim_stage_duration_seconds"
_HEADER = ("p50, other", "p50, this", "This ÷ other", "CPU, other", "CPU, this", "This ÷ other")


def measure(rig: Rig, other: Path) -> Section:
    section, sink = Section(), rig.peer(peers.start_sink)
    hop = {name: seconds_for(name, 1) for name in rig.pick(corpus_names())}
    loads = [(f"The hop, {label}", sink, "/", count, hop) for count, label in CONNECTIONS.items()]
    injector = rig.peer(peers.start_controller_runtime)
    loads.append(("Wrapped controller-runtime", injector, "/sidecar", 1, dict.fromkeys(rig.pick(PODS), 8.0)))
    for title, upstream, path, connections, reviews in loads:
        proxies = rig.wrap(upstream, binary=other), rig.wrap(upstream)
        pair, rows = Pair(rig, Server.of(proxies[0]), Server.of(proxies[1]), connections, path), []
        for name, seconds in reviews.items():
            theirs, ours, _ = pair.costs(rig.file(name), max(seconds, seconds_for(name, connections)))
            rows.append([f"`{name}`", *_cells(theirs.p50, ours.p50), *_cells(theirs.cpu, ours.cpu)])
        expect_no_fallback(proxies[1])
        section.table([title, *_HEADER], rows)
    section.paragraph("CPU is the proxy's own, per request. In bold: more than a tenth over the other binary.")
    _patch_stage(rig, other, injector, section)
    return section


def _patch_stage(rig: Rig, other: Path, injector: Address, section: Section) -> None:
    """The mean time to rewrite the injector's patch, by each proxy's own histogram."""
    rows = []
    for name in rig.pick(PODS):
        proxies = rig.wrap(injector, binary=other), rig.wrap(injector)
        rig.race(f"{proxies[0].address}/sidecar", f"{proxies[1].address}/sidecar", rig.file(name), 8)
        theirs, ours = (
            proxy.metric(f"{_STAGE}_sum", stage="patch") / proxy.metric(f"{_STAGE}_count", stage="patch")
            for proxy in proxies
        )
        rows.append([f"`{name}`", duration(theirs), duration(ours), ratio(theirs / ours)])
    section.table(["The patch stage, sidecar put first", "Other", "This", "Faster"], rows)


def _cells(theirs: float, ours: float) -> list[str]:
    return [duration(theirs), duration(ours), ("**{}**" if ours > 1.1 * theirs else "{}").format(ratio(ours / theirs))]
