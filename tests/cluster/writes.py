"""Steady writes through webhooks, counted by the step of a test in which they end."""

import json
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from cluster import Cluster
from harness.peers import LABEL
from harness.process import wait_until

# The label by which a webhook configuration selects its own writes.
SELECTOR = "hooktrim.test/webhook"
_PAUSE = 0.1


@dataclass
class Write:
    ended: float
    error: str | None
    mutated: bool
    # For each webhook that was called, whether managedFields were hidden from it.
    hidden: set[bool]


@dataclass
class Step:
    name: str
    started: float
    writes: dict[str, list[Write]] = field(default_factory=dict)

    def failed(self, webhook: str) -> list[Write]:
        return [write for write in self.writes[webhook] if write.error]

    def unmutated(self, webhook: str) -> list[Write]:
        return [write for write in self.writes[webhook] if not write.error and not write.mutated]

    def last_failure(self, webhook: str) -> float:
        """In seconds from the step's start."""
        return max((write.ended - self.started for write in self.failed(webhook)), default=0)


class Writers:
    """One thread for each webhook, which updates a ConfigMap over and over and never retries."""

    def __init__(self, cluster: Cluster, webhooks: Sequence[str]) -> None:
        self.steps: list[Step] = []
        self._cluster, self._stop = cluster, threading.Event()
        self._writes: dict[str, list[Write]] = {name: [] for name in webhooks}
        self._threads = [threading.Thread(target=self._run, args=[name]) for name in webhooks]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    @contextmanager
    def step(self, name: str) -> Iterator[Step]:
        """Counts all writes from the end of the last step, so that none falls between two."""
        step = Step(name, time.monotonic())
        self.steps.append(step)
        try:
            yield step
        finally:
            for webhook, writes in self._writes.items():
                step.writes[webhook] = [writes.pop(0) for _ in range(len(writes))]

    def settle(self, webhook: str, hidden: set[bool] | None = None) -> None:
        """Waits for ten more writes in a row that are stored, and seen by webhooks as `hidden` says."""
        writes = self._writes[webhook]
        start = len(writes)

        def settled() -> bool:
            last = writes[start:][-10:]
            return len(last) == 10 and all(not each.error and hidden in (None, each.hidden) for each in last)

        try:
            wait_until(settled, f"writes through {webhook} to settle", timeout=60)
        except TimeoutError as error:
            error.add_note(f"wanted hidden={hidden}, and the last was {writes[-1:]}")
            raise

    def assert_none_went_wrong(self) -> None:
        for step in self.steps:
            for webhook in step.writes:
                assert step.writes[webhook], (step.name, webhook)
                wrong = step.failed(webhook) + step.unmutated(webhook)
                assert not wrong, (step.name, webhook, wrong)

    def _run(self, webhook: str) -> None:
        while not self._stop.wait(_PAUSE):
            self._writes[webhook].append(write(self._cluster, webhook))


def write(cluster: Cluster, name: str) -> Write:
    """Replaces the ConfigMap `name` with one that lacks the webhook's label."""
    body = config_map(cluster, name) | {"data": {"time": str(time.time())}}
    path = f"/api/v1/namespaces/{cluster.writes_namespace}/configmaps/{name}"
    try:
        with closing(cluster.connect()) as connection:
            connection.request("PUT", path, json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            text = response.read().decode()
    except OSError as error:
        return Write(time.monotonic(), repr(error), False, set())
    if response.status != 200:
        return Write(time.monotonic(), text.partition('"message":')[2] or f"{response.status} {text}", False, set())
    hidden = {"saw managedFields: false" in warning for warning in response.msg.get_all("Warning", [])}
    return Write(time.monotonic(), None, LABEL in json.loads(text)["metadata"]["labels"], hidden)


def config_map(cluster: Cluster, name: str) -> dict[str, object]:
    metadata = {"name": name, "namespace": cluster.writes_namespace, "labels": {SELECTOR: name}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
