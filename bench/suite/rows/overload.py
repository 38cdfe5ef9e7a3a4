"""A webhook that is given more than it can do, and some that only look so: direct, behind HAProxy, and wrapped."""

from collections.abc import Sequence

from harness import peers
from harness.tools import Json

from .. import plots, trial
from ..rig import Rig
from ..scenarios import (
    FLOOD_END,
    FLOOD_START,
    GO,
    HARMLESS,
    SELF_WRITING,
    SPIKE,
    SPIKE_AT,
    TIMEOUT,
    WEBHOOKS,
    Webhook,
    flood,
    on_two_paths,
)
from ..section import Case, Section, duration, mebibytes, whole_percent
from ..trial import CAPACITY, DIRECT, WRAPPED, Outcome, Way, median_wait

LOADS = (1.5, 3)
SELF_WRITING_LOAD = 2
WAYS = {"direct": "Direct", "haproxy": "HAProxy", "wrapped": "hooktrim"}

# For the plot, which should also show where nothing is wrong yet.
_LIGHT_LOAD = 0.75
_MAXCONNS = (1, 2, 4, 16)
_SEARCH_LOAD, _SEARCH_END = 2, 8.0
# Where a webhook only waits, any limit can only lose. So one is what suits an overload, and the other is never reached.
_HARMLESS_MAXCONNS = (4, 1000)


def one_path(rig: Rig) -> Section:
    section = Section()
    full = section.at_least(90, "At 1.5 and 3 times capacity, verdicts come at {}% of capacity", whole_percent)
    rival = section.at_least(95, "They come at {}% of the rate behind HAProxy at its best `maxconn`", whole_percent)
    fair = section.at_least(99, "Another namespace meanwhile gets {}% of its verdicts", whole_percent)
    prompt = section.at_most(100, "Its median is within 5 times its quiet one, or 250 ms", "{:.0f}% of that".format)

    every_run = [run for webhook in WEBHOOKS for run in _floods(rig, webhook, (_LIGHT_LOAD, *LOADS))]
    runs = [run for run in every_run if run["load"] in LOADS]
    verdicts, bystander = [], []
    for run in runs:
        direct, haproxy, wrapped = (run[way] for way in WAYS)
        against = rival.judge(_percent(wrapped["share"], haproxy["share"]))
        verdicts.append([*_verdict_cells(run), full.judge(wrapped["share"]), against])
        allowed = max(5 * wrapped["quiet wait"], 0.25)
        prompt.judge(wait := _percent(wrapped["other wait"], allowed))
        ours = f"{fair.judge(wrapped['other'])}, {duration(wrapped['other wait'])} {prompt.verdict(wait)}"
        bystander.append([run["webhook"], load_cell(run), other_cell(direct), other_cell(haproxy), ours])

    section.figures = {"runs": runs}
    panels = {webhook.name: _curves(every_run, webhook) for webhook in WEBHOOKS}
    section.plot("overload", "Verdicts against load", plots.verdicts_by_load("Verdicts against load", panels))
    section.table([*_VERDICT_HEADER, "hooktrim ÷ HAProxy"], verdicts)
    section.table(["Another namespace: verdicts, median", "Load", *WAYS.values()], bystander)
    _memory_and_machine(section, runs)
    return section


def two_paths(rig: Rig) -> Section:
    text = "Through a mutating and a validating path, whole writes come at {}% of capacity"
    return _against_capacity(text, 80, [run for each in WEBHOOKS for run in _floods(rig, on_two_paths(each), LOADS)])


def self_writing(rig: Rig) -> Section:
    text = "At twice its capacity, a webhook that writes through itself gives {}% of it"
    return _against_capacity(text, 70, _floods(rig, SELF_WRITING, [SELF_WRITING_LOAD]))


