"""A stand-in on loopback for the routes of the Hub that an upload uses."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        match urlsplit(self.path).path.split("/")[2:]:
            case _ if self.headers.get("Authorization") != "Bearer good":
                self.answer(401, {})
            case [kind, owner, name] if (kind, name) in hub.private:
                self.answer(
                    200,
                    {
                        "id": f"{owner}/{name}",
                        "private": hub.private[kind, name],
                        "sha": hub.commit,
                    },
                )
            case [kind, _, name, "tree", branch]:
                entry = {"type": "file", "oid": "0" * 40, "size": 0}
                paths = hub.files.get((kind, name, branch), {})
                self.answer(200, [{"path": path, **entry} for path in paths])
            case _:
                self.answer(404, {})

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
                repo = f"{made.get('type') or 'model'}s", made["name"]
                if repo in hub.private:
                    status = 409
                else:
                    hub.created.append(made)
                    hub.private[repo] = made.get("visibility") == "private" or made.get("private")
                kind = "datasets/" * (made.get("type") == "dataset")
                reply = {"url": f"{hub.url}/{kind}{made['organization']}/{made['name']}"}
            case [kind, _, name, "branch", branch]:
                main = hub.files.get((kind, name, "main"), {})
                hub.files.setdefault((kind, name, branch), dict(main))
            case [_, _, _, "preupload", _]:
                mode = {"uploadMode": "regular", "shouldIgnore": False}
                reply = {"files": [{"path": f["path"], **mode} for f in json.loads(body)["files"]]}
            case [kind, owner, name, "commit", branch]:
                files = hub.files.setdefault((kind, name, branch), {})
                for part in map(json.loads, body.splitlines()):
                    if part["key"] == "file":
                        files[part["value"]["path"]] = base64.b64decode(part["value"]["content"])
                    elif part["key"] == "deletedFile":
                        del files[part["value"]["path"]]
                oid = "0" * 40
                reply = {"commitUrl": f"{hub.url}/{owner}/{name}/commit/{oid}", "commitOid": oid}
        self.answer(status, reply)

    def answer(self, status, reply):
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
        hub.commit = "0" * 40
        hub.private = {}  # by the kind and name of each repository that exists
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
