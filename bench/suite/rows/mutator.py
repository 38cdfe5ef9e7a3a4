"""The same injector written on hooktrim's library, on controller-runtime and on kube-rs."""

from harness import peers

from .. import plots
from ..inputs import PODS
from ..rig import Rig
from ..section import Case, Section, duration, ratio
from .writes import MUTATOR

# How many times faster a mutator should be: on the usual pod, and on the two large ones.
RIVALS = {
    "controller-runtime": (peers.start_controller_runtime, 3, 30),
    "kube-rs": (peers.start_kube_rs, 1.5, 10),
}


def measure(rig: Rig) -> Section:
    section, ours = Section(), rig.peer(peers.start_mutator)
    rows = []
    groups: dict[str, dict[str, float]] = {name: {} for name in rig.pick(PODS)}
    own_times = {}
    for rival, (start, on_small, on_large) in RIVALS.items():
        small = section.at_least(on_small, f"A mutator is {{}} times faster than {rival} on `pod-create`")
        large = section.at_least(on_large, f"A mutator is {{}} times faster than {rival} on the two large pods")
        theirs = rig.peer(start)
        for name in rig.pick(PODS):
            race = rig.race(f"{theirs}/sidecar", f"{ours}/sidecar", rig.file(name), 2.5)
            typed = rig.race(f"{theirs}/sidecar", f"{ours}/sidecar-typed", rig.file(name), 1.5)
            verdict = (small if name == "pod-create" else large).judge(
                race.speedup, Case(f"{rival}, `{name}`", race.again)
            )
            times = duration(race.first.p50), duration(race.second.p50)
            rows.append([rival, f"`{name}`", *times, verdict, duration(typed.second.p50), ratio(typed.speedup)])
            groups[name][rival], own_times[name] = race.first.p50, race.second.p50

    section.figures = groups = {name: times | {MUTATOR: own_times[name]} for name, times in groups.items()}
    section.plot(
        "mutator", "One injector on three libraries", plots.bars("Add a label and a sidecar, median latency", groups)
    )
    header = ["Against", "Review", "Theirs", "Mutator, by pointer", "Faster", "Mutator, typed", "Faster"]
    section.table(header, rows, text_columns=2)
    return section
