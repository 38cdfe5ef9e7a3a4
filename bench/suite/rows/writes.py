"""Whole writes through a real kube-apiserver: with no webhook, with the webhook alone, and with it wrapped."""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial

from harness import peers
from harness.api import Api, Reply
from harness.objects import PODS, apply_to_catalog, corpus_object, create_catalog

from .. import inputs, plots
from ..rig import Rig, expect_no_fallback
from ..section import Case, Section, duration, ratio

ROUTES = ("no webhook", "direct", "wrapped")


def measure(rig: Rig) -> Section:
    cluster, api = rig.cluster, rig.cluster.api
    direct, wrapped = cluster.service(), cluster.service()
    rig.run(peers.start_controller_runtime(rig.certs, direct.address))
    proxy = rig.wrap(direct.address, listen=wrapped.address)

    catalogs = cluster.custom_resource("Catalog")
    paths = {route: create_catalog(api, catalogs, _slug(route), _labels(route)) for route in ROUTES}
    # A label picks the route, so that the routes can take turns write by write.
    for route, service in (("direct", direct), ("wrapped", wrapped)):
        selector = {"matchLabels": _labels(route)}
        rig.run(cluster.webhook(service, "/sidecar", ["pods"], ["CREATE"], objectSelector=selector))
        rig.run(cluster.webhook(service, "/label", ["catalogs"], ["UPDATE"], objectSelector=selector))

    def apply(route: str) -> float:
        return _timed(route, partial(apply_to_catalog, api, paths[route], str(time.monotonic_ns())))

    writes: dict[str, Callable[[str], float]] = {
        name: partial(_create_pod, api, name) for name in rig.pick(inputs.PODS)
    }
    writes["catalog-apply-700k"] = apply
    times = {name: _medians(rig, write) for name, write in writes.items()}
    expect_no_fallback(proxy)

    section = Section()
    target = section.at_least(1, "A whole write is faster wrapped than direct, from 200 kB up")
    rows = []
    for name, medians in times.items():
        speedup = medians["direct"] / medians["wrapped"]
        case = Case(f"`{name}`, wrapped", partial(writes[name], "wrapped"))
        verdict = ratio(speedup) if name == "pod-create" else target.judge(speedup, case)
        rows.append([f"`{name}`", *map(duration, medians.values()), verdict])
    section.plot("writes", "Latency of whole writes", plots.bars("A whole write through kube-apiserver, median", times))
    section.table(["Write", "No webhook", "Direct", "Wrapped", "Wrapped is faster by"], rows)
    return section


def _medians(rig: Rig, write: Callable[[str], float]) -> dict[str, float]:
    times: dict[str, list[float]] = {route: [] for route in ROUTES}
    rounds, fewest = 0, 2 if rig.brief else 10
    deadline = time.monotonic() + rig.seconds(6)
    while rounds < fewest or time.monotonic() < deadline:
        for turn in range(len(ROUTES)):
            route = ROUTES[(rounds + turn) % len(ROUTES)]
            times[route].append(write(route))
        rounds += 1
    # The first round opens the connections.
    return {route: statistics.median(samples[1:]) for route, samples in times.items()}


def _create_pod(api: Api, name: str, route: str) -> float:
    pod = corpus_object(name)
    pod["metadata"]["labels"] |= _labels(route)
    seconds = _timed(route, partial(api.request, "POST", PODS, json.dumps(pod).encode()))
    api.delete(f"{PODS}/{pod['metadata']['name']}")
    return seconds


def _timed(route: str, write: Callable[[], Reply]) -> float:
    start = time.perf_counter()
    reply = write()
    seconds = time.perf_counter() - start
    mutated = reply.expect_ok().json["metadata"]["labels"].get(peers.LABEL) == "true"
    if mutated != (route != "no webhook"):
        raise RuntimeError(f"a write on the route '{route}' was {'' if mutated else 'not '}mutated")
    return seconds


def _slug(route: str) -> str:
    return route.replace(" ", "-")


def _labels(route: str) -> dict[str, str]:
    return {"route": _slug(route)}
