"""Stands in for kube-proxy: spreads TCP connections over a Service's ready endpoints."""

import random
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from .process import Address, serving


@contextmanager
def start_balancer(address: Address, endpoints: list[Address]) -> Iterator[None]:
    """Reads `endpoints` anew for each connection. Like kube-proxy it never retries, and leaves open connections be."""

    class Handler(BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(random.choice(list(endpoints))) as backend:
                back = threading.Thread(target=_pump, args=(backend, self.request), daemon=True)
                back.start()
                _pump(self.request, backend)
                back.join()

    class Server(ThreadingTCPServer):
        daemon_threads = True
        allow_reuse_address = True
        request_queue_size = 128

    with serving(Server(address, Handler)):
        yield


def _pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
