"""Runs one scenario by several ways at the same time, each with a fresh webhook of its own.

A virtual machine's speed drifts by more than the targets allow, so ways that are compared must meet the same machine.
Their CPU limits keep the webhooks from taking time from each other.
"""

import json
import os
import re
import secrets
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from harness import peers
from harness.load import Event, Stream, Write, run_load
from harness.process import Process, free_address
from harness.proxy import Proxy, start_hooktrim, upstream_flags
from harness.quota import cpu_quota, may_set_quotas
from harness.tools import Json

from .rig import Rig
from .scenarios import BUSY, Scenario, Webhook, Writer, closed_loop


@dataclass(frozen=True)
class Way:
    """How calls reach the webhook. "capacity" is hooktrim with no queue, and a closed loop in place of the load."""

    name: Literal["direct", "haproxy", "wrapped", "capacity"]
    maxconn: int = 0


DIRECT, WRAPPED, CAPACITY = Way("direct"), Way("wrapped"), Way("capacity")


@dataclass
class Outcome:
    by_writer: list[list[Write]]
    peak_mib: float
    # The share of the machine's CPU time that was in use during the run, by all ways together.
    machine_busy: float

    @property
    def writes(self) -> list[Write]:
        return [write for writes in self.by_writer for write in writes]

    @property
    def verdicts(self) -> int:
        return sum(write.stored for write in self.writes)

    def rate(self, start: float, end: float) -> float:
        """Verdicts a second, of those that arrived between two times."""
        return sum(write.stored and start <= write.answered < end for write in self.writes) / (end - start)


@dataclass
class _Lane:
    """One way, ready for writes that have these labels."""

    labels: dict[str, str]
    webhook: Process
    proxy: Proxy | None


def run(
    rig: Rig, scenario: Scenario, ways: Sequence[Way], each_second: Callable[[Proxy], object] | None = None
) -> list[Outcome]:
    """`each_second` is called during the run with the proxy of the first way."""
    if rig.brief:
        scenario = _shortened(scenario)
    cluster = rig.flood_cluster
    with _lanes(rig, scenario, ways) as lanes:
        streams = []
        events: list[Event] = []
        for way, lane in zip(ways, lanes, strict=True):
            writers = closed_loop(scenario.webhook, scenario.seconds).writers if way == CAPACITY else scenario.writers
            streams.append([_stream(scenario.webhook, writer, lane) for writer in writers])
            if scenario.frozen:
                events.append((scenario.frozen[0], partial(os.kill, lane.webhook.pid, signal.SIGSTOP)))
                events.append((scenario.frozen[1], partial(os.kill, lane.webhook.pid, signal.SIGCONT)))
        if each_second and lanes[0].proxy:
            events += [(second + 1, partial(each_second, lanes[0].proxy)) for second in range(int(scenario.seconds))]

        start, idle = time.monotonic(), _idle_seconds()
        writes = iter(run_load(cluster, [stream for own in streams for stream in own], scenario.seconds, events))
        busy = 1 - (_idle_seconds() - idle) / (time.monotonic() - start)
        return [
            Outcome([next(writes) for _ in own], _peak_mib(lane.webhook), busy)
            for own, lane in zip(streams, lanes, strict=True)
        ]


def capacity_of(rig: Rig, webhook: Webhook) -> float:
    """The verdicts a second that a few callers get in a closed loop, from a short run that serves to set a load."""
    (outcome,) = run(rig, closed_loop(webhook, webhook.capacity_seconds), [CAPACITY])
    if outcome.verdicts < len(outcome.writes):
        raise RuntimeError(f"{webhook.name} failed a write with only a few callers")
    return outcome.verdicts / max(write.answered for write in outcome.writes)


def median_wait(writes: Sequence[Write]) -> float:
    """How long a client waited, for a verdict or for a failure."""
    return statistics.median(write.answered - write.sent for write in writes) if writes else 0


@contextmanager
def _lanes(rig: Rig, scenario: Scenario, ways: Sequence[Way]) -> Iterator[list[_Lane]]:
    """Starts and stops the lanes in parallel, since most of that is waiting."""
    stacks = [ExitStack() for _ in ways]
    try:
        with ThreadPoolExecutor(len(ways)) as pool:
            lanes = list(pool.map(lambda way, stack: _start_lane(rig, scenario, way, stack), ways, stacks))
        yield lanes
    finally:
        with ThreadPoolExecutor(len(ways)) as pool:
            list(pool.map(ExitStack.close, stacks))


def _start_lane(rig: Rig, scenario: Scenario, way: Way, stack: ExitStack) -> _Lane:
    cluster, webhook, service = rig.flood_cluster, scenario.webhook, rig.flood_cluster.service()
    paths = {webhook.validating_path: True} | ({webhook.mutating_path: False} if webhook.mutates else {})
    # A brief run measures nothing, so it need not be root's.
    hold = None
    if webhook.cores and (may_set_quotas() or not rig.brief):
        hold = stack.enter_context(cpu_quota(webhook.cores))

    address = service.address if way == DIRECT else free_address()
    lane = _Lane({"lane": secrets.token_hex(4)}, stack.enter_context(webhook.start(cluster, address)), None)
    if way.name == "haproxy":
        # Without this limit, the call at the head of a full queue would always be about to time out.
        queue_ms = scenario.timeout * 1000 // 2
        stack.enter_context(peers.start_haproxy(rig.certs, service.address, address, way.maxconn, queue_ms))
    elif way != DIRECT:
        settings = {"HOOKTRIM_MAX_CONCURRENCY": "off"} if way == CAPACITY else None
        flags = upstream_flags(rig.certs, address)
        lane.proxy = stack.enter_context(start_hooktrim(rig.certs, *flags, listen=service.address, env=settings))

    entry = {"objectSelector": {"matchLabels": lane.labels}, "timeoutSeconds": scenario.timeout}
    for path, validating in paths.items():
        stack.enter_context(cluster.webhook(service, path, ["pods", "configmaps"], ["CREATE"], validating, **entry))
        if not scenario.cold:
            peers.warm_up(rig.authority, address, path, 1 if rig.brief else webhook.warm_up_calls)
    if not scenario.cold:
        first = _stream(replace(webhook, annotations={}), Writer(BUSY), lane)
        cluster.api.request("POST", first.path, first.body.encode()).expect_ok()
    if hold:
        hold(lane.webhook.pid)
    return lane


def _stream(webhook: Webhook, writer: Writer, lane: _Lane) -> Stream:
    labels = webhook.pod["metadata"].get("labels", {}) | lane.labels
    metadata: Json = {"generateName": "pod-", "labels": labels}
    metadata["annotations"] = {**webhook.annotations, **writer.annotations}
    body = json.dumps(webhook.pod | {"metadata": metadata})
    return Stream(f"/api/v1/namespaces/{writer.namespace}/pods", body, writer.times, writer.callers)


def _shortened(scenario: Scenario) -> Scenario:
    """A few writes, with a timeout that a loaded machine can keep."""
    writers = [replace(writer, times=[0.0] * min(3, len(writer.times))) for writer in scenario.writers]
    return replace(scenario, writers=writers, seconds=0.3, timeout=30, frozen=scenario.frozen and (0, 0.1))


def _peak_mib(process: Process) -> float:
    if process.popen.poll() is not None:
        raise RuntimeError(f"the webhook exited during the run:\n{process.log()[-1500:]}")
    (kib,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(kib) / 1024


def _idle_seconds() -> float:
    """Since boot, for the average core."""
    return float(Path("/proc/uptime").read_text().split()[1]) / (os.cpu_count() or 1)
