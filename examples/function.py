"""A function that annotates each new object with who sent it, and keeps `latest` images out.

python3 examples/function.py 8080
hooktrim serve --tls-cert certs/tls.crt --tls-key certs/tls.key --function http://127.0.0.1:8080
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote


class Function(BaseHTTPRequestHandler):
    # Together these keep connections open, and replies from waiting on a delayed ACK.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        obj = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Hooktrim-Operation"] != "CREATE":
            return self.answer(204)
        for container in obj.get("spec", {}).get("containers", []):
            if container["image"].endswith(":latest"):
                return self.answer(403, f"container {container['name']} needs a fixed image tag")
        annotations = obj["metadata"].setdefault("annotations", {})
        annotations["example.com/created-by"] = unquote(self.headers["Hooktrim-User"])
        return self.answer(200, json.dumps(obj))

    def answer(self, status: int, text: str = "", warning: str = "") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if warning:
            self.send_header("Hooktrim-Warning", quote(warning))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Function).serve_forever()
