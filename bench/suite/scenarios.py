"""The webhooks and the loads of the overload rows. All times are in seconds from the start of a run."""

import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from harness import peers
from harness.cluster import Cluster
from harness.objects import corpus_object
from harness.process import Address, Process
from harness.tools import Json

BUSY, OTHER = "default", "other"

# A flood begins after a quiet spell. Verdicts are counted from one timeout later, since until then a webhook that
# will never catch up is still answering the first calls.
TIMEOUT, FLOOD_START, FLOOD_END = 2, 2.0, 16.0
SPIKE_AT = 3.0

_SMALL_POD = {"metadata": {}, "spec": {"containers": [{"name": "app", "image": "registry.example.com/app:1"}]}}


@dataclass(frozen=True)
class Webhook:
    name: str
    start: Callable[[Cluster, Address], AbstractContextManager[Process]]
    # Its CPU limit, if it has one.
    cores: float | None
    pod: Json
    # What `go/costly` is to do for each pod.
    annotations: Mapping[str, str] = field(default_factory=dict)
    validating_path: str = "/validate"
    mutating_path: str = "/mutate"
    mutates: bool = False
    warm_up_calls: int = 100
    # The length of the run that finds its capacity, to set a load by.
    capacity_seconds: float = 4


@dataclass(frozen=True)
class Writer:
    """Creates pods in a namespace: at `times`, or from `callers` in a closed loop."""

    namespace: str
    times: Sequence[float] = ()
    callers: int = 0
    annotations: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Scenario:
    webhook: Webhook
    writers: Sequence[Writer]
    seconds: float
    timeout: int = 3
    # From when and until when the webhook's process is stopped.
    frozen: tuple[float, float] | None = None
    # Neither the webhook nor its proxy has had a call before the run.
    cold: bool = False


def _start_opa(cluster: Cluster, address: Address) -> AbstractContextManager[Process]:
    return peers.start_opa(cluster.authority.pair, address)


# Each limit gives 15 to 20 verdicts a second. That leaves two cores room for the API server under the heaviest load.
OPA = Webhook("OPA", _start_opa, 0.04, corpus_object("pod-create"))
PEPR = Webhook(
    "Pepr",
    peers.start_pepr,
    0.075,
    corpus_object("pod-create"),
    validating_path=peers.PEPR_PATH,
    mutating_path=peers.PEPR_MUTATING_PATH,
    # Until then Node's compiler takes a large and changing part of the CPU limit.
    warm_up_calls=1000,
    # It still gets faster for a while, so a short run would set too light a load.
    capacity_seconds=FLOOD_END,
)
GO = Webhook("Go", peers.start_costly, 0.08, _SMALL_POD, {"cpu": "4ms"})
WEBHOOKS = (OPA, PEPR, GO)

SELF_WRITING = replace(GO, cores=0.15, annotations={"cpu": "4ms", "write": f"/api/v1/namespaces/{BUSY}/configmaps"})
TEN_A_SECOND = replace(GO, cores=0.11, annotations={"cpu": "10ms"})
_WAITING = replace(GO, cores=None, annotations={})


def on_two_paths(webhook: Webhook) -> Webhook:
    return replace(webhook, mutates=True)


def at_random(rate: float, start: float, end: float) -> list[float]:
    """Arrivals that are independent of each other, `rate` a second in all, and the same in every run."""
    chance = random.Random(f"{start} to {end}")
    return sorted(chance.uniform(start, end) for _ in range(round(rate * (end - start))))


def closed_loop(webhook: Webhook, seconds: float) -> Scenario:
    return Scenario(webhook, [Writer(BUSY, callers=4)], seconds, timeout=30)


def flood(webhook: Webhook, capacity: float, load: float, end: float = FLOOD_END) -> Scenario:
    """`load` times the capacity in one namespace, and a tenth of the capacity in another."""
    # The other namespace stops early, so that each of its writes has its full time before the run ends.
    last = end - TIMEOUT * (2 if webhook.mutates else 1)
    other = at_random(0.3 * capacity, 0, FLOOD_START - 0.2) + at_random(0.1 * capacity, FLOOD_START, last)
    writers = [Writer(BUSY, at_random(load * capacity, FLOOD_START, end)), Writer(OTHER, other)]
    return Scenario(webhook, writers, end, TIMEOUT)


def _waiting(wait: str, times: Sequence[float], namespace: str = BUSY) -> Writer:
    return Writer(namespace, times, annotations={"wait": wait})


def _varied(times: Sequence[float]) -> list[Writer]:
    """Each call waits for one of nine times, from 0.3 to 2.7 s."""
    shuffled = random.Random("varied").sample(times, len(times))
    return [_waiting(f"{300 * (step + 1)}ms", sorted(shuffled[step::9])) for step in range(9)]


SPIKE = Scenario(TEN_A_SECOND, [Writer(BUSY, at_random(5.5, 0, 15)), Writer(BUSY, [SPIKE_AT] * 60)], seconds=18)

# Webhooks that look slow and are not overloaded, each with a name for `--trace` and a description.
HARMLESS = {
    "jump": (
        "Waits 500 ms; the load jumps from 4 to 60 a second",
        Scenario(_WAITING, [_waiting("500ms", at_random(4, 0, 4) + at_random(60, 4, 10))], seconds=13),
    ),
    "mixed": (
        "Calls of 1 ms at 20 a second, joined by calls of 2 s at 10",
        Scenario(_WAITING, [_waiting("1ms", at_random(20, 0, 10)), _waiting("2s", at_random(10, 3, 10))], seconds=13),
    ),
    "dear": (
        "Calls of 5 ms give way to calls of 2 s, at 30 a second",
        Scenario(_WAITING, [_waiting("5ms", at_random(2, 0, 3)), _waiting("2s", at_random(30, 3, 10))], seconds=13),
    ),
    "varied": (
        "Calls of 5 ms give way to calls of 0.3 to 2.7 s, at 30 a second",
        Scenario(_WAITING, [_waiting("5ms", at_random(2, 0, 3)), *_varied(at_random(30, 3, 10))], seconds=13),
    ),
    "freeze": (
        "Waits 50 ms, at 30 a second, and freezes for 5 s",
        Scenario(_WAITING, [_waiting("50ms", at_random(30, 0, 12))], seconds=15, frozen=(3, 8)),
    ),
    "hang": (
        "Waits 50 ms, at 30 a second, but hangs for another namespace's 5",
        Scenario(
            _WAITING, [_waiting("50ms", at_random(30, 0, 10)), _waiting("1h", at_random(5, 2, 10), OTHER)], seconds=13
        ),
    ),
    "cold": (
        "Needs 1 s to start and then 200 ms a call; gets 60 at once, then 30 a second",
        Scenario(_WAITING, [_waiting("200ms", [0.0] * 60 + at_random(30, 0, 6))], seconds=9, frozen=(0, 1), cold=True),
    ),
}
