"""Child processes and servers, the addresses they listen on, and waiting for them."""

import errno
import os
import random
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from socketserver import BaseServer
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# Generous, since it is only ever reached when something is broken.
PATIENCE = 120.0

_ports_handed_out: set[int] = set()
_random = random.SystemRandom()


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def accepts(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(self) == 0


@dataclass
class Process:
    popen: subprocess.Popen[bytes]
    log_path: Path

    @property
    def pid(self) -> int:
        return self.popen.pid

    def log(self) -> str:
        """All that the process has written to stdout and stderr."""
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Like `wait_until`, but gives up as soon as the process exits."""

        def check() -> object:
            if self.popen.poll() is not None:
                raise RuntimeError(f"exit code {self.popen.returncode} while waiting for {what}")
            return condition()

        wait_until(check, what)


def free_address(host: str = "127.0.0.1") -> Address:
    """An unused port from below the ephemeral range, where no outgoing connection can take it first."""
    # Each worker of pytest-xdist has ports of its own, since a port is not bound as soon as it is handed out.
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    while True:
        port = _random.randrange(15000 + worker, 32000, workers)
        if port in _ports_handed_out:
            continue
        with socket.socket() as probe:
            try:
                probe.bind((host, port))
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                continue
        _ports_handed_out.add(port)
        return Address(host, port)


@contextmanager
def spawn(
    command: Sequence[object], env: Mapping[str, str] | None = None, pass_fds: Sequence[int] = ()
) -> Iterator[Process]:
    """Runs a command for the length of the block. An exception from the block carries the end of its log."""
    arguments = [str(argument) for argument in command]
    with tempfile.NamedTemporaryFile(prefix="hooktrim-", suffix=".log") as log:
        environment = {**os.environ, **(env or {})}
        popen = subprocess.Popen(
            arguments, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=pass_fds
        )
        process = Process(popen, Path(log.name))
        try:
            yield process
        except Exception as error:
            error.add_note(f"--- end of the log of {Path(arguments[0]).name} ---\n{process.log()[-1500:]}")
            raise
        finally:
            popen.kill()
            popen.wait()


def unwind_on_sigterm() -> None:
    """Makes SIGTERM act as Ctrl-C does, so that a cancelled job leaves no server behind."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def descendants(pid: int) -> list[int]:
    """The children of a process, their children, and so on."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return [each for child in children for each in (child, *descendants(child))]


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Polls until `condition` gives something true, and returns it. A failed connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        cause = None
        try:
            if result := condition():
                return result
        except OSError as error:
            cause = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}") from cause
        time.sleep(0.05)


@contextmanager
def serving(server: BaseServer) -> Iterator[None]:
    """Runs a server of this process on a thread, and closes it afterwards."""
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
