"""The proxy's resident memory: idle, under a burst of large reviews, and afterwards.

Prints one line of JSON. The webhook answers only once every review has reached it, so all of
them are in the proxy at the same moment. Both hops use TLS. Linux only.
"""

import argparse
import asyncio
import json
import re
import ssl
import tempfile
from pathlib import Path

from harness.certs import Authority
from harness.process import PATIENCE, Address, free_address
from harness.proxy import start_hooktrim, upstream_flags
from harness.tools import corpus_review

BUDGET_MIB = 128
REVIEW = corpus_review("catalog-apply-700k")
PIECE = 1 << 16
ALLOWED = json.dumps(
    {
        "kind": "AdmissionReview",
        "apiVersion": "admission.k8s.io/v1",
        "response": {"uid": json.loads(REVIEW)["request"]["uid"], "allowed": True},
    }
).encode()


def resident_mib(pid: int, field: str = "VmRSS") -> float:
    """`VmHWM` is the kernel's own record of the peak, so no sampling can miss it."""
    status = Path(f"/proc/{pid}/status").read_text()
    return round(int(status.partition(f"{field}:")[2].split()[0]) / 1024, 1)


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """The head, and the last piece of the body."""
    head, piece = await reader.readuntil(b"\r\n\r\n"), b""
    length = int(re.findall(rb"(?i)content-length: (\d+)", head)[0])
    for start in range(0, length, PIECE):
        piece = await reader.readexactly(min(PIECE, length - start))
    return head, piece


async def start_webhook(certs: Path, address: Address, reviews: int) -> asyncio.Server:
    all_arrived = asyncio.Barrier(reviews)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                await read_message(reader)
                await all_arrived.wait()
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(ALLOWED), ALLOWED))
        except (asyncio.IncompleteReadError, OSError):
            writer.close()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certs / "tls.crt", certs / "tls.key")
    return await asyncio.start_server(serve, *address, ssl=tls, backlog=reviews)


async def is_allowed(proxy: Address, tls: ssl.SSLContext) -> bool:
    reader, writer = await asyncio.open_connection(*proxy, ssl=tls, server_hostname="localhost")
    try:
        writer.write(b"POST /?timeout=60s HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % len(REVIEW))
        for start in range(0, len(REVIEW), PIECE):
            writer.write(REVIEW[start : start + PIECE])
            await writer.drain()
        head, body = await read_message(reader)
        return head.startswith(b"HTTP/1.1 200") and body == ALLOWED
    finally:
        writer.close()


async def measure(authority: Authority, reviews: int, rest: float) -> dict[str, float]:
    upstream = free_address()
    webhook = await start_webhook(authority.pair, upstream, reviews)
    flags = [*upstream_flags(authority.pair, upstream), f"--memory-budget={BUDGET_MIB}MiB"]
    starting = start_hooktrim(authority.pair, *flags)
    # In a thread, since the proxy turns ready only if this loop answers its handshake.
    proxy = await asyncio.to_thread(starting.__enter__)
    try:
        await asyncio.sleep(rest / 5)
        idle = resident_mib(proxy.process.pid)
        tls = ssl.create_default_context(cafile=authority.ca)
        burst = asyncio.gather(*(is_allowed(proxy.address, tls) for _ in range(reviews)))
        answered = sum(await asyncio.wait_for(burst, PATIENCE))
        await asyncio.sleep(rest)
        return {
            "idle_mib": idle,
            "peak_mib": resident_mib(proxy.process.pid, "VmHWM"),
            "after_mib": resident_mib(proxy.process.pid),
            "budget_mib": BUDGET_MIB,
            "reviews": reviews,
            "answered": answered,
            "streamed": int(proxy.metric("hooktrim_passthrough_total", reason="memory_budget")),
            "rest_seconds": rest,
        }
    finally:
        starting.__exit__(None, None, None)
        webhook.close()
        # Lets each of the webhook's connections see its end.
        await asyncio.sleep(0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brief", action="store_true", help="only check that this works")
    reviews, rest = (10, 0.5) if parser.parse_args().brief else (200, 10.0)
    with tempfile.TemporaryDirectory(prefix="hooktrim-memory-") as scratch:
        print(json.dumps(asyncio.run(measure(Authority(Path(scratch) / "authority"), reviews, rest))))


if __name__ == "__main__":
    main()
