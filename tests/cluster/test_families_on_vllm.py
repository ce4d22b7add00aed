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
    # vLLM runs the first three on the classes of transformers.
    **dict.fromkeys(["smollm3", "olmo3", "olmo2", "granite", "gemma4_text"], "memory"),
}
TRIALS = ["temperatures", "frozen", "two", "config"]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    command = [sys.executable, "-m", "tests.cluster.family_cycles", folder, *ROUTES, *TRIALS]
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
    assert {found[case]["late_starts"] for case in ROUTES} == {1}


def test_vllm_changes_nothing_for_a_model_that_loads_after_it(found):
    assert {case: found[case]["changed"] for case in ROUTES} == {case: [] for case in ROUTES}
    assert found["config"]["is_kept"]


def test_a_request_is_sampled_at_its_own_temperature_however_far_from_the_runs(found):
    for temperature, (drawn, expected, error) in found["temperatures"]["means"].items():
        assert drawn == pytest.approx(expected, abs=4 * error + 1e-6), temperature
    assert found["temperatures"]["copied"] == [0.001, 9.0]


def test_a_frozen_proposer_runs_on_the_engine_of_a_lora_policy(found):
    frozen = found["frozen"]
    assert frozen["proposer"] < 1e-4 and frozen["solver"] > 0.05 and frozen["shares"] == [0.4]


def test_two_trained_models_divide_the_share_and_only_one_sleeps(found):
    two = found["two"]
    assert (two["levels"], two["asleep"], two["shares"]) == (["ok"] * 2, [True, False], [0.4] * 2)
    assert two["closed"] == [0, 1]


def test_two_engines_of_one_process_can_sample_at_once(found):
    assert found["two"]["gap"] < 1e-4
