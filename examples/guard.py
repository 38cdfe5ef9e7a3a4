"""A function that sees the old object too: a `team` label cannot change, and a missing one gets a warning.

python3 examples/guard.py 8080
hooktrim serve --tls-cert certs/tls.crt --tls-key certs/tls.key \\
    --function http://127.0.0.1:8080 --function-input request
"""

import json
import sys
from http.server import ThreadingHTTPServer
from typing import Any

from function import Function


def team_of(obj: dict[str, Any] | None) -> str | None:
    labels: dict[str, str] = (obj or {}).get("metadata", {}).get("labels", {})
    return labels.get("team")


class Guard(Function):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        team, old_team = team_of(request["object"]), team_of(request["oldObject"])
        if request["operation"] == "UPDATE" and old_team not in (None, team):
            return self.answer(403, f"the team label must stay {old_team}")
        if request["operation"] == "CREATE" and team is None:
            return self.answer(204, warning="no team label, so nobody is paged for this")
        return self.answer(204)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Guard).serve_forever()
