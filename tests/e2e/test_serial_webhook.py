"""Row 35: Python's own HTTPServer, which with HTTP/1.1 serves one connection at a time."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness.certs import Authority
from harness.process import free_address
from harness.proxy import start_hooktrim
from picky import TRIMMED, WHOLE, Webhook, connect, server_context, start_picky, warnings_for_a_pod

# More than the server's backlog holds.
PROBES = 12


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")


@pytest.mark.parametrize(("scheme", "search"), [("http", False), ("https", False), ("https", True)])
@pytest.mark.parametrize(("callers", "limit"), [(1, "auto"), (4, "1")])
def test_calls_are_answered_and_the_proxy_stays_ready(authority, running, scheme, search, callers, limit):
    address = free_address()
    running(start_picky(Webhook(server_context(authority.pair) if scheme == "https" else None, serial=True), address))
    flags = (f"--upstream={scheme}://{address}", f"--max-concurrency={limit}", "--managed-fields=drop")
    proxy = running(start_hooktrim(authority.pair, *flags, search=search))
    with ThreadPoolExecutor(callers) as pool:
        for _ in range(PROBES):
            answers = [pool.submit(warnings_for_a_pod, authority.ca, proxy.address) for _ in range(callers)]
            assert proxy.ready()
            assert [answer.result() for answer in answers] == [TRIMMED] * callers


def test_under_tls_dir_a_renewal_is_seen_though_our_connection_occupies_the_webhook(authority, running, tmp_path):
    address, webhook, mount = free_address(), Webhook(server_context(authority.pair), serial=True), tmp_path / "mount"
    mount.mkdir()
    running(start_picky(webhook, address))
    proxy = running(start_hooktrim(mount, f"--upstream=https://{address}", "--managed-fields=drop", search=True))
    # An idle connection, such as the API server keeps, occupies the webhook too.
    with closing(connect(authority.ca, proxy.address)):
        assert all(proxy.ready() for _ in range(PROBES))
    assert warnings_for_a_pod(authority.ca, proxy.address) == WHOLE

    shutil.copytree(authority.pair, mount / "secret")
    proxy.process.wait_until(lambda: proxy.metric("hooktrim_certificate_matched"), "a match")
    assert warnings_for_a_pod(authority.ca, proxy.address) == TRIMMED

    webhook.tls = server_context(authority.issue(tmp_path / "renewed"))

    def is_renewal_seen():
        assert warnings_for_a_pod(authority.ca, proxy.address) in (TRIMMED, WHOLE)
        assert proxy.ready()
        return not proxy.metric("hooktrim_certificate_matched")

    proxy.process.wait_until(is_renewal_seen, "the renewal")
    assert webhook.errors == []
