"""Each family of models through sampling, sleep, an update and waking, on real vLLM."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed"),
]

# How each one's weights should travel.
ROUTES = {
    **dict.fromkeys(["mistral", "phi3", "gemma3", "mixtral"], "memory"),
    **dict.fromkeys(["gemma3:lora", "qwen3_moe:lora"], "memory"),
    **dict.fromkeys(["gemma2:lora", "gemma3_text:lora"], "adapter"),
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    command = [sys.executable, "-m", "tests.cluster.family_cycles", folder, *ROUTES]
    on_cpu = os.environ | {"VLLM_TARGET_DEVICE": "cpu"}
    done = subprocess.run(command, capture_output=True, text=True, env=on_cpu, timeout=900)
    assert done.returncode == 0, done.stderr[-6000:]
    return json.loads(done.stdout)


@pytest.mark.parametrize("case", ROUTES)
def test_vllm_runs_the_learners_new_weights(found, case):
    assert (found[case]["level"], found[case]["route"]) == ("ok", ROUTES[case]), found[case]["text"]


def test_the_engine_starts_and_ends_as_a_gpu_needs(found):
    engine = found["mistral"]
    assert engine["steps_where_built"] and not engine["closed_asleep"]
    assert not engine["flashinfer_sampler"]
    assert (engine["prefill_tokens"], engine["torch_threads"]) == (16384, 2)


def test_a_request_that_comes_during_an_update_starts_once(found):
    assert {engine["late_starts"] for engine in found.values()} == {1}
