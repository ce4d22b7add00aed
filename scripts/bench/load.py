"""A sandbox service of our own on loopback, under load, with its workers being killed.

A tenth of the requests are endless loops, memory hogs and print floods, on both routes. It fails
if a request goes unanswered or gets a wrong result, or if a process or a file is left behind.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random
from typing import Any

import psutil

HOSTILE = [
    "while True: pass",
    "while True: hoard.append(b'x' * 10**7)",
    "while True: print('x' * 999)",
]
SECONDS, MEMORY_MB = 0.25, 256
KILL_EVERY_SECONDS = 0.25


class Service:
    def __init__(self, scratch: str) -> None:
        command = [sys.executable, "-m", "azr_sandbox", "serve", "--port", "0"]
        environment = os.environ | {"TMPDIR": scratch, "AZR_SANDBOX_TOKEN": ""}
        self.process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)
        self.url = next(
            m[0] for line in self.process.stderr if (m := re.search(r"http://\S+", line))
        )
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.seen: set[psutil.Process] = set()
        self.memory: list[tuple[float, int, int]] = []  # the service's MiB, descriptors, workers
        self.kills = 0

    def post(self, route: str, body: dict[str, Any]) -> Any:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + route, json.dumps(body).encode(), headers)
        with self.opener.open(request, timeout=300) as response:
            return json.load(response)

    def harass(self, done: threading.Event) -> None:
        """Kill one of the service's own descendants, again and again, and watch its size."""
        random = Random(0)
        while not done.wait(KILL_EVERY_SECONDS):
            with suppress(psutil.NoSuchProcess, IndexError):
                workers = self.process.children(recursive=True)
                self.seen.update(workers)
                self.memory.append(
                    (self.process.memory_info().rss / 2**20, self.process.num_fds(), len(workers))
                )
                random.choice(workers).kill()
                self.kills += 1


def ask(service: Service, number: int) -> str:
    random = Random(number)
    hostile, as_script = number % 10 == 0, random.random() < 0.5
    body = f"hoard = []\n    {random.choice(HOSTILE)}" if hostile else "return sum(range(n))"
    program, expected = f"def f(n):\n    {body}", str(sum(range(number)))
    try:
        if as_script:
            script = {"code": f"{program}\nprint(f(int(input())))", "stdin": str(number)}
            reply = service.post(
                "/run_code", script | {"run_timeout": SECONDS, "memory_limit_MB": MEMORY_MB}
            )
            good = reply["status"] == "Success" and reply["run_result"]["stdout"] == f"{expected}\n"
            right = reply["status"] == "Failed" if hostile else good
        else:
            row = {"kind": "run", "program": program, "input": str(number)}
            limits = {"cpu_seconds": SECONDS, "memory_mb": MEMORY_MB}
            (verdict,) = service.post("/grade", {"rows": [row], "limits": limits})["verdicts"]
            right = (
                verdict["verdict"] == "invalid" if hostile else verdict.get("output") == expected
            )
    except OSError:
        return "unanswered"
    return "right" if right else "wrong"


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def run(requests: int, clients: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(clients + 1) as threads:
        service, done, began = Service(scratch), threading.Event(), time.monotonic()
        try:
            harassing = threads.submit(service.harass, done)
            outcomes = Counter(threads.map(lambda number: ask(service, number), range(requests)))
        finally:
            done.set()
            service.process.terminate()
        harassing.result()
        status = service.process.wait(60)
        left = sum(map(is_alive, service.seen)) + len(os.listdir(scratch))
    size = len(service.memory)
    quarters = [service.memory[n * size // 4 : (n + 1) * size // 4] for n in range(4)]
    peaks = [[round(max(column)) for column in zip(*quarter, strict=True)] for quarter in quarters]
    return {
        "benchmark": "load",
        **{outcome: outcomes[outcome] for outcome in ("right", "wrong", "unanswered")},
        "workers_killed": service.kills,
        "left_behind": left,
        "exit_status": status,
        "seconds": round(time.monotonic() - began),
        **dict(
            zip(
                ("peak_mib", "peak_descriptors", "peak_processes"),
                zip(*peaks, strict=True),
                strict=True,
            )
        ),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=64)
    result = run(**vars(parser.parse_args()))
    for name, value in result.items():
        print(f"{name.replace('_', ' '):18}{value}{' by quarter' * name.startswith('peak')}")
    print(json.dumps(result))
    return int(any(result[name] for name in ("wrong", "unanswered", "left_behind", "exit_status")))


if __name__ == "__main__":
    sys.exit(main())
