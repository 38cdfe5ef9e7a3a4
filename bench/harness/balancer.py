"""Relays connections: as kube-proxy does for a Service, and out of a network namespace."""

import random
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer, ThreadingUnixStreamServer

from .process import Address, serving


@contextmanager
def start_balancer(address: Address, endpoints: list[Address]) -> Iterator[None]:
    """Reads `endpoints` anew for each connection. Like kube-proxy it never retries, and leaves open connections be."""

    class Server(ThreadingTCPServer):
        daemon_threads = True
        allow_reuse_address = True
        request_queue_size = 128

    with serving(Server(address, _relay_to(endpoints))):
        yield


@contextmanager
def start_unix_relay(path: Path, target: Address) -> Iterator[None]:
    """Offers `target` on a Unix socket, which a process in another network namespace can reach."""

    class Server(ThreadingUnixStreamServer):
        daemon_threads = True

    with serving(Server(str(path), _relay_to([target]))):
        yield


def _relay_to(endpoints: list[Address]) -> type[BaseRequestHandler]:
    class Handler(BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(random.choice(list(endpoints))) as backend:
                back = threading.Thread(target=_pump, args=(backend, self.request), daemon=True)
                back.start()
                _pump(self.request, backend)
                back.join()

    return Handler


def _pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        if target.family != socket.AF_UNIX:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
