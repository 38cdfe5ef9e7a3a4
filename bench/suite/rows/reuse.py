"""What a reused answer costs, and what looking for one costs when no review repeats."""

import json
from collections.abc import Iterable
from pathlib import Path

from harness import peers
from harness.proxy import Proxy
from harness.tools import Json

from ..cpu import Pair, Server
from ..inputs import reviews_of_a_burst
from ..rig import Rig, expect_no_fallback
from ..section import Case, Section, duration
from .policies import OWNERS, REUSE

_BATCHES, _BATCH_SIZE = 4, 2500


def measure(rig: Rig) -> Section:
    section, reviews = Section(), reviews_of_a_burst(100)
    _hits(rig, section, _directory(rig, "burst", reviews))
    _misses(rig, section, reviews)
    return section


def _hits(rig: Rig, section: Section, burst: Path) -> None:
    sink, engine = f"{rig.peer(peers.start_sink)}/", rig.peer(peers.start_controller_runtime)
    proxy = rig.wrap(engine, OWNERS, REUSE)
    slow, reused = f"{engine}/takes-10ms", f"{proxy.address}/takes-10ms"
    rig.race(slow, reused, burst, seconds=0, requests=10)
    if not _hit_count(proxy):
        raise RuntimeError("no answer was reused")

    near = section.at_most(2, "A reused answer takes at most {} times as long as a bare TLS sink's")
    faster = section.at_least(50, "A reused answer is {} times faster than an engine that takes 10 ms")
    bare, far = rig.race(sink, reused, burst, 3), rig.race(slow, reused, burst, 2)
    expect_no_fallback(proxy)
    rows = [
        [
            name,
            duration(race.first.p50),
            duration(race.second.p50),
            f"{word}: {target.judge(value, Case(name, race.again))}",
        ]
        for name, race, word, target, value in (
            ("A bare TLS sink", bare, "slower", near, 1 / bare.speedup),
            ("An engine that takes 10 ms", far, "faster", faster, far.speedup),
        )
    ]
    section.table(["Round trip, against", "Theirs", "Reused", "Ratio"], rows)


def _misses(rig: Rig, section: Section, reviews: list[Json]) -> None:
    sink = rig.peer(peers.start_sink)
    without, with_reuse = rig.wrap(sink, OWNERS), rig.wrap(sink, OWNERS, REUSE)
    pair = Pair(rig, Server.of(without), Server.of(with_reuse), connections=1)
    hits, size = _hit_count(with_reuse), 20 if rig.brief else _BATCH_SIZE
    off = on = 0.0
    for batch in range(_BATCHES):
        distinct = (_numbered(reviews[index % len(reviews)], batch * size + index) for index in range(size))
        first, second, race = pair.costs(_directory(rig, "distinct", distinct), seconds=0, requests=size)
        off, on = off + first.cpu / _BATCHES, on + second.cpu / _BATCHES
    if _hit_count(with_reuse) != hits:
        raise RuntimeError("a review that never repeated was answered from the store")

    target = section.at_most(1.1, "On reviews that never repeat, reuse takes at most {} times the CPU")
    verdict = target.judge(on / off, Case("reviews that never repeat, reuse off and on in turns", race.again))
    section.table(
        ["CPU per request", "Reuse off", "Reuse on", "On ÷ off"],
        [["Reviews that never repeat", duration(off), duration(on), verdict]],
    )


def _hit_count(proxy: Proxy) -> float:
    return proxy.metric("hooktrim_reuse_total", result="hit")


def _numbered(review: Json, number: int) -> Json:
    review["request"]["object"]["metadata"]["labels"]["team"] = f"team-{number}"
    return review


def _directory(rig: Rig, name: str, reviews: Iterable[Json]) -> Path:
    directory = rig.scratch / name
    directory.mkdir(exist_ok=True)
    for index, review in enumerate(reviews):
        (directory / f"{index:05}.json").write_text(json.dumps(review, separators=(",", ":")))
    return directory
