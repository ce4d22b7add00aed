import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.helpers import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="no Triton")]


@pytest.fixture(scope="module")
def with_triton():
    """On a CPU it is kept apart, since torch and vLLM behave differently when they find it."""
    if find_spec("triton"):
        return dict(os.environ)
    (pin,) = re.findall(r"^triton==\S+", (ROOT / "requirements.lock").read_text(), re.MULTILINE)
    folder = Path(sys.prefix, pin.replace("==", "-"))
    install = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--target", folder]
    subprocess.run([sys.executable, "-m", *install, pin], check=True)
    return os.environ | {"PYTHONPATH": str(folder)}


def check(name, environment):
    command = [sys.executable, "-P", Path(__file__).with_name("triton_checks.py"), name]
    subprocess.run(command, env=environment, check=True)


def test_the_kernel_passes_its_trial_in_the_interpreter(with_triton):
    check("interpret", with_triton | {"TRITON_INTERPRET": "1"})


@pytest.mark.nightly
def test_the_kernel_compiles_for_real_cards_within_their_shared_memory(with_triton, tmp_path):
    check("compile_for_cards", with_triton | {"TRITON_CACHE_DIR": str(tmp_path)})
