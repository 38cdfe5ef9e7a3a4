"""This build against another hooktrim binary, in turns: the hop, a wrapped webhook, and the patch stage."""

from pathlib import Path

from harness import peers
from harness.process import Address
from harness.proxy import Proxy

from .cpu import Pair, Server
from .inputs import PODS
from .rig import Rig, expect_no_fallback
from .rows.hop import CONNECTIONS, hop_reviews, seconds_for
from .section import Section, duration, ratio

_DROP = "--managed-fields=drop"
_STAGE = "hooktrim_stage_duration_seconds"
_HEADER = ("p50, other", "p50, this", "This ÷ other", "CPU, other", "CPU, this", "This ÷ other")


def measure(rig: Rig, other: Path) -> Section:
    section, sink, injector = Section(), rig.peer(peers.start_sink), rig.peer(peers.start_controller_runtime)
    for connections, label in CONNECTIONS.items():
        # Releases differ in what they hide by default from a webhook that never patches.
        proxies = rig.wrap(sink, _DROP, binary=other), rig.wrap(sink, _DROP)
        seconds = {name: seconds_for(name, connections) for name in rig.pick(hop_reviews())}
        rows = _compare(rig, proxies, "/", connections, seconds, allowed=1.1)
        section.table([f"The hop, {label}, `{_DROP}`", *_HEADER], rows)

    proxies = rig.wrap(injector, binary=other), rig.wrap(injector)
    rows = _compare(rig, proxies, "/sidecar", 1, dict.fromkeys(rig.pick(PODS), 8.0), allowed=1.05)
    section.table(["Wrapped controller-runtime, no flag", *_HEADER], rows)
    section.paragraph(
        "CPU is the proxy's own, per request. In bold: more than a tenth over the other binary,"
        " or a twentieth for the injector's p50."
    )
    _patch_stage(rig, other, injector, section)
    return section


def _compare(
    rig: Rig, proxies: tuple[Proxy, Proxy], path: str, connections: int, seconds: dict[str, float], allowed: float
) -> list[list[str]]:
    pair, rows = Pair(rig, Server.of(proxies[0]), Server.of(proxies[1]), connections, path), []
    for name in seconds:
        theirs, ours, _ = pair.costs(rig.file(name), seconds[name])
        rows.append([f"`{name}`", *_cells(theirs.p50, ours.p50, allowed), *_cells(theirs.cpu, ours.cpu, 1.1)])
    expect_no_fallback(proxies[1])
    return rows


def _patch_stage(rig: Rig, other: Path, injector: Address, section: Section) -> None:
    """The mean time to rewrite the injector's patch, by each proxy's own histogram."""
    rows = []
    for name in rig.pick(PODS):
        proxies = rig.wrap(injector, binary=other), rig.wrap(injector)
        rig.race(f"{proxies[0].address}/sidecar", f"{proxies[1].address}/sidecar", rig.file(name), 3)
        theirs, ours = (
            proxy.metric(f"{_STAGE}_sum", stage="patch") / proxy.metric(f"{_STAGE}_count", stage="patch")
            for proxy in proxies
        )
        rows.append([f"`{name}`", duration(theirs), duration(ours), ratio(theirs / ours)])
    section.table(["The patch stage, sidecar put first", "Other", "This", "Faster"], rows)


def _cells(theirs: float, ours: float, allowed: float) -> list[str]:
    times = ratio(ours / theirs)
    return [duration(theirs), duration(ours), f"**{times}**" if ours > allowed * theirs else times]
