"""Python's own HTTPServer, which with HTTP/1.1 serves one connection at a time."""

import json
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlopen

import pytest

from harness.process import free_address, serving
from harness.proxy import start_hooktrim
from harness.scripted import Script
from harness.tools import corpus_review


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(0.2)
        body = json.dumps(Script().answer(review)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_four_reviews_at_once_are_answered_and_the_proxy_stays_ready(certs, running, scheme):
    address = free_address()
    server = HTTPServer(address, Handler)
    if scheme == "https":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certs / "tls.crt", certs / "tls.key")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    running(serving(server))
    proxy = running(start_hooktrim(certs, f"--upstream={scheme}://{address}"))
    trust = ssl.create_default_context(cafile=certs / "ca.crt")
    trust.check_hostname = False

    def is_allowed():
        with urlopen(f"https://{proxy.address}/?timeout=20s", corpus_review("pod-create"), context=trust) as reply:
            return json.load(reply)["response"]["allowed"]

    with ThreadPoolExecutor(4) as pool:
        for _ in range(2):
            answers = [pool.submit(is_allowed) for _ in range(4)]
            # More probes than the server's backlog holds, during the calls and after them.
            for _ in range(12):
                assert proxy.ready()
                time.sleep(0.25)
            assert [answer.result() for answer in answers] == [True] * 4
