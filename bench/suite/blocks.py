"""The figures that the README and the docs quote, drawn from several rows of bench/results.json.

Each function takes every row's `figures` by the row's name, and raises KeyError if one that it needs is missing.
"""

from collections.abc import Callable, Sequence

from harness.tools import Json, corpus_review

from .routes import INSTANT, NO_WEBHOOK
from .rows.catalog import RULES
from .rows.policies import ENGINES
from .rows.writes import FRAMEWORKS, MUTATOR
from .section import duration, ratio, size, table

_LARGE_POD, _CATALOG = "pod-create-200k", "catalog-apply-700k"


def burst(figures: Json) -> str:
    times = figures["burst"]
    rows = [
        [engine, *(duration(times[route]) for route in (engine, f"{engine}, wrapped", f"{engine}, reused", INSTANT))]
        for engine in ENGINES
    ]
    header = ["Direct", "Wrapped", "Wrapped, with `--reuse`", "A webhook that answers at once"]
    return table(["Whole write of an ordinary pod, in a burst", *header], rows, text_columns=1)


def large_objects(figures: Json) -> str:
    policy, injector, catalog = figures["policies"][_LARGE_POD], figures["writes"], figures["catalog"]["writes"]
    rows = [[_pod(_LARGE_POD), engine, *_wrapping(policy, engine)] for engine in ENGINES]
    rows += [
        [_pod(name), "A controller-runtime injector", *_wrapping(times, "controller-runtime")]
        for name, times in injector.items()
        if name != "pod-create"
    ]
    rows.append([_catalog(), "A labeller, with the status hidden", *_gain(catalog["direct"], catalog[RULES[1]])])
    return table(["Whole write of a large object", "Webhook", "Direct", "Wrapped", "Faster"], rows, text_columns=2)


def gains(figures: Json) -> str:
    """What the rules buy in a whole write: for a policy, and for a mutator."""
    rows = [
        [f"Policy: {engine}", "`managedFields: owners`", _pod(name), *_wrapping(times, engine)]
        for engine in ENGINES
        for name, times in figures["policies"].items()
    ]
    rows += [
        ["Mutator: an injector", "Default", _pod(name), *_wrapping(figures["writes"][name], "controller-runtime")]
        for name in ("pod-create", _LARGE_POD)
    ]
    catalog = figures["catalog"]["writes"]
    rows += [
        ["Mutator: a labeller", title, _catalog(), *_gain(catalog["direct"], catalog[rules])]
        for title, rules in zip(("Default", "`drop: [status]`"), RULES, strict=True)
    ]
    return table(["Webhook", "Rules", "Whole write of", "Direct", "Wrapped", "Faster"], rows, text_columns=3)


def scale(figures: Json) -> str:
    rows = [
        [limit, f"{max(run['calls'])} of {run['pods']}", duration(run["direct"]), duration(run["reused"])]
        for limit, run in figures["scale"].items()
    ]
    header = ["Controller's limit on requests", "Reviews that reach a webhook", "All pods exist, direct", "With reuse"]
    return table(header, rows, text_columns=1)


def policies(figures: Json) -> str:
    rows = [
        [engine, _pod(name), duration(times[NO_WEBHOOK]), *_wrapping(times, engine)]
        for engine in ENGINES
        for name, times in figures["policies"].items()
    ]
    return table(["Engine", "Whole write of", "No webhook", "Direct", "Wrapped", "Faster"], rows, text_columns=2)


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
        [_pod(name), *(f"{duration(trips[each])} / {duration(figures['writes'][name][each])}" for each in libraries)]
        for name, trips in figures["mutator"].items()
    ]
    return table(["Round trip / whole write", *libraries], rows, text_columns=1)


def hop(figures: Json) -> str:
    rows = [[size(len(corpus_review(name))), *map(duration, times.values())] for name, times in figures["hop"].items()]
    return table(["Review", "No proxy", "Through nginx", "Through hooktrim"], rows, text_columns=1)


def break_even(figures: Json) -> str:
    return "\n".join(f"- Before {framework}, {crossing}." for framework, crossing in figures["break-even"].items())


def memory(figures: Json) -> str:
    mib = figures["memory"]
    return (
        f"An idle proxy holds {mib['idle_mib']:.0f} MiB. With {mib['reviews']} reviews of 2.6 MB in it at once, and a"
        f" budget of {mib['budget_mib']} MiB, it peaks at {mib['peak_mib']:.0f} MiB and answers them all."
    )


BLOCKS: dict[str, Callable[[Json], str]] = {
    block.__name__.replace("_", "-"): block
    for block in (burst, large_objects, gains, scale, policies, injectors, catalog, mutator, hop, break_even, memory)
}


def _wrapping(times: Json, route: str) -> Sequence[str]:
    return _gain(times[route], times[f"{route}, wrapped"])


def _gain(direct: float, wrapped: float) -> Sequence[str]:
    return duration(direct), duration(wrapped), ratio(direct / wrapped)


def _pod(name: str) -> str:
    return f"Pod, {size(len(corpus_review(name)))} review"


def _catalog() -> str:
    return f"Custom resource, {size(len(corpus_review(_CATALOG)))} review"
