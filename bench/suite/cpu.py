"""Races that also measure each server's CPU time."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.process import Address, descendants
from harness.proxy import Proxy

from .rig import Race, Rig


@dataclass
class Server:
    address: Address
    pid: int

    @classmethod
    def of(cls, proxy: Proxy) -> Self:
        return cls(proxy.address, proxy.process.pid)

    def cpu_seconds(self) -> float:
        """User and system time of the process and its children."""
        # What clock_getcpuclockid(3) gives on Linux. It counts nanoseconds, where /proc counts ticks.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in (self.pid, *descendants(self.pid)))


@dataclass
class Cost:
    p50: float
    cpu: float


class Pair:
    """Two servers that take turns, on a given number of connections."""

    def __init__(self, rig: Rig, first: Server, second: Server, connections: int, path: str = "/") -> None:
        self._rig, self._servers, self._connections = rig, (first, second), connections
        self._path = path
        # The client connects anew for each race, which kube-apiserver does not, so the handshakes' CPU is taken off.
        # The first of these races fills the proxies' own pools, and the second is little but handshakes.
        self._race(rig.file("pod-create-200k"), 0.2)
        _, self._handshakes = self._race(rig.file("pod-eviction" if path == "/" else "pod-create"), 0)

    def costs(self, review: Path, seconds: float, requests: int = 1) -> tuple[Cost, Cost, Race]:
        race, cpu = self._race(review, seconds, requests)
        first, second = (
            Cost(side.p50, (spent - handshakes) / side.sent)
            for side, spent, handshakes in zip((race.first, race.second), cpu, self._handshakes, strict=True)
        )
        return first, second, race

    def _race(self, review: Path, seconds: float, requests: int = 1) -> tuple[Race, list[float]]:
        first, second = (f"{server.address}{self._path}" for server in self._servers)
        before = [server.cpu_seconds() for server in self._servers]
        race = self._rig.race(first, second, review, seconds, self._connections, requests)
        return race, [server.cpu_seconds() - start for server, start in zip(self._servers, before, strict=True)]
