"""Any cluster with a node, reached through kubectl and Helm."""

import json
import socket
import subprocess
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from harness.tools import Json, tool


@dataclass
class Cluster:
    kubeconfig: Path
    # Where `kubectl proxy` listens. It passes each request on once, with whatever credentials the kubeconfig has.
    proxy: Path
    # Where the webhooks run, and where the objects that they see are written.
    namespace: str
    writes_namespace: str

    def kubectl(self, *arguments: object, stdin: str | None = None) -> str:
        return run(*self.command("kubectl"), *arguments, stdin=stdin)

    def helm(self, *arguments: object) -> str:
        return run(*self.command("helm"), *arguments)

    def command(self, program: str) -> list[str]:
        return [tool(program), f"--kubeconfig={self.kubeconfig}", f"--namespace={self.namespace}"]

    def apply(self, *objects: Json) -> None:
        """Each object goes to the namespace that it names."""
        manifests = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--server-side", "--force-conflicts", "--namespace=", "--filename=-", stdin=manifests)

    def get(self, *what: str) -> Json:
        return json.loads(self.kubectl("get", "--output=json", *what))

    def roll_out(self) -> None:
        """Waits until every Deployment has its new pods and the old ones are gone, since stopping can fail writes."""
        self.kubectl("rollout", "status", "deployments", "--timeout=3m")
        for pod in self.get("pods")["items"]:
            if "deletionTimestamp" in pod["metadata"]:
                self.kubectl("wait", "--for=delete", f"pod/{pod['metadata']['name']}", "--timeout=2m")

    def connect(self) -> HTTPConnection:
        connection = HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(60)
        connection.sock.connect(str(self.proxy))
        return connection


def run(*command: object, stdin: str | None = None) -> str:
    """The output of a command that must succeed. What it says on stderr shows with a failed test."""
    return subprocess.run([*map(str, command)], input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout
