"""Whole writes before two real policy engines: pod by pod, and in a burst whose answers are reused."""

from functools import partial

from harness import peers
from harness.api import Api
from harness.burst import replica
from harness.objects import PODS, corpus_object, forbidden_pods
from harness.proxy import Proxy

from .. import plots
from ..rig import Rig, expect_no_fallback
from ..routes import INSTANT, NO_WEBHOOK, Routes, case, routed
from ..section import Section, duration, percent, ratio

ENGINES = ("OPA", "Pepr")
OWNERS = "--managed-fields=owners"
REUSE = "--reuse=10s"


def measure(rig: Rig) -> Section:
    routes, proxies = _engines(rig, {"no flag": [], "wrapped": [OWNERS]})
    section, rows = Section(), []
    for name in rig.pick(["pod-create", "pod-create-200k"]):
        times = routes.medians(partial(routes.create_pod, rig.cluster.api, corpus_object(name)), 9)
        section.figures[name] = times
        for engine in ENGINES:
            direct, wrapped = times[engine], times[f"{engine}, wrapped"]
            cells = map(duration, (times[NO_WEBHOOK], times[INSTANT], direct, times[f"{engine}, no flag"], wrapped))
            rows.append([engine, f"`{name}`", *cells, ratio(direct / wrapped)])
    for proxy in proxies.values():
        expect_no_fallback(proxy)
    header = [
        "Engine",
        "Write",
        "No webhook",
        "Instant webhook",
        "Direct",
        "No flag",
        f"`{OWNERS}`",
        "Faster with that",
    ]
    section.table(header, rows, text_columns=2)
    return section


def burst(rig: Rig) -> Section:
    routes, proxies = _engines(rig, {"wrapped": [OWNERS], "reused": [OWNERS, REUSE]})
    write = partial(routes.create_pod, rig.cluster.as_controller("replicaset-controller"), replica())
    for engine in ENGINES:
        # Reuse has to be earned, and a brief run is over before that.
        for _ in range(5):
            write(f"{engine}, reused")
    times = routes.medians(write, 15)

    section, rows, groups = Section(figures=times), [], {}
    target = section.at_most(1.15, "With reuse, a whole write in a burst takes at most {} times an instant webhook's")
    for engine in ENGINES:
        route = f"{engine}, reused"
        direct, wrapped, reused = times[engine], times[f"{engine}, wrapped"], times[route]
        hits = proxies[route].metric("hooktrim_reuse_total", result="hit")
        if not hits:
            raise RuntimeError(f"no answer of {engine} was reused")
        rows.append(
            [
                engine,
                *map(duration, (times[NO_WEBHOOK], times[INSTANT], direct, wrapped, reused)),
                percent(100 * hits / proxies[route].metric("hooktrim_reuse_total")),
                target.judge(reused / times[INSTANT], case("a burst", write, route)),
            ]
        )
        groups[engine] = {"direct": direct, "wrapped": wrapped, INSTANT: times[INSTANT], "with --reuse": reused}
    for proxy in proxies.values():
        expect_no_fallback(proxy)
    section.plot("burst", "Whole writes in a burst", plots.bars("A whole write of a pod in a burst, median", groups))
    header = ["No webhook", "Instant webhook", "Direct", f"`{OWNERS}`", f"And `{REUSE}`", "Reused", "÷ instant"]
    section.table(["Engine", *header], rows)
    return section


def _engines(rig: Rig, variants: dict[str, list[str]]) -> tuple[Routes, dict[str, Proxy]]:
    """Routes to an instant webhook and to each engine: direct, and behind a proxy for each set of flags."""
    routes, proxies = Routes(rig, "pods", "CREATE", validating=True), {}
    routes.direct(INSTANT, peers.start_sink, "/")
    starts = peers.start_opa, lambda _, address: peers.start_pepr(rig.cluster, address)
    for engine, start, path in zip(ENGINES, starts, (peers.OPA_PATH, peers.PEPR_PATH), strict=True):
        webhook = routes.direct(engine, start, path)
        for variant, flags in variants.items():
            proxies[f"{engine}, {variant}"] = routes.wrapped(f"{engine}, {variant}", webhook, path, *flags)
    for route in (*ENGINES, *proxies):
        _expect_denial(rig.cluster.api, route)
    return routes, proxies


def _expect_denial(api: Api, route: str) -> None:
    """An allowed pod does not show that the route reaches its engine."""
    reply = api.request("POST", f"{PODS}?dryRun=All", routed(forbidden_pods()["privileged"], route))
    if b"privileged: container" not in reply.body:
        raise RuntimeError(f"on the route '{route}', a privileged pod got status {reply.status} and no denial")