def spike(rig: Rig) -> Section:
    capacity = trial.capacity_of(rig, SPIKE.webhook)
    haproxy = _best_haproxy(rig, SPIKE.webhook, capacity)
    outcomes = dict(zip(WAYS, trial.run(rig, SPIKE, [DIRECT, haproxy, WRAPPED]), strict=True))

    section, rows = Section(figures={way: recovery(outcome) for way, outcome in outcomes.items()}), []
    target = section.at_most(SPIKE.timeout, "After one spike, all is normal within a timeout of {} s", _seconds)
    later = section.at_most(4, "Every write from {} s after the spike gets its verdict", _seconds)
    later.judge(recovery(outcomes["wrapped"]))
    for way, outcome in outcomes.items():
        normal = (target.judge if way == "wrapped" else _seconds)(recovery(outcome))
        rows.append([WAYS[way], f"{outcome.verdicts} of {len(outcome.writes)}", normal, mebibytes(outcome.peak_mib)])
    section.table(["Way", "Verdicts", "Last failed write, after the spike", "Webhook's peak memory"], rows)
    section.paragraph(f"The capacity was {capacity:.1f} a second, and HAProxy's best `maxconn` was {haproxy.maxconn}.")
    return section


def no_harm(rig: Rig) -> Section:
    section, rows, memory = Section(), [], []
    target = section.at_least(99, "A webhook that is not overloaded gives {}% of its direct verdicts", "{:.1f}%".format)
    haproxies = [Way("haproxy", maxconn) for maxconn in _HARMLESS_MAXCONNS]
    for description, scenario in HARMLESS.values():
        outcomes = trial.run(rig, scenario, [DIRECT, *haproxies, WRAPPED])
        direct, wrapped = outcomes[0], outcomes[-1]
        section.figures[description] = {"direct": direct.verdicts, "wrapped": wrapped.verdicts}
        counts = (str(count) for count in (len(direct.writes), *(outcome.verdicts for outcome in outcomes)))
        rows.append([description, *counts, target.judge(_percent(wrapped.verdicts, direct.verdicts))])
        memory.append([description, *(mebibytes(outcome.peak_mib) for outcome in outcomes)])
    ways = ["Direct", *(f"HAProxy, `maxconn {way.maxconn}`" for way in haproxies), "hooktrim"]
    section.table(["Verdicts", "Writes", *ways, "hooktrim ÷ direct"], rows)
    section.table(["Webhook's peak memory", *ways], memory)
    return section


def quiet_hop(rig: Rig) -> Section:
    sink = rig.peer(peers.start_sink)
    off, auto = rig.wrap(sink, "--max-concurrency=off"), rig.wrap(sink)
    race = rig.race(f"{off.address}/", f"{auto.address}/", rig.file("pod-create"), 5)

    section = Section()
    target = section.at_most(1.05, "On a quiet webhook, the hop takes at most {} times as long as with no queue")
    verdict = target.judge(1 / race.speedup, Case("`off` and `auto` in turns", race.again))
    row = ["`pod-create`", duration(race.first.p50), duration(race.second.p50), verdict]
    section.table(["Round trip", "`--max-concurrency off`", "`auto`", "`auto` ÷ `off`"], [row])
    return section


def flood_figures(outcome: Outcome, yardstick: Outcome) -> Json:
    """What one way made of a flood. `yardstick` is the closed loop that ran beside it."""
    counted = FLOOD_START + TIMEOUT, FLOOD_END
    _, other = outcome.by_writer
    meanwhile = [write for write in other if write.sent >= FLOOD_START]
    return {
        "capacity": yardstick.rate(*counted),
        "share": _percent(outcome.rate(*counted), yardstick.rate(*counted)),
        "other": _percent(sum(write.stored for write in meanwhile), len(meanwhile)),
        "other wait": median_wait(meanwhile),
        "quiet wait": median_wait([write for write in other if write.sent < FLOOD_START]),
        "peak MiB": outcome.peak_mib,
    }


