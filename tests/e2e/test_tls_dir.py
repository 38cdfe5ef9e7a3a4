"""`--tls-dir` in front of real servers, which must not mind being asked for their certificate every second."""

import json
import shutil
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness.peers import start_controller_runtime
from harness.process import PATIENCE, free_address, serving
from harness.proxy import start_hooktrim
from harness.tools import corpus_review
from node import witnessed_write


def test_controller_runtime_is_relayed_to_then_trimmed_for_and_logs_nothing(cluster, api, certs, running, tmp_path):
    upstream, service = free_address(), cluster.service()
    webhook = running(start_controller_runtime(certs, upstream))
    proxy = running(start_hooktrim(tmp_path, f"--upstream=https://{upstream}", listen=service.address, search=True))
    logged = webhook.log()
    with cluster.webhook(service, "/witness", ["configmaps"]):
        assert witnessed_write(api, {}) == ["saw managedFields: true"]

    shutil.copy(certs / "tls.crt", tmp_path / "server-cert.pem")
    shutil.copy(certs / "tls.key", tmp_path / "server-key.pem")
    proxy.process.wait_until(lambda: proxy.metric("hooktrim_certificate_matched"), "a match")
    time.sleep(3)
    assert proxy.ready()
    assert webhook.log() == logged
    # The API server keeps its relayed connection, so this takes a new client.
    assert post(cluster, proxy, "/witness")["response"]["warnings"] == ["saw managedFields: false"]


def test_a_webhook_that_serves_one_connection_at_a_time(cluster, certs, running, tmp_path):
    """Row 35, while relaying and then with a matching pair."""
    errors, upstream = [], free_address()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            response = {"uid": review.pop("request")["uid"], "allowed": True}
            body = json.dumps(review | {"response": response}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(HTTPServer):
        def handle_error(self, request, client_address):
            errors.append(client_address)

    server, context = Server(upstream, Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certs / "tls.crt", certs / "tls.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    running(serving(server))
    proxy = running(start_hooktrim(tmp_path, f"--upstream=https://{upstream}", search=True))

    def load():
        with ThreadPoolExecutor(4) as pool:
            for _ in range(4):
                assert all(pool.map(lambda _: post(cluster, proxy, "/")["response"]["allowed"], range(4)))
                time.sleep(0.6)
                assert proxy.ready()

    load()
    assert proxy.metric("hooktrim_tcp_relays_total") == 16
    # An idle connection, such as the API server keeps, occupies the webhook.
    with closing(connect(cluster, proxy)):
        shutil.copytree(certs, tmp_path / "secret")
        time.sleep(2.5)
        assert proxy.ready()
    proxy.process.wait_until(lambda: proxy.metric("hooktrim_certificate_matched"), "a match")
    load()
    assert proxy.metric("hooktrim_review_bytes_count", view="trimmed") == 16
    assert errors == []


def connect(cluster, proxy):
    context = cluster.authority.client_context()
    # A Service's address is not among the certificate's names.
    context.check_hostname = False
    connection = HTTPSConnection(*proxy.address, context=context, timeout=PATIENCE)
    connection.connect()
    return connection


def post(cluster, proxy, path):
    with closing(connect(cluster, proxy)) as connection:
        connection.request("POST", path, corpus_review("pod-create"), {"Content-Type": "application/json"})
        return json.load(connection.getresponse())
