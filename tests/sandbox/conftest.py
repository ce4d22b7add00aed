import os
import subprocess
import sys
import tempfile

import pytest

from azr_sandbox import Limits, RemoteSandbox, Sandbox
from tests.helpers import ROOT
from tests.sandbox.serving import serving


@pytest.fixture(scope="session")
def service():
    with serving("--max-seconds", "20") as running:
        yield running


@pytest.fixture(scope="session", params=["kernel", "floor", "service"])
def verifier(request):
    """Each way to get a verdict. They must all agree."""
    limits = Limits(cpu_seconds=0.25)
    if request.param == "service":
        chosen = RemoteSandbox([request.getfixturevalue("service").url], limits=limits)
    else:
        chosen = Sandbox(limits=limits, kernel=request.param == "kernel")
    with chosen:
        yield chosen


@pytest.fixture
def installed_alone():
    """The python of a new environment with `./sandbox` alone, that any user can run if possible."""
    system = "/usr/bin/python3"
    check = [system, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
    base = system if os.path.exists(system) and not subprocess.call(check) else sys.executable
    uv = [sys.executable, "-m", "uv", "--quiet"]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        subprocess.run([*uv, "venv", "--python", base, f"{folder}/venv"], check=True)
        install = [
            "pip",
            "install",
            "--python",
            f"{folder}/venv",
            "-c",
            "requirements.lock",
            "./sandbox",
        ]
        subprocess.run([*uv, *install], check=True, cwd=ROOT)
        yield f"{folder}/venv/bin/python"
