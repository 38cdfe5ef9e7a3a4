"""Whole writes through a real kube-apiserver, by several routes that take turns."""

import json
import random
import re
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from harness.api import Api, Reply
from harness.cluster import Service
from harness.objects import PODS
from harness.peers import LABEL
from harness.process import Address
from harness.proxy import Proxy
from harness.tools import Json

from .rig import Rig
from .section import Case

NO_WEBHOOK = "no webhook"
INSTANT = "instant webhook"

# Makes one write by the route of that name, and returns the seconds it took.
Write = Callable[[str], float]

_WARM_UP_SHARE = 0.15
_PROFILE_SECONDS = 3


class Routes:
    """Webhooks on one resource. A label on the object picks one of them, or none."""

    def __init__(self, rig: Rig, resource: str, operation: str, validating: bool = False) -> None:
        self._rig, self._resource, self._operation, self._validating = rig, resource, operation, validating
        self.names = [NO_WEBHOOK]

    def direct(self, name: str, start: Callable[[Path, Address], AbstractContextManager[object]], path: str) -> Address:
        """Starts a peer behind a Service of its own."""
        service = self._rig.cluster.service()
        self._rig.run(start(self._rig.certs, service.address))
        self._add(name, service, path)
        return service.address

    def wrapped(self, name: str, upstream: Address, path: str, *flags: object) -> Proxy:
        service = self._rig.cluster.service()
        proxy = self._rig.wrap(upstream, *flags, listen=service.address)
        self._add(name, service, path)
        return proxy

    def medians(self, write: Write, seconds: float, rounds: int = 12, without: Sequence[str] = ()) -> dict[str, float]:
        """Each route writes once a round, for at least `rounds` rounds and `seconds` in all."""
        times: dict[str, list[float]] = {name: [] for name in self.names if name not in without}
        order = random.Random(1)
        deadline = time.monotonic() + self._rig.seconds(seconds)
        while len(times[NO_WEBHOOK]) < (2 if self._rig.brief else rounds) or time.monotonic() < deadline:
            # Shuffled, or one route would always pay for the garbage that another leaves.
            for name in order.sample(list(times), len(times)):
                times[name].append(write(name))
        warm_up = max(1, int(len(times[NO_WEBHOOK]) * _WARM_UP_SHARE))
        return {name: statistics.median(samples[warm_up:]) for name, samples in times.items()}

    def timed(self, route: str, write: Callable[[], Reply]) -> tuple[float, Json]:
        """The time that a write took, and the object that it stored. A mutator must have labelled it."""
        start = time.perf_counter()
        reply = write()
        seconds = time.perf_counter() - start
        stored = reply.expect_ok().json
        mutated = stored["metadata"]["labels"].get(LABEL) == "true"
        if mutated != (route != NO_WEBHOOK and not self._validating):
            raise RuntimeError(f"a write on the route '{route}' was {'' if mutated else 'not '}mutated")
        return seconds, stored

    def create_pod(self, api: Api, pod: Json, route: str) -> float:
        """Stores a pod, and deletes it again off the clock."""
        body = json.dumps(routed(pod, route)).encode()
        seconds, stored = self.timed(route, partial(api.request, "POST", PODS, body))
        self._rig.cluster.api.delete(f"{PODS}/{stored['metadata']['name']}")
        return seconds

    def _add(self, name: str, service: Service, path: str) -> None:
        match = [self._resource], [self._operation], self._validating
        self._rig.run(self._rig.cluster.webhook(service, path, *match, objectSelector={"matchLabels": labels(name)}))
        self.names.append(name)


def labels(route: str) -> dict[str, str]:
    return {"route": re.sub(r"\W+", "-", route.lower())}


def routed(pod: Json, route: str) -> Json:
    return pod | {"metadata": pod["metadata"] | {"labels": pod["metadata"]["labels"] | labels(route)}}


def case(description: str, write: Write, route: str) -> Case:
    def again() -> None:
        deadline = time.monotonic() + _PROFILE_SECONDS
        while time.monotonic() < deadline:
            write(route)

    return Case(f"{description}, {route}", again)
