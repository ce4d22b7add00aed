"""The example that is a whole game in one file."""

import ast
import json

import pytest

import azr
import azr_sandbox
from tests.domains.scripted_steps import Steps
from tests.helpers import ROOT, write_rows

FILE = ROOT / "examples/repair_kind.py"
RIGHT = "def f(x):\n    return [x * 3, x + 100, 7]"
BUG = RIGHT.replace("+", "-")
styles = pytest.mark.parametrize("style", ["plain", "direct"])


def game(sandbox, tmp_path, style, bugs, repairs=lambda prompt: [RIGHT], *overrides):
    def say(prompt):
        programs = repairs(prompt) if "Repair it" in prompt else bugs
        if style == "plain":
            return [f"{program.removeprefix('def f')}\n\n" for program in programs]
        return [f"Here it is:\n```python\n{program}\n```" for program in programs]

    seed = {"program": RIGHT, "inputs": ["1", "2", "3", "4"]}
    settings = [f"selfplay.seeds={write_rows(tmp_path / 'seed.jsonl', [seed])}"]
    settings += [f"selfplay.kinds={FILE}:Repair", f"selfplay.proposer.samples={len(bugs)}"]
    return Steps(sandbox, say, *settings, f"prompt.style={style}", *overrides)


@styles
def test_only_a_real_repair_is_rewarded(sandbox, tmp_path, style):
    def repairs(prompt):
        call, _, output = (
            prompt.partition("assert f(")[2].partition(". Repair")[0].partition(") ==")
        )
        special_case = BUG.replace("return", f"return {output} if x == {call} else")
        reworded = "def f(n):\n    return [n + n + n, 100 + n, 7]"
        return [reworded, BUG, special_case, f"def f(x):\n    return {output}"]

    steps = game(sandbox, tmp_path, style, [BUG], repairs)
    step = steps.next()
    assert [row["reward"] for row in step.rows("solve")] == [1, -0.5, -0.5, -0.5]
    assert [row["reward"] for row in step.rows("propose")] == [0.75]
    prompt, task = step.rows("solve")[0]["prompt"], steps.tasks("repair")[-1]
    assert BUG in prompt and "x + 100" not in prompt
    assert len(task.outputs) == 4 and sum(output in prompt for output in task.outputs) == 1


@styles
def test_only_a_small_new_bug_that_shows_is_rewarded(sandbox, tmp_path, style):
    causes = {
        BUG: "new",
        RIGHT: "harmless",
        RIGHT.replace("x * 3", "3 * x"): "harmless",
        RIGHT.replace("7", "y"): "harmless",  # it raises
        RIGHT.replace("]", ""): "harmless",
        "def f(x):\n    return None": "rewrite",
        RIGHT.replace("100", "101"): "new",
        BUG.replace("x - 100", "x-100"): "new",
        BUG.replace("x - 100", "x -100"): "repeated_shape",
    }
    rows = (
        game(sandbox, tmp_path, style, list(causes), lambda _: [RIGHT, BUG]).next().rows("propose")
    )
    assert [row.get("cause") or row["refusal"] or "new" for row in rows] == list(causes.values())
    assert [row["reward"] > 0 for row in rows] == [cause == "new" for cause in causes.values()]


def test_the_label_is_the_stored_program_and_a_checkpoint_keeps_the_bug(sandbox, tmp_path):
    steps = game(sandbox, tmp_path, "plain", [BUG])
    assert any(BUG in label and label.endswith(f"{RIGHT}\n\n") for label in steps.next().labels)
    before = steps.tasks("repair")
    steps.environment.load_state_dict(json.loads(json.dumps(steps.environment.state_dict())))
    assert steps.tasks("repair") == before
    assert [task.data["bug"] for task in before] == [RIGHT.replace("3", "4"), BUG]


def test_it_breaks_the_programs_that_another_kind_proposes(sandbox):
    def say(prompt):
        if "Change a few" in prompt and RIGHT in prompt:
            return [f"{BUG.removeprefix('def f')}\n\n"]
        return [f"{RIGHT.removeprefix('def f')}\n\nprint(f(4))  #"]

    kinds = f"selfplay.kinds=[code_o,{FILE}:Repair]"
    steps = Steps(sandbox, say, kinds, "selfplay.proposer.prompts=8", "selfplay.proposer.samples=1")
    steps.next(), steps.next()
    bugs = [task.data["bug"] for task in steps.tasks("repair") if task.program == RIGHT]
    assert bugs[:2] == [RIGHT.replace("3", "4"), BUG]


def test_it_uses_only_public_names():
    for node in ast.walk(ast.parse(FILE.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("azr"):
            assert node.module == "azr_sandbox"
            assert {name.name for name in node.names} <= set(azr_sandbox.__all__)
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            assert ast.unparse(node.value) != "azr" or node.attr in azr.__all__


@pytest.mark.slow
def test_a_run_trains_on_it_beside_the_usual_kinds(tmp_path):
    settings = ["experiment=smoke", f"selfplay.kinds=[code_i,code_o,code_f,{FILE}:Repair]"]
    settings += ["run.steps=1", "selfplay.max_seeds=8", "eval.benchmarks=[]"]
    result = azr.train([*settings, f"run.dir={tmp_path}"])
    assert {"propose/repair/valid", "solve/repair/correct"} <= result.history[-1].keys()
    assert any(task["data"]["bug"] for task in result.tasks if task["kind"] == "repair")
