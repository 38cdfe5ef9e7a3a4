"""Whole writes through a sidecar injector: on each framework, wrapped, and written on hooktrim."""

from functools import partial

from harness import peers
from harness.objects import corpus_object

from ..inputs import PODS
from ..rig import Rig, expect_no_fallback
from ..routes import Routes, case
from ..section import Section, duration, ratio

FRAMEWORKS = ("controller-runtime", "kopf", "kube-rs")
MUTATOR = "hooktrim Mutator"


def measure(rig: Rig) -> Section:
    routes, proxies = Routes(rig, "pods", "CREATE"), []
    starts = (
        peers.start_controller_runtime,
        lambda _, address: peers.start_kopf(rig.cluster, address),
        peers.start_kube_rs,
    )
    for framework, start in zip(FRAMEWORKS, starts, strict=True):
        webhook = routes.direct(framework, start, "/sidecar")
        proxies.append(routes.wrapped(f"{framework}, wrapped", webhook, "/sidecar"))
    routes.direct(MUTATOR, peers.start_mutator, "/sidecar")

    section = Section()
    target = section.at_least(1, "Through controller-runtime, a whole write of a large pod is faster wrapped")
    for name in rig.pick(PODS):
        write = partial(routes.create_pod, rig.cluster.api, corpus_object(name))
        # kopf refuses a review over 1 MiB.
        without = ("kopf", "kopf, wrapped") if name == "pod-create-1m" else ()
        times = section.figures[name] = routes.medians(write, 8, rounds=10, without=without)
        rows = []
        for route in (route for route in times if not route.endswith("wrapped")):
            cells = ["", ""]
            if wrapped := times.get(f"{route}, wrapped"):
                gain, again = times[route] / wrapped, case(f"`{name}`", write, f"{route}, wrapped")
                judged = route == "controller-runtime" and name != "pod-create"
                cells = [duration(wrapped), target.judge(gain, again) if judged else ratio(gain)]
            rows.append([route, duration(times[route]), *cells])
        section.table([f"Write of `{name}`", "Direct", "Wrapped", "Faster"], rows)
    for proxy in proxies:
        expect_no_fallback(proxy)
    return section
