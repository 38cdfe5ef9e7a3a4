"""A webhook on Python's own server, whose TLS and whose checks of its caller a test chooses."""

import json
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from pathlib import Path
from socket import AF_INET, AF_INET6, IPPROTO_IPV6, IPV6_V6ONLY
from socketserver import TCPServer, ThreadingMixIn
from typing import Any

from harness.process import PATIENCE, Address, serving
from harness.tools import Json, corpus_review

WHOLE, TRIMMED = ["whole"], ["trimmed"]


@dataclass
class Webhook:
    """Allows all, with a warning that says whether the review was trimmed. It serves `/debug` only to loopback."""

    tls: ssl.SSLContext | None
    serial: bool = False
    answers_401_without_certificate: bool = False
    connections: int = 0
    hosts: list[str] = field(default_factory=list)
    errors: list[OSError] = field(default_factory=list)


def server_context(pair: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair / "tls.crt", pair / "tls.key")
    return context


@contextmanager
def start_picky(webhook: Webhook, address: Address) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self.reply(200 if ip_address(self.client_address[0]).is_loopback else 403, {})

        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if webhook.answers_401_without_certificate and not self.connection.getpeercert():
                return self.reply(401, {})
            webhook.hosts.append(self.headers["Host"])
            request = review.pop("request")
            is_whole = any(entry.get("fieldsV1") for entry in request["object"]["metadata"].get("managedFields", []))
            response = {"uid": request["uid"], "allowed": True, "warnings": WHOLE if is_whole else TRIMMED}
            self.reply(200, review | {"response": response})

        def reply(self, status: int, value: Json) -> None:
            body = json.dumps(value).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Serial(HTTPServer):
        address_family = AF_INET6 if ":" in address.host else AF_INET

        def server_bind(self) -> None:
            if self.address_family == AF_INET6:
                self.socket.setsockopt(IPPROTO_IPV6, IPV6_V6ONLY, True)
            # HTTPServer's own would look its address up in DNS.
            TCPServer.server_bind(self)

        def finish_request(self, request: Any, client_address: Any) -> None:
            tls = webhook.tls
            webhook.connections += 1
            try:
                with tls.wrap_socket(request, server_side=True) if tls else request as stream:
                    super().finish_request(stream, client_address)
            except OSError as error:
                webhook.errors.append(error)

    class Threaded(ThreadingMixIn, Serial):
        daemon_threads = True

    with serving((Serial if webhook.serial else Threaded)(address, Handler)):
        yield


def connect(ca: Path, address: Address) -> HTTPSConnection:
    context = ssl.create_default_context(cafile=ca)
    # A Service's address is not among the certificate's names.
    context.check_hostname = False
    connection = HTTPSConnection(*address, context=context, timeout=PATIENCE)
    connection.connect()
    return connection


def warnings_for_a_pod(ca: Path, address: Address, path: str = "/") -> list[str]:
    """Sends a review on a new connection."""
    with closing(connect(ca, address)) as connection:
        connection.request("POST", path, corpus_review("pod-create"), {"Content-Type": "application/json"})
        warnings: list[str] = json.load(connection.getresponse())["response"]["warnings"]
        return warnings
