import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr import Task, TaskSet
from azr_sandbox import Sandbox, SandboxError, rewards, trl_reward, verl_reward
from azr_sandbox.replies import extract_answer
from azr_sandbox.replies.layout import answer_block
from tests.helpers import SMOKE_MODEL

PROGRAM = "def f(x):\n    return x * x"
TASK = {"kind": "code_o", "program": PROGRAM, "input": "7", "output": "49"}
prose = st.text("ab 1\n#<>/()", max_size=12)


@given(
    prose,
    prose,
    st.lists(st.text("ab1[]', \n`", max_size=8), max_size=2).map(repr),
    st.sampled_from(["output", "OUTPUT", "python", ""]),
)
def test_an_answer_is_found_whatever_stands_around_it(reasoning, after, answer, label):
    fenced = f"```{label}\n{answer}\n```"
    decoy = "<answer>no</answer>"
    framed = f"{reasoning}{decoy}</think>\n<answer>{fenced}</answer>{after}{decoy}"
    assert answer_block(framed) == fenced
    for reply in (answer, f"{reasoning}\n{fenced}\n{after}", framed):
        assert extract_answer(reply, "code_o") == answer.strip()


@pytest.mark.parametrize(
    ("source", "truth", "extra"),
    [
        ("mine", TASK, None),
        ("mine", json.dumps(TASK), {"index": 3}),
        ("code_o", "49", None),
        ("mine", "49", TASK | {"output": None}),
    ],
)
def test_verls_signature(source, truth, extra):
    def score(reply):
        return verl_reward(
            data_source=source, solution_str=reply, ground_truth=truth, extra_info=extra
        )

    assert [
        score(reply) for reply in ("</think><answer>```output\n49\n```</answer>", "49", "7 * 7", "")
    ] == [1, 1, 0, 0]


def test_an_output_that_looks_like_json_is_not_taken_for_a_task():
    assert verl_reward("code_o", "{'a': 1}", '{"a": 1}') == 1


def test_trls_signature_with_mixed_kinds_and_conversations():
    columns = {
        "kind": ["code_i", "code_o", "code_f"],
        "program": [PROGRAM] * 3,
        "input": ["7", "7", None],
        "output": ["49", "49", None],
        "inputs": [None, None, np.array(["1", "2"])],
        "outputs": [None, None, ["1", "4"]],
    }
    completions = [
        [{"role": "assistant", "content": "-7"}],
        "48",
        f"So:\n```python\n{PROGRAM}\n```",
    ]
    assert trl_reward(prompts=[""] * 3, completions=completions, trainer_state=None, **columns) == [
        1,
        0,
        1,
    ]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", "thinking"])
def test_reasoning_in_a_field_of_its_own_is_read_as_reasoning(field):
    def message(content):
        return [{"role": "assistant", field: "```output\n49\n```", "content": content}]

    completions = [message("<answer>```output\n49\n```</answer>"), message(None)]
    columns = {name: [value] * 2 for name, value in TASK.items()}
    assert trl_reward(completions, **columns) == [1, 0]
    assert [verl_reward("", completion, TASK) for completion in completions] == [1, 0]
    tasks = TaskSet(style="think")
    row = tasks.row("code_o", Task(PROGRAM, ("7",), ("49",)))
    assert tasks.trl_reward(completions, **{name: [row[name]] * 2 for name in row}) == [1, 0]


def test_a_fault_or_a_malformed_task_is_never_a_zero():
    with pytest.raises(ValueError, match="'kind' must be"):
        verl_reward("gsm8k", "1", "1")
    with pytest.raises(ValueError, match="no usable output"):
        verl_reward("code_o", "1", "<map object>")
    with Sandbox(workers=1) as closed:
        pass
    with pytest.raises(SandboxError):
        verl_reward("code_i", "7", TASK | {"kind": "code_i"}, sandbox=closed)


def test_it_loads_by_path_without_torch_and_works_after_a_fork():
    script = f"""
import os, runpy, sys
reward = runpy.run_path({rewards.__file__!r})["verl_reward"]
def scores():
    return [reward("", str(n), {TASK | {"kind": "code_i"}}) for n in range(8)] == [0] * 7 + [1]
assert scores()
child = os.fork()
assert scores()
if child:
    assert os.waitpid(child, 0)[1] == 0 and scores() and "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.slow
def test_a_trl_grpo_step_learns_from_our_reward(tmp_path):
    from datasets import Dataset
    from transformers import AutoTokenizer
    from trl import GRPOConfig, GRPOTrainer

    programs = [
        f"def f(nums):\n    return {e}" for e in ("max(nums)", "min(nums)", "len(nums)", "nums[0]")
    ]
    rows = [
        {
            "prompt": f"{program}\n\nassert f([3, 5, 8]) ==",
            "kind": "code_o",
            "program": program,
            "input": "[3, 5, 8]",
        }
        for program in programs
    ]
    (newline,) = AutoTokenizer.from_pretrained(SMOKE_MODEL).encode("\n")
    config = GRPOConfig(
        output_dir=str(tmp_path),
        max_steps=1,
        per_device_train_batch_size=64,
        num_generations=16,
        max_completion_length=2,
        generation_kwargs={"forced_eos_token_id": newline},
        use_cpu=True,
        bf16=False,
        report_to=[],
        logging_steps=1,
        save_strategy="no",
    )
    trainer = GRPOTrainer(
        SMOKE_MODEL, reward_funcs=trl_reward, args=config, train_dataset=Dataset.from_list(rows)
    )
    trainer.train()
    logged = trainer.state.log_history[0]
    assert 0 < logged["rewards/trl_reward/mean"] < 1 and logged["grad_norm"] > 0
