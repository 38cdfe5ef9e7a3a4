"""A small client for kube-apiserver, which shows statuses and warnings as they are."""

import json
import ssl
import threading
import time
from dataclasses import dataclass
from http.client import HTTPSConnection
from typing import Self

from .process import PATIENCE, Address
from .tools import Json

APPLY = "application/apply-patch+yaml"
MERGE = "application/merge-patch+json"

# The server closes a connection after 90 idle seconds.
_IDLE_LIMIT = 60


@dataclass
class Reply:
    status: int
    body: bytes
    warnings: list[str]

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def json(self) -> Json:
        value: Json = json.loads(self.body)
        return value

    def expect_ok(self) -> Self:
        if not self.ok:
            raise RuntimeError(f"kube-apiserver answered {self.status}: {self.body[:1000].decode(errors='replace')}")
        return self


class Api:
    """Keeps one connection per thread, and never retries."""

    def __init__(self, address: Address, context: ssl.SSLContext, token: str) -> None:
        self.address, self._context, self.token = address, context, token
        self._local = threading.local()

    def request(
        self, method: str, path: str, body: Json | bytes | None = None, content_type: str = "application/json"
    ) -> Reply:
        if not hasattr(self._local, "connection"):
            self._local.connection = HTTPSConnection(*self.address, context=self._context, timeout=PATIENCE)
        connection: HTTPSConnection = self._local.connection
        if time.monotonic() > getattr(self._local, "stale_at", 0):
            connection.close()
        self._local.stale_at = time.monotonic() + _IDLE_LIMIT
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type, "User-Agent": "harness"}
        try:
            connection.request(method, path, json.dumps(body).encode() if isinstance(body, dict) else body, headers)
            response = connection.getresponse()
            warnings = [
                header.removeprefix('299 - "').removesuffix('"') for header in response.msg.get_all("Warning", [])
            ]
            return Reply(response.status, response.read(), warnings)
        except OSError:
            connection.close()
            raise

    def get(self, path: str) -> Json:
        return self.request("GET", path).expect_ok().json

    def create(self, path: str, body: Json) -> Json:
        return self.request("POST", path, body).expect_ok().json

    def ensure(self, path: str, body: Json) -> None:
        """Creates an object unless one of that name exists."""
        reply = self.request("POST", path, body)
        if reply.status != 409:
            reply.expect_ok()

    def delete(self, path: str) -> None:
        self.request("DELETE", path).expect_ok()
