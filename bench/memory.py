"""The proxy's resident memory: idle, under a burst of large reviews, and afterwards. Then its peak
under reviews whose trees take many times their size, on few and on many threads. Then all that its
container would be charged for while thousands of reviews wait on a webhook that has stalled.

Prints one line of JSON. The backend answers only once every review has reached it, or after
`HOLD_SECONDS`, so as many as can be are in the proxy at the same moment. Both hops use TLS. Linux only.
"""

import argparse
import base64
import json
import os
import re
import resource
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import parse_headers
from io import BufferedReader
from pathlib import Path
from threading import Barrier, Event, Thread

from harness.certs import Authority
from harness.process import PATIENCE, Address, free_address
from harness.proxy import Proxy, start_hooktrim, upstream_flags
from harness.tools import Json, corpus_review, tool

BUDGET_MIB = 128
THREADS = (2, 64)
HOLD_SECONDS = 1.5
STALLED_REVIEWS = (1500, 2500)


@dataclass
class Load:
    """`patch` is the webhook's. Without one, the backend is a function that echoes."""

    name: str
    reviews: int
    review: bytes
    patch: list[Json] | None
    flags: tuple[str, ...] = ()

    def backend(self, wait: Callable[[], object]) -> Callable[[bytes], bytes]:
        response = {"uid": json.loads(self.review)["request"]["uid"], "allowed": True}
        if self.patch:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(_compact(self.patch)).decode()}
        reply = _compact({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "response": response})

        def answer(body: bytes) -> bytes:
            wait()
            return body if self.patch is None else reply

        return answer

    def is_right(self, reply: bytes) -> bool:
        """Whether the reply allows, and leads to the object that the backend meant."""
        response = json.loads(reply)["response"]
        sent = json.loads(base64.b64decode(response.get("patch", "")) or "[]")
        return bool(response["allowed"]) and self._patched(sent) == self._patched(self.patch or [])

    def _patched(self, patch: list[Json]) -> Json:
        """These loads' patches only add and replace fields."""
        request: Json = json.loads(self.review)["request"]
        for op in patch:
            *parents, name = f"object{op['path']}".split("/")
            parent = request
            for token in parents:
                parent = parent[int(token) if isinstance(parent, list) else token]
            parent[name] = op["value"]
        return request


def tree_loads(share: float) -> list[Load]:
    """`share` scales the reviews' size."""
    pod = json.loads(corpus_review("pod-create"))
    variables = [{"name": f"VARIABLE_{n}", "value": f"value-{n}"} for n in range(int(45_000 * share))]
    pod["request"]["object"]["spec"]["containers"][0]["env"] = variables
    hide = ("--drop=/spec/containers/*/env/*/value",)
    label = [{"op": "add", "path": "/metadata/labels/team", "value": "shop"}]

    widget = json.loads(corpus_review("widget-create-odd-values"))
    items: list[Json] = [{"name": f"item-{n}"} for n in range(int(85_000 * share))]
    widget["request"]["object"]["spec"] = {"items": items}
    replace = [{"op": "replace", "path": "/spec/items", "value": [item | {"ready": True} for item in items]}]

    hidden = f"A pod with {len(variables):,} env values hidden"
    return [
        Load(f"{hidden}, to a function that echoes", 16, _compact(pod), None, hide),
        Load(f"{hidden}, to a webhook that adds a label", 40, _compact(pod), label, hide),
        Load(f"An array of {len(items):,} objects, replaced with a field added to each", 8, _compact(widget), replace),
    ]


def measure_burst(authority: Authority, reviews: int, rest_seconds: float) -> Json:
    load = Load("burst", reviews, corpus_review("catalog-apply-700k"), [])
    with start(authority, load, Barrier(reviews, timeout=PATIENCE).wait) as proxy:
        time.sleep(rest_seconds / 5)
        idle = resident_mib(proxy.process.pid)
        figures = send(authority, proxy, load)
        time.sleep(rest_seconds)
        after = resident_mib(proxy.process.pid)
    return figures | {"idle_mib": idle, "after_mib": after, "budget_mib": BUDGET_MIB, "rest_seconds": rest_seconds}


def measure_trees(authority: Authority, load: Load, threads: int, hold_seconds: float) -> Json:
    # glibc keeps freed memory by arena, and allows eight for each core that it finds.
    cores = {"TOKIO_WORKER_THREADS": str(threads), "MALLOC_ARENA_MAX": str(8 * threads)}
    with start(authority, load, lambda: time.sleep(hold_seconds), cores) as proxy:
        return {"name": load.name, "threads": threads} | send(authority, proxy, load)


