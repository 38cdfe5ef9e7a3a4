"""Where hooktrim does not help: small objects, and objects with nothing to hide."""

from collections.abc import Sequence

from harness import peers

from .. import plots
from ..inputs import PODS, pods_of_growing_size, without_managed_fields
from ..rig import Race, Rig
from ..section import Section, duration, ratio, size

ENV_VARS = (0, 15, 50, 120, 250, 500, 1000, 2500, 8000)


def break_even(rig: Rig) -> Section:
    pods = pods_of_growing_size(ENV_VARS[::4] if rig.brief else ENV_VARS)
    races: dict[str, list[Race]] = {}
    for framework, start in (("controller-runtime", peers.start_controller_runtime), ("kube-rs", peers.start_kube_rs)):
        webhook = rig.peer(start)
        targets = f"{webhook}/sidecar", f"{rig.wrap(webhook).address}/sidecar"
        races[framework] = [rig.race(*targets, rig.file("pod", pod), 1.5) for pod in pods]

    section = Section()
    lines = {name: [(race.request_bytes, race.speedup) for race in line] for name, line in races.items()}
    title = "Wrapped against direct: above the dashed line, hooktrim is faster"
    section.plot("break-even", "Speed-up against review size", plots.speedups_by_size(title, lines))
    section.figures = {name: _crossing(line) for name, line in lines.items()}
    section.table(
        ["Review", *(heading for name in races for heading in (f"{name}, direct", "Wrapped", "Faster"))],
        [
            [size(row[0].request_bytes), *(cell for race in row for cell in _cells(race))]
            for row in zip(*races.values(), strict=True)
        ],
    )
    return section


def nothing_to_hide(rig: Rig) -> Section:
    webhook = rig.peer(peers.start_controller_runtime)
    proxy = rig.wrap(webhook)
    cases = [(f"`{name}`", "label", rig.file(name)) for name in rig.pick(["deployment-scale", "configmap-create-1m"])]
    for name in rig.pick(PODS):
        review = rig.file(name, without_managed_fields(name))
        cases += [(f"`{name}` without managedFields", path, review) for path in ("label", "sidecar")]

    rows = []
    for description, path, review in cases:
        race = rig.race(f"{webhook}/{path}", f"{proxy.address}/{path}", review, 3)
        rows.append([description, path, size(race.request_bytes), *_cells(race), race.spread])
    section = Section()
    section.table(["Review", "Mutation", "Size", "Direct", "Wrapped", "Faster", "By round"], rows, text_columns=2)
    return section


def _cells(race: Race) -> list[str]:
    return [duration(race.first.p50), duration(race.second.p50), ratio(race.speedup)]


def _crossing(line: Sequence[tuple[int, float]]) -> str:
    slower = [index for index, (_, speedup) in enumerate(line) if speedup < 1]
    if not slower:
        return f"wrapping is faster even at the smallest size, {size(line[0][0])}"
    if slower[-1] == len(line) - 1:
        return f"wrapping is still slower at the largest size, {size(line[-1][0])}"
    (below, at_below), (above, at_above) = line[slower[-1] : slower[-1] + 2]
    crossing = below * (above / below) ** ((1 - at_below) / (at_above - at_below))
    return f"wrapping breaks even at about {crossing / 1000:.0f} kB"
