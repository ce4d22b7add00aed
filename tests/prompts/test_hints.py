import json
from random import Random
from statistics import fmean

import pytest

import azr
from azr.config.schema import Config, HintsConfig, PromptConfig
from azr.domains.python.trace import trace_of
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder
from azr.prompts.hints import Hint, HintCurriculum, revealed
from azr.prompts.styles import make_style
from azr.tasks.task import Task
from tests.helpers import SMOKE_MODEL, kinds, read_rows, write_rows
from tests.tiny import TOKENIZER

ENCODER = Encoder(TOKENIZER, frozenset())


def curriculum(schedule, memory=None, **settings):
    return HintCurriculum(Config(hints=HintsConfig(schedule, steps=50, **settings)), memory)


def test_a_portion_never_reveals_the_last_piece():
    assert [len(revealed(range(10), p)) for p in (0, 0.47, 1)] == [0, 4, 9]
    assert not revealed(["only"], 1) and not revealed([], 1)


@pytest.mark.parametrize(
    ("schedule", "done", "parameters", "mean"),
    [
        ("beta", 0, [5, 5], 0.5),
        ("beta", 10, [4.01, 6], 0.4006),
        ("beta", 25, [2.525, 7.5], 0.2519),
        ("beta", 60, [0.05, 10], 0.005),
        ("uniform", 10, [0, 0.8], 0.4),
    ],
)
def test_the_schedules(schedule, done, parameters, mean):
    hints = curriculum(schedule)
    assert hints.parameters(done) == pytest.approx(parameters)
    portions = [hints.draw("p", str(n), done + 1).portion for n in range(3000)]
    assert fmean(portions) == pytest.approx(mean, abs=0.015)
    assert curriculum(schedule, hold_steps=done).parameters(done) == hints.parameters(0)


def test_adaback_bisects_each_problems_interval():
    hints = curriculum("adaback")
    path = [
        (0.6, 0.25, [0.6, 1]),
        (0.8, 0.75, [0, 0.8]),
        (0.3, 0.5, [0, 0.3]),
        (0.1, 0, [0.1, 0.3]),
    ]
    for portion, score, interval in path:
        hints.learn([(Hint("p", portion, True), score), (Hint("p", 0), 1)])
        assert hints.state_dict()["intervals"] == {"p": interval}
    restored = curriculum("adaback")
    restored.load_state_dict(json.loads(json.dumps(hints.state_dict())))
    draws = [restored.draw("p", str(n), 1) for n in range(2000)]
    assert all(0.1 <= hint.portion <= 0.3 if hint.adapts else not hint.portion for hint in draws)
    assert fmean(not hint.adapts for hint in draws) == pytest.approx(0.1, abs=0.02)
    low, high = hints.state_dict()["average"]
    assert 0 < low < high < 1
    assert max(restored.draw("new", str(n), 1).portion for n in range(200)) > 0.8


def test_a_trace_is_a_comment_in_the_plain_style_and_the_replys_start_in_the_others(sandbox):
    program = (
        "def f(s):\n    t = s[1:]\n    for c in 'xy':\n        t = c + t\n    return t.upper() * 2"
    )
    task = Task(program, ("'ab'",), ("'YXBYXB'",))
    steps = trace_of(task, sandbox)
    assert steps[:2] == ["def f # s='ab'", "t = s[1:] # t='b'"] and steps[-1] == "=> 'YXBYXB'"
    question = kinds(["code_o"])[0].ask_solver(task)
    for style, ending in (
        ("plain", "\n\n# def f # s='ab'\nassert f('ab') =="),
        ("trace", "\n\n# trace f('ab')\ndef f # s='ab'\n"),
        ("think", "<think> def f # s='ab'"),
    ):
        prompts = PromptBuilder(make_style(PromptConfig(style), ENCODER), 2000)
        hinted = prompts.style.encode(prompts.with_hint(question, steps[0]))
        assert ENCODER.decode(hinted).endswith(ending)
        assert len(prompts.style.encode(prompts.with_hint(question, "a " * 5000))) <= 1500


@pytest.mark.parametrize(
    "program",
    [
        "def f(n):\n    return 1 if n < 2 else n * f(n - 1)",
        "def f(n):\n    a = [0]\n    a[0] += n\n    del a[1:]\n    return f'{a[0] + 1:>{n}}'",
        "def f(n):\n    match n:\n        case 1 + 2j: pass\n    return list(map(str, [n]))",
    ],
)
def test_tracing_does_not_break_a_program(sandbox, program):
    task = kinds(["code_o"])[0].verify(Task(program, ("3",)), sandbox)
    assert trace_of(task, sandbox)[-1] == f"=> {task.outputs[0]}"


@pytest.mark.parametrize(("proposer", "hinted"), [("rl", {0}), ("imitation", {0, 1})])
def test_self_play_hints_no_task_that_it_must_measure(proposer, hinted, tmp_path):
    choice = ["selfplay.kinds=code_o", "selfplay.solver.choice=half_new", "eval.benchmarks=[]"]
    hints = ["hints.schedule=uniform", "hints.start=[1,1]", "hints.end=[1,1]", "run.steps=1"]
    choice.append(f"selfplay.objectives=[proposer_{proposer},solver_rl]")
    azr.train(["experiment=smoke", *choice, *hints, f"run.dir={tmp_path}"])
    answers = [s for s in read_rows(tmp_path / "samples/step-000001.jsonl") if s["role"] == "solve"]
    assert {s["task"]["step"] for s in answers} == {0, 1}
    assert {s["task"]["step"] for s in answers if "hint" in s} == hinted


@pytest.mark.slow
@pytest.mark.nightly
def test_hints_find_a_reward_that_plain_rl_never_does(tmp_path):
    """The answer is one of 8! orders. The warm-up shows only what such a one looks like."""
    random = Random(0)
    sequences = [" ".join(random.sample("bcdefghk", 8)) for _ in range(300)]
    rows = [{"prompt": [{"role": "user", "content": "go:"}], "answer": s} for s in sequences]
    asked = write_rows(tmp_path / "asked.jsonl", rows[:1])

    def train(name, model, *overrides):
        return azr.train(
            [
                *("prompt.style=plain", "model.precision=float32", "run.checkpoint_every=0"),
                *(f"model.path={model}", f"run.dir={tmp_path / name}", *overrides),
            ]
        )

    shown = f"supervised.path={write_rows(tmp_path / 'shown.jsonl', rows[1:])}"
    warm_up = ["experiment=sft", "supervised.prompts=16", "run.steps=60", "eval.benchmarks=[]"]
    model = train("warm", SMOKE_MODEL, *warm_up, shown, "learner.lr=1e-3").model_dir
    rl = [
        *("experiment=grpo_math", f"dataset.path={asked}", "dataset.grader=exact", "run.steps=24"),
        *("dataset.prompts=3", "dataset.samples=12", "dataset.max_tokens=20", "learner.lr=2e-4"),
        "eval.benchmarks=[]",
    ]

    def rewards(name, *overrides):
        rows = read_rows(train(name, model, *rl, *overrides).run_dir / "metrics.jsonl")
        return [row["dataset/reward"] for row in rows[1:]]

    assert not any(rewards("plain"))
    # The portion's range stays the same, so a rise is the model's.
    hinted = rewards(
        "hinted", "hints.schedule=uniform", "hints.start=[0.5,0.75]", "hints.end=[0.5,0.75]"
    )
    assert fmean(hinted[-4:]) > fmean(hinted[:4]) + 0.4, hinted
