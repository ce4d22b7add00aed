"""A real `azr-sandbox serve` on loopback, and ways to look at processes."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil
import pytest
import requests

from azr_sandbox import confinement


@dataclass
class Service:
    process: psutil.Popen
    url: str

    def post(self, route, **options):
        return requests.post(self.url + route, timeout=60, **options)

    def run(self, code, **fields):
        return self.post("/run_code", json={"code": code, **fields}).json()

    def metric(self, name):
        text = requests.get(f"{self.url}/metrics", timeout=60).text
        found = re.search(rf"^{re.escape(name)} (\S+)", text, re.MULTILINE)
        return float(found[1]) if found else 0


@contextmanager
def serving(*arguments, python=sys.executable, **environment):
    command = [python, "-m", "azr_sandbox", "serve", "--port", "0", *arguments]
    environment = os.environ | {"AZR_SANDBOX_TOKEN": "", "CALLERS_SECRET": "secret"} | environment
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url = next(m[0] for line in process.stderr if (m := re.search(r"http://\S+", line)))
            yield Service(process, url)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def needs_the_kernel(layers):
    if not all(layers.values()):
        pytest.skip(f"this kernel lacks a layer: {layers}")


@contextmanager
def without_layers(*names):
    """Let sandboxes that start now find no `landlock`, or no `seccomp`, in the kernel."""

    def unsupported(*_, **__):
        raise OSError("not on this kernel")

    builders = {"landlock": "file_rules", "seccomp": "syscall_filters"}
    with pytest.MonkeyPatch.context() as patch:
        for name in names:
            patch.setattr(confinement, builders[name], unsupported)
        yield


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living