def measure_stall(authority: Authority, reviews: int, seconds: float) -> Json:
    load = Load("stall", reviews, corpus_review("pod-create-200k"), [])
    goes_on, arrived = Event(), []

    def stall() -> None:
        arrived.append(True)
        goes_on.wait()

    with start(authority, load, stall) as proxy, ThreadPoolExecutor(1) as sender:
        pid, sent = proxy.process.pid, sender.submit(send, authority, proxy, load)
        try:
            proxy.process.wait_until(
                lambda: sent.done() or len(arrived) + proxy.metric("hooktrim_queue_length") == reviews, "all to wait"
            )
            cpu = cpu_seconds(pid)
            time.sleep(seconds)
            stalled = {
                "cpu_percent": round(100 * (cpu_seconds(pid) - cpu) / seconds, 1),
                "resident_mib": resident_mib(pid),
                "socket_mib": socket_mib(pid),
                "in_flight": int(proxy.metric("hooktrim_calls_in_flight")),
                "ready": proxy.ready(),
            }
        finally:
            goes_on.set()
        return stalled | sent.result()


def send(authority: Authority, proxy: Proxy, load: Load) -> Json:
    """Sends all of a load's reviews at once, each on a connection of its own."""
    request = b"POST /?timeout=60s HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(load.review), load.review)

    def ask(connection: ssl.SSLSocket) -> bytes | None:
        with connection, connection.makefile("rb") as stream:
            # The callers' unsent bytes must not put this machine's TCP under memory pressure.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 << 10)
            for record in as_go_sends(request):
                connection.sendall(record)
            return read_body(stream) if stream.readline().startswith(b"HTTP/1.1 200") else None

    tls = ssl.create_default_context(cafile=authority.ca)
    connections = [
        tls.wrap_socket(socket.create_connection(proxy.address, PATIENCE), server_hostname="localhost")
        for _ in range(load.reviews)
    ]
    with ThreadPoolExecutor(load.reviews) as clients:
        replies = list(clients.map(ask, connections))
    return {
        "peak_mib": resident_mib(proxy.process.pid, "VmHWM"),
        "reviews": load.reviews,
        "answered": sum(replies.count(reply) for reply in set(replies) if reply and load.is_right(reply)),
        "streamed": int(proxy.metric("hooktrim_passthrough_total", reason="memory_budget")),
        "resent": int(proxy.metric("hooktrim_resends_total")),
    }


def as_go_sends(request: bytes) -> Iterator[memoryview]:
    """On a new connection Go's TLS records start at one packet's worth, and grow by that much each."""
    rest = memoryview(request)
    for length in range(1186, 16384, 1186):
        yield rest[:length]
        rest = rest[length:]
    yield rest


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def socket_mib(pid: int) -> float:
    """What the kernel holds for a process's TCP sockets: received, reserved and waiting to be sent."""
    command = [tool("ss"), "--tcp", "--memory", "--processes", "--numeric", "--oneline"]
    sockets = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    held = re.findall(rf"pid={pid},.*skmem:\(r(\d+),.*,f(\d+),w(\d+),", sockets)
    return round(sum(int(count) for counts in held for count in counts) / 2**20, 1)


def resident_mib(pid: int, field: str = "VmRSS") -> float:
    """`VmHWM` is the kernel's own record of the peak, so no sampling can miss it."""
    status = Path(f"/proc/{pid}/status").read_text()
    return round(int(status.partition(f"{field}:")[2].split()[0]) / 1024, 1)


def read_body(stream: BufferedReader) -> bytes:
    return stream.read(int(parse_headers(stream)["content-length"]))


@contextmanager
def start(
    authority: Authority, load: Load, wait: Callable[[], object], env: dict[str, str] | None = None
) -> Iterator[Proxy]:
    """The proxy, before the load's backend, which calls `wait` before each answer."""
    certs = authority.pair
    with start_backend(certs, load.reviews, load.backend(wait)) as address:
        _, *target = upstream_flags(certs, address)
        flags = ["--function" if load.patch is None else "--upstream", *target, *load.flags]
        with start_hooktrim(certs, *flags, f"--memory-budget={BUDGET_MIB}MiB", env=env) as proxy:
            yield proxy


@contextmanager
def start_backend(certs: Path, backlog: int, answer: Callable[[bytes], bytes]) -> Iterator[Address]:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certs / "tls.crt", certs / "tls.key")
    address = free_address()

    def serve(accepted: socket.socket) -> None:
        with suppress(OSError), tls.wrap_socket(accepted, server_side=True) as connection:
            stream = connection.makefile("rb")
            while stream.readline():
                body = answer(read_body(stream))
                connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))

    def accept() -> None:
        with suppress(OSError):
            while True:
                Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(address, backlog=backlog) as listener:
        Thread(target=accept, daemon=True).start()
        yield address


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brief", action="store_true", help="only check that this works")
    reviews, rest_seconds, share = (10, 0.5, 0.01) if parser.parse_args().brief else (200, 10.0, 1.0)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory(prefix="hooktrim-memory-") as scratch:
        authority = Authority(Path(scratch) / "authority")
        figures = measure_burst(authority, reviews, rest_seconds)
        figures["loads"] = [
            measure_trees(authority, load, threads, HOLD_SECONDS * share)
            for load in tree_loads(share)
            for threads in THREADS
        ]
        figures["stalls"] = [
            measure_stall(authority, int(count * share), rest_seconds / 5) for count in STALLED_REVIEWS
        ]
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
