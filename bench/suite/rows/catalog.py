"""A labelling webhook that is not shown a large status: its round trip, and the whole write."""

import time
from functools import partial

from harness import peers
from harness.objects import apply_to_catalog, create_catalog
from harness.proxy import hidden_share

from ..rig import Rig, expect_no_fallback
from ..routes import INSTANT, Routes, case, labels
from ..section import Case, Section, duration, ratio

RULES = ("default rules", "status hidden")


def measure(rig: Rig) -> Section:
    catalogs, routes = rig.cluster.custom_resource("Catalog"), Routes(rig, "catalogs", "UPDATE")
    routes.direct(INSTANT, peers.start_sink, "/label")
    webhook, review = routes.direct("direct", peers.start_controller_runtime, "/label"), rig.file("catalog-apply-700k")
    proxies = [
        routes.wrapped(RULES[0], webhook, "/label"),
        routes.wrapped(RULES[1], webhook, "/label", "--managed-fields=drop", "--drop=status"),
    ]

    # Before the writes, whose garbage keeps the server busy for a while.
    races = [rig.race(f"{webhook}/label", f"{proxy.address}/label", review, 3) for proxy in proxies]
    paths = {
        name: create_catalog(rig.cluster.api, catalogs, labels(name)["route"], labels(name)) for name in routes.names
    }

    def write(route: str) -> float:
        return routes.timed(route, partial(apply_to_catalog, rig.cluster.api, paths[route], str(time.monotonic_ns())))[
            0
        ]

    times = routes.medians(write, 0, rounds=8)
    for proxy in proxies:
        expect_no_fallback(proxy)

    section = Section()
    hides = section.at_least(99, "`--drop status` hides {}% of `catalog-apply-700k` from a labelling webhook", _percent)
    faster = section.at_least(30, "With it the round trip is {} times faster than direct")
    near = section.at_most(1.1, "With it the whole write takes at most {} times an instant labeller's")
    gains = section.at_least(1, "Under the default rules the catalog's whole write is faster wrapped")
    hidden = [100 * hidden_share(proxy) for proxy in proxies]
    default, dropped = races
    section.table(
        ["Round trip", "Bytes hidden", "Direct", "Wrapped", "Faster", "By round"],
        [
            [rules, share, duration(race.first.p50), duration(race.second.p50), gain, race.spread]
            for rules, race, share, gain in (
                (RULES[0], default, _percent(hidden[0]), ratio(default.speedup)),
                (
                    RULES[1],
                    dropped,
                    hides.judge(hidden[1]),
                    faster.judge(dropped.speedup, Case(RULES[1], dropped.again)),
                ),
            )
        ],
    )
    rows = {
        name: [name, duration(each), ratio(times["direct"] / each), ratio(each / times[INSTANT])]
        for name, each in times.items()
    }
    rows[RULES[0]][2] = gains.judge(times["direct"] / times[RULES[0]], case("the catalog", write, RULES[0]))
    rows[RULES[1]][3] = near.judge(times[RULES[1]] / times[INSTANT], case("the catalog", write, RULES[1]))
    section.table(["Whole write", "Median", "Faster than direct", "÷ instant"], list(rows.values()))
    trips = {rules: [race.first.p50, race.second.p50] for rules, race in zip(RULES, races, strict=True)}
    section.figures = {"writes": times, "round trips": trips}
    return section


def _percent(value: float) -> str:
    return f"{value:.2f}%"
