"""Rows 55 and 56, for `test_tls_dir.py`, which runs this in a network namespace that has the pod's address."""

import sys
from contextlib import closing
from pathlib import Path

from harness.process import Address
from harness.proxy import start_hooktrim
from picky import TRIMMED, Webhook, connect, server_context, start_picky, warnings_for_a_pod


def main(pair: Path, pod_ip: str, listens_on: str) -> None:
    webhook = Webhook(server_context(pair))
    with (
        start_picky(webhook, Address(listens_on, 9443)),
        start_hooktrim(pair, f"--upstream=https://[{pod_ip}]:9443", "--managed-fields=drop", search=True) as proxy,
    ):
        assert warnings_for_a_pod(pair / "ca.crt", proxy.address) == TRIMMED
        assert webhook.hosts == [str(proxy.address)]
        with closing(connect(pair / "ca.crt", proxy.address)) as connection:
            connection.request("GET", "/debug")
            assert connection.getresponse().status == 403
        assert proxy.metric("hooktrim_tcp_relays_total") == 0


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
