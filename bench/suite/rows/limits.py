"""Where hooktrim does not help: small objects, and objects with nothing to hide."""

import math
from collections.abc import Sequence
from pathlib import Path

from harness import peers

from .. import plots
from ..inputs import PODS, pods_of_growing_size, without_managed_fields
from ..rig import Race, Rig
from ..section import Case, Section, Target, duration, ratio, size

ENV_VARS = (0, 15, 50, 120, 250, 500, 1000, 2500, 8000)


def break_even(rig: Rig) -> Section:
    pods = pods_of_growing_size(ENV_VARS[::4] if rig.brief else ENV_VARS)
    races: dict[str, list[Race]] = {}
    for framework, start in (("controller-runtime", peers.start_controller_runtime), ("kube-rs", peers.start_kube_rs)):
        webhook = rig.peer(start)
        targets = f"{webhook}/sidecar", f"{rig.wrap(webhook).address}/sidecar"
        races[framework] = [rig.race(*targets, rig.file("pod", pod), 1.2) for pod in pods]

    section = Section()
    lines = {name: [(race.request_bytes, race.speedup) for race in line] for name, line in races.items()}
    title = "Wrapped against direct: above the dashed line, hooktrim is faster"
    section.plot("break-even", "Speed-up against review size", plots.speedups_by_size(title, lines))
    section.figures = {name: _crossing(line) for name, line in lines.items()}
    target = section.at_most(50, "Before kube-rs, wrapping breaks even by {} kB", lambda kb: f"{kb:.0f} kB")
    near = min(races["kube-rs"], key=lambda race: abs(race.request_bytes - 1000 * target.bound))
    verdict = target.judge(_break_even(lines["kube-rs"]) / 1000, Case(size(near.request_bytes), near.again))
    section.table(
        ["Review", *(heading for name in races for heading in (f"{name}, direct", "Wrapped", "Faster"))],
        [
            [size(row[0].request_bytes), *(cell for race in row for cell in _cells(race))]
            for row in zip(*races.values(), strict=True)
        ],
    )
    section.paragraph(f"Break-even before kube-rs, interpolated: {verdict}.")
    return section


def nothing_to_hide(rig: Rig) -> Section:
    webhook = rig.peer(peers.start_controller_runtime)
    proxy = rig.wrap(webhook)
    section = Section()
    target = section.at_least(0.92, "With no managedFields, a large pod's injection is at least {} times as fast")
    cases: list[tuple[str, str, Path, Target | None]] = [
        (f"`{name}`", "label", rig.file(name), None) for name in rig.pick(["deployment-scale", "configmap-create-1m"])
    ]
    for name in rig.pick(PODS):
        description, review = f"`{name}` without managedFields", rig.file(name, without_managed_fields(name))
        cases.append((description, "label", review, None))
        cases.append((description, "sidecar", review, target if name in PODS[1:] else None))

    rows = []
    for description, path, review, goal in cases:
        race = rig.race(f"{webhook}/{path}", f"{proxy.address}/{path}", review, 5 if goal else 1.5)
        *times, faster = _cells(race)
        faster = goal.judge(race.speedup, Case(description, race.again)) if goal else faster
        rows.append([description, path, size(race.request_bytes), *times, faster, race.spread])
    section.table(["Review", "Mutation", "Size", "Direct", "Wrapped", "Faster", "By round"], rows, text_columns=2)
    return section


def _cells(race: Race) -> list[str]:
    return [duration(race.first.p50), duration(race.second.p50), ratio(race.speedup)]


def _crossing(line: Sequence[tuple[int, float]]) -> str:
    crossing = _break_even(line)
    if crossing == line[0][0]:
        return f"wrapping is faster even at the smallest size, {size(crossing)}"
    if crossing == math.inf:
        return f"wrapping is still slower at the largest size, {size(line[-1][0])}"
    return f"wrapping breaks even at about {crossing / 1000:.0f} kB"


def _break_even(line: Sequence[tuple[int, float]]) -> float:
    """The size from which wrapping is faster at every size measured."""
    slower = [index for index, (_, speedup) in enumerate(line) if speedup < 1]
    if not slower:
        return line[0][0]
    if slower[-1] == len(line) - 1:
        return math.inf
    (below, at_below), (above, at_above) = line[slower[-1] : slower[-1] + 2]
    return float(below * (above / below) ** ((1 - at_below) / (at_above - at_below)))
