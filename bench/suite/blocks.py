"""The figures that the README and the docs quote, drawn from several rows of bench/results.json.

Each function takes every row's `figures` by the row's name, and raises KeyError if one that it needs is missing.
"""

from collections.abc import Callable, Sequence

from harness.tools import Json, corpus_review

from .routes import INSTANT, NO_WEBHOOK
from .rows.catalog import RULES
from .rows.overload import LOADS, WAYS, load_cell, other_cell
from .rows.policies import ENGINES
from .rows.writes import FRAMEWORKS, MUTATOR
from .section import duration, mebibytes, ratio, size, table, whole_percent

_LARGE_POD, _CATALOG = "pod-create-200k", "catalog-apply-700k"


def overload(figures: Json) -> str:
    runs = [run for run in figures["overload"]["runs"] if run["load"] == max(LOADS)]
    rows = [
        [
            run["webhook"],
            *(whole_percent(run[way]["share"]) for way in WAYS),
            *(whole_percent(run[way]["other"]) for way in ("direct", "wrapped")),
        ]
        for run in runs
    ]
    header = ["Verdicts, direct", "Behind a tuned HAProxy", "Behind hooktrim"]
    header += ["Another namespace's writes, direct", "Behind hooktrim"]
    return table([f"Offered {max(LOADS)} times its capacity", *header], rows, text_columns=1)


def overload_all(figures: Json) -> str:
    floods = figures["overload"]["runs"]
    kinds = {"overload": "", "two-paths": ", mutating and validating", "self-writing": ", writing through itself"}
    verdicts = [
        [run["webhook"] + kind, load_cell(run), *(whole_percent(run[way]["share"]) for way in WAYS)]
        for row, kind in kinds.items()
        for run in figures[row]["runs"]
    ]
    heaviest = [run for run in floods if run["load"] == max(LOADS)]
    others = [[run["webhook"], load_cell(run), *(other_cell(run[way]) for way in WAYS)] for run in heaviest]
    peaks = [[run["webhook"], load_cell(run), *(mebibytes(run[way]["peak MiB"]) for way in WAYS)] for run in heaviest]
    harmless = [[name, str(run["direct"]), str(run["wrapped"])] for name, run in figures["no-harm"].items()]
    spike = [["Last failed write, after the spike", *(f"{figures['spike'][way]:.1f} s" for way in WAYS)]]
    tables = [
        table(["Verdicts, as a share of capacity", "Load", *WAYS.values()], verdicts, text_columns=1),
        table(["Another namespace: verdicts, median time", "Load", *WAYS.values()], others, text_columns=1),
        table(["The webhook's peak memory", "Load", *WAYS.values()], peaks, text_columns=1),
        table(["One spike of 60 writes", *WAYS.values()], spike, text_columns=1),
        table(["Verdicts of a webhook that is not overloaded", "Direct", "hooktrim"], harmless, text_columns=1),
    ]
    return "\n\n".join(tables)


def burst(figures: Json) -> str:
    times = figures["burst"]
    rows = [
        [engine, *(duration(times[route]) for route in (engine, f"{engine}, wrapped", f"{engine}, reused", INSTANT))]
        for engine in ENGINES
    ]
    header = ["Direct", "With `--managed-fields owners`", "And `--reuse`", "A webhook that answers at once"]
    return table(["Whole write of an ordinary pod, in a burst", *header], rows, text_columns=1)


def large_objects(figures: Json) -> str:
    policy, injector, catalog = figures["policies"][_LARGE_POD], figures["writes"], figures["catalog"]["writes"]
    rows = [
        [_pod(_LARGE_POD), f"{engine}, with `--managed-fields owners`", *_wrapping(policy, engine)]
        for engine in ENGINES
    ]
    rows += [
        [_pod(name), "A controller-runtime injector", *_wrapping(times, "controller-runtime")]
        for name, times in injector.items()
        if name != "pod-create"
    ]
    rows.append([_catalog(), "A labeller, with the status hidden", *_gain(catalog["direct"], catalog[RULES[1]])])
    return table(["Whole write of a large object", "Webhook", "Direct", "Wrapped", "Faster"], rows, text_columns=2)


