"""The proxy's resident memory: idle, under a burst of large reviews, and afterwards.

Prints one line of JSON. The webhook answers only once every review has reached it, so all of
them are in the proxy at the same moment. Both hops use TLS. Linux only.
"""

import argparse
import json
import socket
import ssl
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import parse_headers
from io import BufferedReader
from pathlib import Path
from threading import Barrier, Thread

from harness.certs import Authority
from harness.process import PATIENCE, Address, free_address
from harness.proxy import start_hooktrim, upstream_flags
from harness.tools import corpus_review

BUDGET_MIB = 128
REVIEW = corpus_review("catalog-apply-700k")
REQUEST = b"POST /?timeout=60s HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(REVIEW), REVIEW)
ALLOWED = json.dumps(
    {
        "kind": "AdmissionReview",
        "apiVersion": "admission.k8s.io/v1",
        "response": {"uid": json.loads(REVIEW)["request"]["uid"], "allowed": True},
    }
).encode()


def measure(authority: Authority, reviews: int, rest_seconds: float) -> dict[str, float]:
    certs = authority.pair
    with (
        start_webhook(certs, reviews) as webhook,
        start_hooktrim(certs, *upstream_flags(certs, webhook), f"--memory-budget={BUDGET_MIB}MiB") as proxy,
    ):
        time.sleep(rest_seconds / 5)
        idle = resident_mib(proxy.process.pid)
        tls = ssl.create_default_context(cafile=authority.ca)
        connections = [
            tls.wrap_socket(socket.create_connection(proxy.address, PATIENCE), server_hostname="localhost")
            for _ in range(reviews)
        ]
        with ThreadPoolExecutor(reviews) as clients:
            answered = sum(clients.map(is_allowed, connections))
        time.sleep(rest_seconds)
        return {
            "idle_mib": idle,
            "peak_mib": resident_mib(proxy.process.pid, "VmHWM"),
            "after_mib": resident_mib(proxy.process.pid),
            "budget_mib": BUDGET_MIB,
            "reviews": reviews,
            "answered": answered,
            "streamed": int(proxy.metric("hooktrim_passthrough_total", reason="memory_budget")),
            "rest_seconds": rest_seconds,
        }


def resident_mib(pid: int, field: str = "VmRSS") -> float:
    """`VmHWM` is the kernel's own record of the peak, so no sampling can miss it."""
    status = Path(f"/proc/{pid}/status").read_text()
    return round(int(status.partition(f"{field}:")[2].split()[0]) / 1024, 1)


def is_allowed(connection: ssl.SSLSocket) -> bool:
    with connection, connection.makefile("rb") as stream:
        connection.sendall(REQUEST)
        return stream.readline().startswith(b"HTTP/1.1 200") and read_body(stream) == ALLOWED


def read_body(stream: BufferedReader) -> bytes:
    return stream.read(int(parse_headers(stream)["content-length"]))


@contextmanager
def start_webhook(certs: Path, reviews: int) -> Iterator[Address]:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certs / "tls.crt", certs / "tls.key")
    address, all_arrived = free_address(), Barrier(reviews, timeout=PATIENCE)

    def serve(accepted: socket.socket) -> None:
        with suppress(OSError), tls.wrap_socket(accepted, server_side=True) as connection:
            stream = connection.makefile("rb")
            while stream.readline():
                read_body(stream)
                all_arrived.wait()
                connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(ALLOWED), ALLOWED))

    def accept() -> None:
        with suppress(OSError):
            while True:
                Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(address, backlog=reviews) as listener:
        Thread(target=accept, daemon=True).start()
        yield address


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brief", action="store_true", help="only check that this works")
    reviews, rest_seconds = (10, 0.5) if parser.parse_args().brief else (200, 10.0)
    with tempfile.TemporaryDirectory(prefix="hooktrim-memory-") as scratch:
        print(json.dumps(measure(Authority(Path(scratch) / "authority"), reviews, rest_seconds)))


if __name__ == "__main__":
    main()
