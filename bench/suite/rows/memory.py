"""The proxy's resident set, as bench/memory.py measures it."""

import json
import sys

from harness.tools import ROOT

from ..rig import Rig, output_of
from ..section import Section


def measure(rig: Rig) -> Section:
    figures = json.loads(output_of(sys.executable, ROOT / "bench/memory.py", *(["--brief"] if rig.brief else [])))
    idle, peak, after = (figures[f"{moment}_mib"] for moment in ("idle", "peak", "after"))
    for run in (figures, *figures["loads"], *figures["stalls"]):
        if run["answered"] != run["reviews"]:
            raise RuntimeError(f"only {run['answered']} of {run['reviews']} reviews were answered: {run}")

    section = Section(figures=figures)
    load = f"{figures['reviews']} concurrent 2.6 MB reviews"
    at_rest = section.at_most(15, "An idle proxy holds at most {} MiB", _mebibytes)
    loaded = section.at_most(
        figures["budget_mib"] + 64, f"With {load}, at most {{}} MiB: the budget plus 64", _mebibytes
    )
    returned = section.at_least(50, "Most of the growth is returned afterwards", lambda share: f"{share:.0f}%")
    rows = [
        ["Idle", at_rest.judge(idle)],
        [f"Peak, with {load}, all answered", loaded.judge(peak)],
        ["Afterwards", _mebibytes(after)],
        ["Growth returned", returned.judge(100 * (peak - after) / (peak - idle))],
    ]
    section.table(["", "Resident set"], rows)

    bounded = section.at_most(
        figures["budget_mib"] + 128, "With large trees, on any threads, at most {} MiB: the budget plus 128", _mebibytes
    )
    counts = ("reviews", "threads", "streamed", "resent")
    rows = [
        [run["name"], *(str(run[count]) for count in counts), bounded.judge(run["peak_mib"])]
        for run in figures["loads"]
    ]
    section.table(["Reviews, all answered", "At once", "Threads", "Untrimmed", "Asked again", "Peak"], rows)

    charged = section.at_most(
        figures["budget_mib"] + 128, "In a stall, sockets included, at most {} MiB: the budget plus 128", _mebibytes
    )
    rows = []
    for run in figures["stalls"]:
        if not run["ready"]:
            raise RuntimeError(f"the proxy turned unready in a stall: {run}")
        held = [_mebibytes(run["resident_mib"]), _mebibytes(run["socket_mib"])]
        total = charged.judge(run["peak_mib"] + run["socket_mib"])
        rows.append([f"{run['reviews']:,}", str(run["in_flight"]), f"{run['cpu_percent']}%", *held, total])
    columns = ["In flight", "CPU", "Resident set", "Sockets", "Peak, with those sockets"]
    section.table(["Reviews of 184 kB on a stalled webhook, all answered later", *columns], rows)
    return section


def _mebibytes(value: float) -> str:
    return f"{value:.1f} MiB"
