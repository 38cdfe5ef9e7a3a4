"""A throwaway certificate authority, made with openssl so that the tests do not rest on `hooktrim certs`."""

import secrets
import shutil
import ssl
import subprocess
from pathlib import Path

from .tools import tool

_NEW_CERTIFICATE = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"


class Authority:
    """`ca` is the root's PEM file. `pair` is a directory that serves loopback and any Service in `default`."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.ca, self._key = directory / "ca.crt", directory / "ca.key"
        _openssl("-subj", "/CN=hooktrim test authority", "-keyout", self._key, "-out", self.ca)
        self.pair = self.issue(directory / "pair")

    def issue(self, directory: Path, *dns_names: str) -> Path:
        """Writes `tls.crt`, `tls.key` and `ca.crt` into a directory, as a mounted Secret has them."""
        directory.mkdir(parents=True, exist_ok=True)
        names = ["IP:127.0.0.1", *(f"DNS:{name}" for name in ("localhost", "*.default.svc", *dns_names))]
        _openssl(
            *("-subj", "/CN=webhook", "-CA", self.ca, "-CAkey", self._key, "-set_serial", secrets.randbits(63)),
            *("-addext", "basicConstraints=critical,CA:FALSE", "-addext", f"subjectAltName={','.join(names)}"),
            *("-keyout", directory / "tls.key", "-out", directory / "tls.crt"),
        )
        shutil.copy(self.ca, directory)
        return directory

    def client_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca)


def _openssl(*arguments: object) -> None:
    command = [tool("openssl"), *_NEW_CERTIFICATE.split(), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"openssl failed: {done.stderr}")