def scale(figures: Json) -> str:
    rows = [
        [limit, f"{max(run['calls'])} of {run['pods']}", duration(run["direct"]), duration(run["reused"])]
        for limit, run in figures["scale"].items()
    ]
    header = ["Controller's limit on requests", "Reviews that reach a webhook", "All pods exist, direct", "With reuse"]
    return table(header, rows, text_columns=1)


def policies(figures: Json) -> str:
    rows = [
        [engine, _pod(name), *_wrapping(times, engine)]
        for engine in ENGINES
        for name, times in figures["policies"].items()
    ]
    header = ["Engine", "Whole write of", "Direct", "With `--managed-fields owners`", "Faster"]
    return table(header, rows, text_columns=2)


def injectors(figures: Json) -> str:
    rows = [
        [framework, _pod(name), duration(times[NO_WEBHOOK]), *_wrapping(times, framework)]
        for framework in FRAMEWORKS
        for name, times in figures["writes"].items()
        if framework in times
    ]
    return table(["Framework", "Whole write of", "No webhook", "Direct", "Wrapped", "Faster"], rows, text_columns=2)


def catalog(figures: Json) -> str:
    writes, trips = figures["catalog"]["writes"], figures["catalog"]["round trips"]
    rows = [["Direct", duration(trips[RULES[1]][0]), duration(writes["direct"])]]
    rows += [[f"Wrapped, {rules}", duration(trips[rules][1]), duration(writes[rules])] for rules in RULES]
    rows.append(["A webhook that sends the same label at once", "", duration(writes[INSTANT])])
    rows.append(["No webhook", "", duration(writes[NO_WEBHOOK])])
    return table(["Labeller", "Round trip", "Whole write"], rows, text_columns=1)


def mutator(figures: Json) -> str:
    libraries = ("controller-runtime", "kube-rs", MUTATOR)
    rows = [
        [_pod(name), *(duration(trips[each]) for each in libraries), duration(figures["writes"][name][MUTATOR])]
        for name, trips in figures["mutator"].items()
    ]
    return table(["Round trip", *libraries, "Its whole write, beside those above"], rows, text_columns=1)


def hop(figures: Json) -> str:
    rows = [[size(len(corpus_review(name))), *map(duration, times.values())] for name, times in figures["hop"].items()]
    _, *proxies = figures["hop"]["pod-create"]
    return table(["Review", "No proxy", *(f"Through {proxy}" for proxy in proxies)], rows, text_columns=1)


def break_even(figures: Json) -> str:
    return "\n".join(f"- In front of a {name} webhook, {crossing}." for name, crossing in figures["break-even"].items())


def memory(figures: Json) -> str:
    mib = figures["memory"]
    return (
        f"An idle proxy holds {mib['idle_mib']:.0f} MiB. With {mib['reviews']} reviews of 2.6 MB in it at once, and a"
        f" budget of {mib['budget_mib']} MiB, it peaks at {mib['peak_mib']:.0f} MiB and answers them all."
    )


BLOCKS: dict[str, Callable[[Json], str]] = {
    block.__name__.replace("_", "-"): block
    for block in (
        overload,
        overload_all,
        burst,
        large_objects,
        scale,
        policies,
        injectors,
        catalog,
        mutator,
        hop,
        break_even,
        memory,
    )
}


def _wrapping(times: Json, route: str) -> Sequence[str]:
    return _gain(times[route], times[f"{route}, wrapped"])


def _gain(direct: float, wrapped: float) -> Sequence[str]:
    return duration(direct), duration(wrapped), ratio(direct / wrapped)


def _pod(name: str) -> str:
    return f"Pod, {size(len(corpus_review(name)))} review"


def _catalog() -> str:
    return f"Custom resource, {size(len(corpus_review(_CATALOG)))} review"
