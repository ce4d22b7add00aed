"""RL and supervised training on data, through the whole loop on the tiny model."""

import asyncio
from statistics import fmean

import pyarrow
import pyarrow.parquet
import pytest

import azr
from azr.config.schema import RowsConfig
from azr.data import generated
from azr.data.records import Record
from azr.envs.rows import Batches
from azr.graders.questions import question_problems
from tests.helpers import ROOT, read_rows, write_rows

REWARDS = ROOT / "tests/envs/rewards.py"


def train(folder, *overrides):
    run = azr.train(
        ["experiment=smoke", "eval.benchmarks=[]", f"run.dir={folder / 'run'}", *overrides]
    )
    return read_rows(run.run_dir / "metrics.jsonl")[1:]


def on_rows(folder, rows, *overrides):
    path = write_rows(folder / "rows.jsonl", rows)
    sizes = ["dataset.prompts=2", "dataset.samples=2", "dataset.max_tokens=6", "run.steps=1"]
    return train(folder, "mix.environments=dataset", f"dataset.path={path}", *sizes, *overrides)


def learn_digits(folder, *overrides):
    rows = [{"prompt": [{"role": "user", "content": f"{name} ="}]} for name in "abcx"]
    sizes = ["dataset.prompts=4", "dataset.samples=6", "run.steps=20", "run.checkpoint_every=0"]
    return on_rows(
        folder, rows, f"dataset.grader={REWARDS}:digits", *sizes, "learner.lr=3e-4", *overrides
    )


def change(steps, metric):
    return fmean(row[metric] for row in steps[-4:]) - fmean(row[metric] for row in steps[:4])


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        "reinforce_plus_plus",
        "reinforce_plus_plus_baseline",
        "grpo",
        "dr_grpo",
        "rloo",
        "grpo_neg",
        "gae",
    ],
)
def test_reward_rises_under_each_estimator(tmp_path, estimator, capsys):
    assert (
        change(learn_digits(tmp_path, f"algorithm.estimator={estimator}"), "dataset/reward") > 0.3
    )
    assert ("this one is ours" in capsys.readouterr().err) == (estimator == "grpo_neg")


@pytest.mark.slow
def test_a_critic_learns_while_the_policy_waits(tmp_path):
    settings = ["algorithm.estimator=gae", "critic.warmup_steps=20", "critic.lr=1e-3"]
    steps = learn_digits(tmp_path, *settings, "dataset.wrong=1", "dataset.right=2")
    assert steps[-1]["critic/error"] < steps[0]["critic/error"] / 10
    assert abs(change(steps, "dataset/reward")) < 0.1


@pytest.mark.slow
def test_ppo_with_an_adaptive_kl_resumes_to_the_same_end(tmp_path):
    settings = [
        "algorithm.estimator=gae",
        "algorithm.kl.reward_coef=0.1",
        "algorithm.kl.target=0.01",
    ]
    settings += [
        "algorithm.mini_batches=2",
        "learner.schedule.shape=linear",
        "learner.schedule.steps=4",
    ]
    ends = []
    for name, stops in (("whole", [4]), ("resumed", [2, 4])):
        (tmp_path / name).mkdir()
        for stop in stops:
            steps = learn_digits(tmp_path / name, *settings, f"run.steps={stop}")
        ends.append({key: value for key, value in steps[-1].items() if not key.startswith("perf/")})
    assert ends[0] == ends[1] and ends[0]["kl/reward_coef"] != 0.1


def test_a_warm_up_then_a_mix_of_self_play_verl_rows_and_demonstrations(tmp_path):
    row = {
        "data_source": "sums",
        "prompt": [
            {"role": "system", "content": "# Python"},
            {"role": "user", "content": "assert 1 + 1 =="},
        ],
        "reward_model": {"style": "rule", "ground_truth": "2"},
        "extra_info": {"index": 0},
    }
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "verl.parquet")
    *warm, mixed = train(
        tmp_path,
        *("mix.environments=[selfplay,dataset,supervised]", "mix.weights=[1,0.5,0.1]"),
        *(
            "mix.warmup_steps=3",
            "selfplay.kinds=code_o",
            "supervised.prompts=4",
            "supervised.path=arithmetic",
            "learner.lr=3e-4",
        ),
        *(f"dataset.path={tmp_path / 'verl.parquet'}", "dataset.grader=exact"),
        *("dataset.prompts=1", "dataset.max_tokens=4"),
    )
    assert warm[2]["learner/supervised_loss"] < warm[0]["learner/supervised_loss"] - 0.5
    assert [step["sampler/generated_tokens"] for step in warm] == [0, 0, 0]
    assert {"dataset/reward", "solve/code_o/reward", "learner/supervised_loss"} <= mixed.keys()
    samples = read_rows(tmp_path / "run/samples/step-000004.jsonl")
    assert {sample["environment"] for sample in samples} == {"selfplay", "dataset", "supervised"}


