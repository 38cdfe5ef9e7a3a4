"""What every row needs: certificates, files, servers that stop with the row, and the load generator."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from harness.certs import Authority
from harness.cluster import Cluster, start_cluster
from harness.process import Address, free_address
from harness.proxy import Proxy, start_hooktrim, upstream_flags
from harness.tools import ROOT, Json, corpus_review, hooktrim_binary

from .scenarios import OTHER
from .section import Work, ratio

T = TypeVar("T")

_BRIEF_REVIEWS = ("pod-create", "pod-create-200k")
_STOPWATCH_ROUNDS = 5


@dataclass
class Side:
    """One target's part in a race."""

    p50: float
    p99: float
    sent: int
    patch_ops: float


@dataclass
class Race:
    request_bytes: int
    first: Side
    second: Side
    rounds: tuple[float, float] | None
    again: Work

    @property
    def speedup(self) -> float:
        """How many times faster the second target was, by p50."""
        return self.first.p50 / self.second.p50

    @property
    def spread(self) -> str:
        return " to ".join(map(ratio, self.rounds)) if self.rounds else "one round"


@dataclass
class Timing:
    seconds: float
    patch: str | None
    again: Work


class Rig:
    def __init__(self, stack: ExitStack, brief: bool, only: Sequence[str]) -> None:
        self._stack, self.brief, self._only = stack, brief, only
        self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hooktrim-bench-")))
        self.authority = Authority(self.scratch / "authority")
        self.certs = self.authority.pair

    @cached_property
    def cluster(self) -> Cluster:
        """Started on first use, since even an idle server takes some CPU from the others."""
        return self.run(start_cluster(self.authority, token_volumes=True))

    @cached_property
    def flood_cluster(self) -> Cluster:
        """For the overload rows, where the API server must not be the bottleneck. It trades memory for CPU."""
        cluster = self.run(start_cluster(self.authority, env={"GOGC": "800"}))
        cluster.api.create("/api/v1/namespaces", {"metadata": {"name": OTHER}})
        return cluster

    def run(self, server: AbstractContextManager[T]) -> T:
        """Keeps a server up until the row ends."""
        return self._stack.enter_context(server)

    def peer(self, start: Callable[[Path, Address], AbstractContextManager[object]]) -> Address:
        address = free_address()
        self.run(start(self.certs, address))
        return address

    def wrap(
        self, upstream: Address, *flags: object, listen: Address | None = None, binary: Path | None = None
    ) -> Proxy:
        flags = (*upstream_flags(self.certs, upstream), *flags)
        return self.run(start_hooktrim(self.certs, *flags, listen=listen, binary=binary))

    def file(self, name: str, content: bytes | Json | None = None) -> Path:
        """Writes a scratch file: by default, the corpus review of that name."""
        if isinstance(content, dict):
            content = json.dumps(content, separators=(",", ":")).encode()
        path = self.scratch / f"{name}.json"
        path.write_bytes(content or corpus_review(name))
        return path

    def pick(self, names: Sequence[str]) -> list[str]:
        """Those of a row's corpus reviews that this run is to measure."""
        wanted = self._only or (_BRIEF_REVIEWS if self.brief else names)
        return [name for name in names if name in wanted]

    def seconds(self, full: float) -> float:
        return min(0.02, full) if self.brief else full

    def race(
        self, first: str, second: str, review: object, seconds: float, connections: int = 1, requests: int = 1
    ) -> Race:
        """Has two targets (`HOST:PORT/PATH`) take turns on a review. They must never fail, and must agree.

        With no seconds, each target gets `requests` requests and no warm-up.
        """
        milliseconds = self.seconds(seconds) * 1000
        extent = f"--duration={milliseconds:.0f}ms" if seconds else f"--requests={requests}"
        warmup = f"--warmup={milliseconds * 0.15:.0f}ms"
        arguments = [review, extent, warmup, f"--connections={connections}"]
        command = [hooktrim_binary(), "bench", "--json", "--timeout=300s", "--ca", self.authority.ca]
        command += ["--server-name=localhost", f"--url=https://{first}", f"--vs=https://{second}"]
        (result,) = json.loads(output_of(*command, *arguments))["results"]
        sides = [
            Side(
                p50=target["latency_ms"]["p50"] / 1000,
                p99=target["latency_ms"]["p99"] / 1000,
                sent=target["requests"] + target["warmup_requests"],
                patch_ops=target["patch_ops"],
            )
            for target in result["targets"]
        ]
        speedup = result["comparison"]["speedup"]
        rounds = (speedup["p50"]["low"], speedup["p50"]["high"]) if speedup["rounds"] > 1 else None
        return Race(result["request_bytes"], sides[0], sides[1], rounds, partial(output_of, *command, *arguments))

    def start_trimming(self, webhook: Address, proxy: Proxy, path: str) -> None:
        """By default a route gets whole reviews until it has patched one. A race with no warm-up needs this first."""
        self.race(f"{webhook}{path}", f"{proxy.address}{path}", self.file("pod-create"), seconds=0)

    def stopwatch(self, works: Sequence[tuple[Path, str]], *files: Path) -> list[Timing]:
        """Has each program time one library's work in process. They take turns, since a machine's speed drifts."""
        commands = [[program, work, self.seconds(0.1), *files] for program, work in works]
        rounds = [
            [Timing(**json.loads(output_of(*command)), again=command) for command in commands]
            for _ in range(1 if self.brief else _STOPWATCH_ROUNDS)
        ]
        return [sorted(timings, key=attrgetter("seconds"))[len(timings) // 2] for timings in zip(*rounds, strict=True)]


@contextmanager
def open_rig(brief: bool, only: Sequence[str]) -> Iterator[Rig]:
    with ExitStack() as stack:
        yield Rig(stack, brief, only)


def expect_no_fallback(proxy: Proxy) -> None:
    """A request that was streamed through or sent twice did other work than the row describes."""
    for name in ("hooktrim_resends_total", "hooktrim_passthrough_total"):
        if count := proxy.metric(name):
            raise RuntimeError(f"{name} is {count:.0f}")


def output_of(*command: object, stdin: str | None = None) -> str:
    arguments = [str(argument) for argument in command]
    done = subprocess.run(arguments, input=stdin, capture_output=True, text=True, check=False, cwd=ROOT)
    if done.returncode != 0:
        raise RuntimeError(
            f"{' '.join(arguments)} exited with {done.returncode}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        )
    return done.stdout
