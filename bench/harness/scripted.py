"""A webhook inside this process, for answers that no framework would give."""

import base64
import json
import select
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .process import Address, serving
from .tools import Json


@dataclass
class Script:
    """`patch` is the text that every review is answered with, if any. `requests` are the reviews' requests so far."""

    patch: str | None = "[]"
    requests: list[Json] = field(default_factory=list)
    idle_closes: int = 0

    def answer(self, review: Json) -> Json | None:
        """`None`, from a subclass, stands for an HTTP 500."""
        self.requests.append(review["request"])
        response = {"uid": review["request"]["uid"], "allowed": True}
        if self.patch is not None:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(self.patch.encode()).decode()}
        return {"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}


@contextmanager
def start_scripted(certs: Path, address: Address, script: Script, idle_timeout: float | None = None) -> Iterator[None]:
    """Serves a script over TLS. A connection that is silent for `idle_timeout` seconds is closed unannounced."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certs / "tls.crt", certs / "tls.key")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            self.handle_one_request()
            while not self.close_connection:
                if not select.select([self.connection], [], [], idle_timeout)[0]:
                    script.idle_closes += 1
                    return
                self.handle_one_request()

        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = script.answer(review)
            body = json.dumps(answer).encode()
            self.send_response(200 if answer else 500)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def finish_request(self, request: Any, client_address: Any) -> None:
            # Readiness checks connect and hang up, and proxies are stopped with connections open.
            with suppress(OSError), context.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, client_address)

    with serving(Server(address, Handler)):
        yield