FINE = {"question": "?", "answer": "fine"}
BROKEN = f"dataset.grader={REWARDS}:broken"


@pytest.mark.parametrize(
    ("row", "override", "message"),
    [
        (
            {"question": "word " * 400, "answer": 1},
            "run.seed=0",
            r"line 2: its prompt has \d+ tokens",
        ),
        (
            {"question": "?"},
            "run.seed=0",
            "line 2: the field answer or .* is missing; it has question",
        ),
        ({"question": "?"}, BROKEN, "line 2: the field answer or .* is missing"),
        (FINE | {"answer": "raise"}, BROKEN, "line 2: .*broken raised ZeroDivisionError"),
        (FINE | {"answer": "nan"}, BROKEN, "line 2: .*broken returned nan, not a finite score"),
        (FINE, f"dataset.grader={REWARDS}:absent", "cannot load .* no attribute 'absent'"),
        (FINE, "mix.warmup_steps=1", "Set supervised.path"),
        (FINE, "dataset.path=absent.parquet", "there is no file absent.parquet"),
    ],
)
def test_a_bad_row_or_reward_is_reported_and_never_a_zero(tmp_path, row, override, message):
    with pytest.raises(azr.UserError, match=message):
        on_rows(tmp_path, [FINE, row], override)


def test_overlong_rows_are_dropped_only_when_asked_and_then_counted(tmp_path, capsys):
    rows = [FINE, FINE | {"question": "word " * 400}]
    (step,) = on_rows(tmp_path, rows, "dataset.overlong=drop", BROKEN)
    assert "1 of the 2 rows are too long" in capsys.readouterr().err and step["dataset/epochs"] == 2


@pytest.mark.parametrize(
    ("row", "right", "wrong"),
    [
        (
            {"grader": "exact", "answer": ["Paris", "eiffel tower"]},
            "The  Eiffel Tower!",
            "Eiffel Towers",
        ),
        ({"grader": "exact", "answer": "A"}, "<answer>a</answer>", "the"),
        ({"reward_model": {"ground_truth": "72"}}, "#### 72", "#### 27"),
        (
            {"grader": "code", "entry_point": "g", "tests": "def check(c):\n    assert c() == 1"},
            "```python\ndef g():\n    return 1\n```",
            "def g():\n    return 2",
        ),
    ],
)
def test_graders(graders, row, right, wrong):
    (problem,) = question_problems([Record({"question": "?"} | row, 0, "here")], "math", "key")
    assert [problem.score(response, graders) for response in (right, wrong)] == [1, 0]


def test_a_cut_off_response_needs_a_box(graders):
    (problem,) = question_problems([Record({"question": "?", "answer": 7}, 0, "")], "math", "")
    responses = ["So far we have 3 + 4 = 7"] * 2 + [r"\boxed{7}, because"]
    assert asyncio.run(problem.score_all(responses, [False, True, True], graders)) == [1, None, 1]


def test_each_pass_takes_every_row_once_in_a_new_order():
    batches = Batches(range(10), RowsConfig(prompts=4), seed=0)
    taken = [row for step in range(1, 6) for row in batches.at(step)]
    assert sorted(taken[:10]) == sorted(taken[10:]) == list(range(10)) and taken[:10] != taken[10:]


def test_the_generated_splits_share_no_question():
    train, test = (
        {str(r.get("prompt")) for r in generated.records("arithmetic", s)}
        for s in ("train", "test")
    )
    assert len(test) == 200 and len(train) > 1000 and not train & test
