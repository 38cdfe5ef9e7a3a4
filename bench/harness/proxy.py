"""`hooktrim serve` as a child process, and its metrics."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from .process import PATIENCE, Address, Process, free_address, spawn
from .tools import hooktrim_binary

_SAMPLE = re.compile(r"^(\w+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


@dataclass
class Proxy:
    process: Process
    address: Address
    admin: Address

    def ready(self) -> bool:
        return self._get("/readyz")[0] == 200

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples called `name` that have these labels; 0 if there are none."""
        samples = _SAMPLE.findall(self._get("/metrics")[1])
        return sum(
            float(value)
            for sample, its_labels, value in samples
            if sample == name and labels.items() <= dict(_LABEL.findall(its_labels)).items()
        )

    def _get(self, path: str) -> tuple[int, str]:
        with closing(HTTPConnection(*self.admin, timeout=PATIENCE)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()


@contextmanager
def start_hooktrim(
    certs: Path,
    *flags: object,
    listen: Address | None = None,
    search: bool = False,
    binary: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Iterator[Proxy]:
    """Runs `hooktrim serve FLAGS` with the pair in the directory `certs`, and waits until it is ready.

    With `search`, the directory is passed as --tls-dir.
    """
    listen, admin = listen or free_address(), free_address()
    command = [binary or hooktrim_binary(), "serve", "--listen", listen, "--admin-listen", admin]
    pair = ["--tls-dir", certs] if search else ["--tls-cert", certs / "tls.crt", "--tls-key", certs / "tls.key"]
    with spawn([*command, *pair, *flags], env) as process:
        proxy = Proxy(process, listen, admin)
        process.wait_until(proxy.ready, "hooktrim to be ready")
        yield proxy


def upstream_flags(certs: Path, upstream: Address) -> list[object]:
    """Flags for a verified TLS connection to a webhook that serves a pair from the same authority as `certs`."""
    return [
        *("--upstream", f"https://{upstream}"),
        *("--upstream-ca", certs / "ca.crt"),
        *("--upstream-server-name", "localhost"),
    ]


def hidden_share(proxy: Proxy) -> float:
    """The fraction of all review bytes so far that the webhook was not sent."""
    original, trimmed = (proxy.metric("hooktrim_review_bytes_sum", view=view) for view in ("original", "trimmed"))
    return 1 - trimmed / original