def recovery(outcome: Outcome) -> float:
    """How long after the spike the last write that got no verdict was sent."""
    return max([0.0, *(write.sent - SPIKE_AT for write in outcome.writes if not write.stored)])


def load_cell(run: Json) -> str:
    return f"{run['load']:g}\N{MULTIPLICATION SIGN}"


def other_cell(way: Json) -> str:
    return f"{whole_percent(way['other'])}, {duration(way['other wait'])}"


def _floods(rig: Rig, webhook: Webhook, loads: Sequence[float]) -> list[Json]:
    """The figures of each way, for each load."""
    capacity = trial.capacity_of(rig, webhook)
    if rig.brief and webhook.start != GO.start:
        # That showed that the engine answers. The rest is the same code for every webhook.
        return []
    haproxy, runs = _best_haproxy(rig, webhook, capacity), []
    for load in loads[-1:] if rig.brief else loads:
        *outcomes, yardstick = trial.run(rig, flood(webhook, capacity, load), [DIRECT, haproxy, WRAPPED, CAPACITY])
        run = {"webhook": webhook.name, "cores": webhook.cores, "load": load, "offered": load * capacity}
        run |= {"maxconn": haproxy.maxconn, "machine busy": yardstick.machine_busy}
        runs.append(run | {way: flood_figures(each, yardstick) for way, each in zip(WAYS, outcomes, strict=True)})
    return runs


def _best_haproxy(rig: Rig, webhook: Webhook, capacity: float) -> Way:
    ways = [Way("haproxy", maxconn) for maxconn in (_MAXCONNS[:2] if rig.brief else _MAXCONNS)]
    outcomes = trial.run(rig, flood(webhook, capacity, _SEARCH_LOAD, _SEARCH_END), ways)
    rates = [outcome.rate(FLOOD_START + TIMEOUT, _SEARCH_END) for outcome in outcomes]
    return ways[rates.index(max(rates))]


def _against_capacity(text: str, bound: float, runs: list[Json]) -> Section:
    section = Section(figures={"runs": runs})
    target = section.at_least(bound, text, whole_percent)
    section.table(_VERDICT_HEADER, [[*_verdict_cells(run), target.judge(run["wrapped"]["share"])] for run in runs])
    _memory_and_machine(section, runs)
    return section


_VERDICT_HEADER = ("Verdicts ÷ capacity", "Load", "CPU limit", "Offered", "Capacity", "Best `maxconn`", *WAYS.values())


def _verdict_cells(run: Json) -> list[str]:
    """All but hooktrim's own, which has a target."""
    rates = (f"{rate:.1f}/s" for rate in (run["offered"], run["wrapped"]["capacity"]))
    shares = (whole_percent(run[way]["share"]) for way in ("direct", "haproxy"))
    return [run["webhook"], load_cell(run), f"{run['cores'] * 1000:.0f}m", *rates, str(run["maxconn"]), *shares]


def _memory_and_machine(section: Section, runs: list[Json]) -> None:
    rows = [[run["webhook"], load_cell(run), *(mebibytes(run[way]["peak MiB"]) for way in WAYS)] for run in runs]
    section.table(["Webhook's peak memory", "Load", *WAYS.values()], rows)
    # On a machine that is full, the API server is what holds the writes back, and the figures mean nothing.
    spare = section.at_most(85, "The machine has CPU to spare: it is at most {}% busy", whole_percent)
    busy = spare.judge(100 * max(run["machine busy"] for run in runs))
    section.paragraph(f"How busy the machine was in the heaviest run: {busy}.")


def _curves(runs: list[Json], webhook: Webhook) -> dict[str, list[tuple[float, float]]]:
    own = [run for run in runs if run["webhook"] == webhook.name]
    return {title: [(run["load"], run[way]["share"]) for run in own] for way, title in WAYS.items()}


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0


def _seconds(value: float) -> str:
    return f"{value:.1f} s"
