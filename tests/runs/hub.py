"""A stand-in on loopback for the routes of the Hub that an upload uses."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = 200, {}
        match urlsplit(self.path).path.split("/")[2:]:
            case ["validate-yaml"]:
                pass
            case _ if self.headers.get("Authorization") != "Bearer good":
                status = 401
            case ["repos", "create"]:
                made = json.loads(body)
                hub.created.append(made)
                kind = "datasets/" * (made.get("type") == "dataset")
                reply = {"url": f"{hub.url}/{kind}{made['organization']}/{made['name']}"}
            case [_, _, _, "preupload", _]:
                mode = {"uploadMode": "regular", "shouldIgnore": False}
                reply = {"files": [{"path": f["path"], **mode} for f in json.loads(body)["files"]]}
            case [kind, owner, name, "commit", branch]:
                files = hub.files.setdefault((kind, name, branch), {})
                for part in map(json.loads, body.splitlines()):
                    if part["key"] == "file":
                        files[part["value"]["path"]] = base64.b64decode(part["value"]["content"])
                oid = "0" * 40
                reply = {"commitUrl": f"{hub.url}/{owner}/{name}/commit/{oid}", "commitOid": oid}
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.url, hub.created, hub.files = f"http://127.0.0.1:{hub.server_port}", [], {}
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
