"""A Deployment that kube-controller-manager scales up through a mutator and a policy, with and without reuse."""

from harness import peers
from harness.burst import UNTHROTTLED, Burst, scale_up, shapes
from harness.cluster import Service
from harness.proxy import start_hooktrim, upstream_flags

from ..rig import Rig, expect_no_fallback
from ..section import Section, duration, percent
from .policies import OWNERS, REUSE

LIMITS = {"20 a second, the default": (), "1,000 a second": UNTHROTTLED}


def measure(rig: Rig) -> Section:
    replicas = 20 if rig.brief else 500
    webhooks = rig.cluster.service(), rig.cluster.service()
    rig.run(peers.start_controller_runtime(rig.certs, webhooks[0].address))
    rig.run(peers.start_opa(rig.certs, webhooks[1].address))

    section, rows = Section(), []
    target = section.at_most(5, "Of 500 pods of a Deployment, at most {}% reach the mutator or the policy", percent)
    for limit, flags in LIMITS.items():
        direct = _through(rig, *webhooks, replicas, flags)
        before = [peers.calls(rig.authority, webhook.address) for webhook in webhooks]
        reused = _wrapped(rig, *webhooks, replicas, flags)
        calls = [peers.calls(rig.authority, each.address) - start for each, start in zip(webhooks, before, strict=True)]
        if len(shapes(direct.pods)) != 1 or shapes(reused.pods) != shapes(direct.pods):
            raise RuntimeError("the stored pods differ in more than their made-up values")
        section.figures[limit] = {"pods": replicas, "calls": calls, "direct": direct.seconds, "reused": reused.seconds}
        verdict = target.judge(100 * max(calls) / replicas)
        rows.append([limit, *map(str, calls), verdict, duration(direct.seconds), duration(reused.seconds)])
    header = ["Calls to the mutator", "To the policy", "The larger share", "All pods exist, direct", "With reuse"]
    section.table(["Controller's limit", *header], rows)
    return section


def _through(rig: Rig, mutator: Service, policy: Service, replicas: int, flags: tuple[str, ...]) -> Burst:
    with (
        rig.cluster.webhook(mutator, "/sidecar", ["pods"], ["CREATE"]),
        rig.cluster.webhook(policy, peers.OPA_PATH, ["pods"], ["CREATE"], validating=True),
    ):
        return scale_up(rig.cluster, "Deployment", replicas, *flags)


def _wrapped(rig: Rig, mutator: Service, policy: Service, replicas: int, flags: tuple[str, ...]) -> Burst:
    """Through new proxies, which have yet to earn reuse."""
    services, certs = (rig.cluster.service(), rig.cluster.service()), rig.certs
    with (
        start_hooktrim(certs, *upstream_flags(certs, mutator.address), REUSE, listen=services[0].address) as proxy,
        start_hooktrim(certs, *upstream_flags(certs, policy.address), REUSE, OWNERS, listen=services[1].address),
    ):
        burst = _through(rig, *services, replicas, flags)
        expect_no_fallback(proxy)
        return burst
