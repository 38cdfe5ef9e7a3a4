"""Sidecar injectors on real frameworks, behind hooktrim against alone."""

from harness import peers
from harness.process import free_address

from .. import plots
from ..inputs import PODS, pod_with_env_vars
from ..rig import Race, Rig, expect_no_fallback
from ..section import Case, Section, Target, duration, ratio, size


def measure(rig: Rig) -> Section:
    section = Section()
    current = {
        name: section.at_least(bound, f"controller-runtime answers `{name}` {{}} times faster wrapped")
        for name, bound in zip(PODS[1:], (1.7, 1.8), strict=True)
    }
    old = section.at_least(10, "The same on gomodules/jsonpatch v3.0.1, with 1,500 env vars: {} times faster")
    python = section.at_least(2.5, "kopf answers `pod-create-200k` {} times faster wrapped")
    results: list[tuple[str, str, Race, Target | None]] = []

    webhook = rig.peer(peers.start_controller_runtime)
    proxy = rig.wrap(webhook)
    many_vars = rig.file("env-vars", pod_with_env_vars(40 if rig.brief else 1500))
    for name in rig.pick(PODS):
        race = rig.race(f"{webhook}/sidecar", f"{proxy.address}/sidecar", rig.file(name), 5)
        results.append(("controller-runtime", f"`{name}`", race, current.get(name)))
    race = rig.race(f"{webhook}/sidecar", f"{proxy.address}/sidecar", many_vars, 2)
    results.append(("controller-runtime", "1,500 env vars", race, None))
    rig.start_trimming(webhook, proxy, "/sidecar-old-diff")
    # One call can take a minute.
    race = rig.race(f"{webhook}/sidecar-old-diff", f"{proxy.address}/sidecar-old-diff", many_vars, seconds=0)
    results.append(("controller-runtime on the old jsonpatch v3.0.1", "1,500 env vars", race, old))
    expect_no_fallback(proxy)

    kopf = free_address()
    rig.run(peers.start_kopf(rig.cluster, kopf))
    proxy = rig.wrap(kopf)
    for name in rig.pick(PODS[:2]):
        race = rig.race(f"{kopf}/sidecar", f"{proxy.address}/sidecar", rig.file(name), 4)
        results.append(("kopf", f"`{name}`", race, None if name == "pod-create" else python))
    expect_no_fallback(proxy)

    groups = {
        f"{framework}, a pod's review of {size(race.request_bytes)}": {
            "direct": race.first.p50,
            "through hooktrim": race.second.p50,
        }
        for framework, review, race, target in results
        if target or review == "`pod-create`"
    }
    section.plot(
        "wrapped", "Injection latency, direct and wrapped", plots.bars("Sidecar injection, median latency", groups)
    )
    section.table(
        ["Webhook", "Review", "Direct", "Wrapped", "Faster", "By round", "p99 direct / wrapped", "Patch ops"],
        [
            [
                framework,
                review,
                duration(race.first.p50),
                duration(race.second.p50),
                target.judge(race.speedup, Case(f"{framework}, {review}", race.again))
                if target
                else ratio(race.speedup),
                race.spread,
                f"{duration(race.first.p99)} / {duration(race.second.p99)}",
                f"{race.first.patch_ops:,.0f} → {race.second.patch_ops:,.0f}",
            ]
            for framework, review, race, target in results
        ],
        text_columns=2,
    )
    return section
