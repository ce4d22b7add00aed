"""Servers on loopback that speak OpenAI's API: a mock with faults, and a real one."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def chat(content, finish="stop", usage=None, **fields):
    """A chat reply for `Mock`, whose message may have more fields."""
    message = {"role": "assistant", "content": content, **fields}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    reply = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "usage": usage}
    return 200, reply | {"choices": [choice]}


class Mock(ThreadingHTTPServer):
    """Replies with `say(body)`, which is a text, a status, or a status and its JSON."""

    def __init__(self, say):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.say, self.asked, self.answered, self.keys = say, [], [], set()
        self.at_once = self.most_at_once = 0
        self.lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            said = server.say(body)
            server.asked.append(body)
            server.keys.add(self.headers["Authorization"])
            server.at_once += 1
            server.most_at_once = max(server.most_at_once, server.at_once)
        time.sleep(0.02)
        status, reply = said, {"error": {"message": f"no: {self.headers['Authorization']}"}}
        if isinstance(said, tuple):
            status, reply = said
        if isinstance(said, str):
            choice = {"index": 0, "text": said, "message": {"role": "assistant", "content": said}}
            status, reply = (
                200,
                {"id": "1", "object": "chat.completion", "created": 1, "model": "m"},
            )
            reply["choices"] = [choice | {"finish_reason": "stop"}]
            server.answered.append(body)
        with server.lock:
            server.at_once -= 1
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@contextmanager
def transformers_serve(model):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device", "cpu"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    quiet = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with subprocess.Popen(command, env=quiet, stdout=subprocess.DEVNULL) as server:
        try:
            while not _is_listening(port):
                assert server.poll() is None, "transformers serve has ended"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
