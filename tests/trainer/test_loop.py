"""Whole runs, on the tiny model that ships with azr."""

import asyncio
import fcntl
import json
import os
import pkgutil
import shutil
import signal
from itertools import count
from statistics import fmean
from unittest.mock import patch

import pytest
import torch
import yaml
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import azr
from azr.domains.python.held_out import reserved_shapes
from azr.domains.python.shape import shape_of
from azr.learner.learner import Learner
from azr.tasks.task import Task
from tests.helpers import SMOKE_MODEL, USUAL_KINDS, read_rows, script

pytestmark = pytest.mark.slow  # each needs a training run

SMALL = [
    *("experiment=smoke", "eval.limit=3", "selfplay.max_seeds=6", "selfplay.labels.variants=1"),
    *("selfplay.proposer.prompts=1", "selfplay.proposer.samples=3", "selfplay.solver.tasks=2"),
]


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    return azr.train(["experiment=smoke", f"run.dir={tmp_path_factory.mktemp('smoke')}"])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return azr.train([*SMALL, f"run.dir={tmp_path_factory.mktemp('unbroken')}"]).run_dir


def metrics(run):
    return read_rows(run / "metrics.jsonl")


def outcome(run):
    """All that a run's seed decides."""
    files = [
        *run.glob("buffers/*"),
        *run.glob("samples/*"),
        *run.glob("checkpoints/step-000004/*.safetensors"),
        run / "model/model.safetensors",
    ]
    untimed = [{k: v for k, v in row.items() if not k.startswith("perf/")} for row in metrics(run)]
    return untimed, {str(file.relative_to(run)): hash(file.read_bytes()) for file in files}


def test_smoke_has_valid_proposals_rewards_and_a_real_update(smoke):
    before, *steps = metrics(smoke.run_dir)
    assert [row["step"] for row in (before, *steps)] == [0, 1, 2, 3, 4]
    for kind in USUAL_KINDS:
        assert sum(row[f"propose/{kind}/new"] for row in steps) > 0
        # The tiny model seldom samples a right output, so its greedy answers count too.
        solved = sum(row[f"solve/{kind}/correct"] for row in steps)
        assert solved + smoke.after["heldout"]["kinds"][kind]["pass@1"] > 0
        tasks = [
            Task.from_row(row) for row in read_rows(smoke.run_dir / "buffers" / f"{kind}.jsonl")
        ]
        proposed = [t for t in tasks if t.step and not str(t.source).startswith("hindsight")]
        assert len(proposed) == sum(row[f"propose/{kind}/new"] for row in steps)
        assert not {shape_of(task.program) for task in tasks} & reserved_shapes()
    assert all(row["learner/grad_norm"] > 0 and row["learner/logprob_gap"] < 1e-4 for row in steps)
    samples = [row for file in smoke.run_dir.glob("samples/*") for row in read_rows(file)]
    assert {1.0, -0.5} <= {sample["reward"] for sample in samples if sample["role"] == "solve"}
    assert any(0 < (s["reward"] or 0) <= 1 for s in samples if s["role"] == "propose")


def test_answers_are_logged_so_that_they_read_without_their_prompts(smoke):
    leads = {"code_i": "assert ", "code_o": "assert f(", "code_f": "def f"}
    tasks = read_rows(smoke.run_dir / "tasks.jsonl")
    assert {task["kind"] for task in tasks} == set(leads)
    assert all(a["text"].startswith(leads[t["kind"]]) for t in tasks for a in t["answers"])


def test_whoever_may_read_a_runs_other_files_may_read_its_weights(smoke):
    files = [*smoke.run_dir.rglob("*.safetensors"), smoke.run_dir / "model/config.json"]
    assert len(files) > 2 and len({file.stat().st_mode for file in files}) == 1


def test_the_exported_model_loads_alone_and_has_changed(smoke):
    model, source = (
        AutoModelForCausalLM.from_pretrained(path) for path in (smoke.model_dir, SMOKE_MODEL)
    )
    assert model.dtype == source.dtype == torch.bfloat16
    assert model.generation_config.eos_token_id == source.generation_config.eos_token_id
    assert not torch.equal(model.lm_head.weight, source.lm_head.weight)
    tokenizer = AutoTokenizer.from_pretrained(smoke.model_dir)
    reply = model.generate(
        **tokenizer(
            "assert f([3, 1]) == 3\nassert f([2, 5]) == 5\n\n# Uses max\ndef f", return_tensors="pt"
        ),
        max_new_tokens=40,
    )
    assert "return" in tokenizer.decode(reply[0])


def test_a_run_records_itself_and_closes_with_both_scores(smoke):
    record = json.loads((smoke.run_dir / "run.json").read_text())
    assert (record["format"], record["resumed_from"]) == (1, [])
    assert record["versions"]["torch"] == torch.__version__
    assert (
        yaml.safe_load((smoke.run_dir / "config.yaml").read_text())["model"]["path"] == SMOKE_MODEL
    )
    for result, row in (
        (smoke.before, metrics(smoke.run_dir)[0]),
        (smoke.after, metrics(smoke.run_dir)[-1]),
    ):
        score, (low, high) = result["heldout"]["pass@1"], result["heldout"]["interval"]
        assert score == row["eval/heldout/pass@1"]
        assert f" {100 * score:.1f} " in smoke.summary
    assert f"({100 * low:.1f}-{100 * high:.1f})" in smoke.summary
    assert "paired change" in smoke.summary and str(smoke.model_dir) in smoke.summary


def test_the_papers_recipe_runs(tmp_path):
    run = azr.train(
        [
            *(override for override in SMALL if "labels" not in override),
            "recipe=paper",
            "selfplay.proposer.prompts=6",
            "run.steps=2",
            f"run.dir={tmp_path}",
        ]
    )
    for row in metrics(run.run_dir)[1:]:
        assert row["learner/grad_norm"] > 0
        assert row["learner/trained_tokens"] < row["sampler/generated_tokens"] / 2


@pytest.mark.parametrize(
    ("recipe", "role", "sizes", "least_gain"),
    [
        ("default", "solve", ["selfplay.proposer.prompts=1", "selfplay.solver.samples=16"], 0.08),
        pytest.param(
            "paper", "propose", ["selfplay.proposer.prompts=32"], 0.18, marks=pytest.mark.nightly
        ),
    ],
)
def test_reward_rises_under_the_loop_and_not_without_a_learning_rate(
    tmp_path, recipe, role, sizes, least_gain
):
    overrides = [
        "experiment=smoke",
        f"recipe={recipe}",
        "selfplay.kinds=[code_o]",
        "selfplay.solver.tasks=24",
        "selfplay.solver.max_tokens=24",
        "selfplay.patience=30",
        "selfplay.objectives=[proposer_rl,solver_rl]",  # so that only the reward teaches
        "sampler.temperature=1.3",  # hot enough that there is much to learn
        "eval.benchmarks=[]",
        "run.steps=30",
        *sizes,
    ]

    def gain(lr):
        run = azr.train([*overrides, f"learner.lr={lr}", f"run.dir={tmp_path / str(lr)}"])
        rewards = [row[f"{role}/code_o/reward"] for row in metrics(run.run_dir)[1:]]
        return fmean(rewards[-10:]) - fmean(rewards[:10])

    assert gain(0) < least_gain < gain(5e-4)


def test_a_run_that_was_cut_short_resumes_to_the_same_end(unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "moved, and = renamed")
    shutil.rmtree(run / "model")
    (run / "checkpoints/step-000004").rename(run / "checkpoints/.step-000004.partial")
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 5, "half a li')
    azr.train([*SMALL, f"run.dir={run}"])
    assert outcome(run) == outcome(unbroken)
    assert json.loads((run / "run.json").read_text())["resumed_from"] == [2]


@pytest.mark.parametrize(
    ("method", "call", "how", "saved"),
    [
        ("azr.selfplay.roles.Roles.solve", 3, signal.SIGTERM, 1),  # step 2 has its new tasks
        ("azr.rl.advantages.AdvantageEstimator.add_advantages", 1, signal.SIGINT, 0),
        ("azr.sampler.pool.EnginePool.end_update", 3, signal.SIGINT, 3),
        ("azr.evaluation.folder.EvalFolder.add", 12, signal.SIGTERM, 4),
    ],
)
def test_a_signal_saves_the_last_step_and_the_run_resumes_to_the_same_end(
    unbroken, tmp_path, method, call, how, saved
):
    real, calls = pkgutil.resolve_name(method), count(1)

    def signalling(*arguments, **options):
        if next(calls) == call:
            os.kill(os.getpid(), how)
        return real(*arguments, **options)

    overrides = [*SMALL, f"run.dir={tmp_path}", "run.checkpoint_every=0"]
    message = f"Step {saved} is saved" if saved else "No step"
    with patch(method, signalling), pytest.raises(KeyboardInterrupt, match=message):
        azr.train(overrides)
    azr.train(overrides)
    assert outcome(tmp_path) == outcome(unbroken)


def test_a_run_on_the_gpus_path_resumes_to_the_same_end(tmp_path):
    run = [*SMALL, "model.kernels=reference", "learner.micro_batch_tokens=512", "run.steps=2"]
    azr.train([*run, f"run.dir={tmp_path}/whole"])
    with azr.Trainer([*run, f"run.dir={tmp_path}/broken", "run.checkpoint_every=1"]) as trainer:
        trainer.step()
    azr.train([*run, f"run.dir={tmp_path}/broken"])
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
    record = json.loads((tmp_path / "broken/run.json").read_text())
    assert record["resumed_from"] == [1]
    assert record["fast_parts"]["attention in training"] == "the reference kernel"


def test_a_run_that_is_killed_again_and_again_ends_bit_for_bit_the_same():
    figures = json.loads(script("kills", "--kills", 6))
    assert figures["kills"] >= 4 and figures["steps_resumed_from"] and not figures["differing"]


@pytest.mark.parametrize("case", ["full_disk", "ctrl_c"])
def test_a_fault_ends_in_recovery_or_a_clear_error(case):
    assert "passed" in script("faults", "--cases", case)


def test_a_finished_run_is_left_alone_or_extended(unbroken, tmp_path, capsys):
    run = shutil.copytree(unbroken, tmp_path / "run")
    azr.train([*SMALL, f"run.dir={run}"])
    assert outcome(run) == outcome(unbroken)
    azr.train([*SMALL, f"run.dir={run}", "run.steps=5", "learner.lr=0"])
    assert "learner.lr from" in capsys.readouterr().err
    assert [row["step"] for row in metrics(run)] == list(range(6))
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == [
        "step-000004",
        "step-000005",
    ]
    old, new = (
        load_file(run / f"checkpoints/step-00000{n}/policy-00000-of-00001.safetensors")
        for n in (4, 5)
    )
    assert all(torch.equal(old[name], new[name]) for name in old if name.startswith("weights/"))


@pytest.mark.parametrize(
    ("override", "message"),
    [("run.seed=1", "started with run.seed=0"), ("run.steps=3", "already at step 4")],
)
def test_a_resume_that_cannot_be_honoured_changes_nothing(unbroken, override, message):
    config = (unbroken / "config.yaml").read_text()
    with pytest.raises(azr.UserError, match=message):
        azr.train([*SMALL, f"run.dir={unbroken}", override])
    assert (unbroken / "config.yaml").read_text() == config


@pytest.mark.parametrize("file", ["checkpoints/step-000004/manifest.json", "run.json"])
def test_a_newer_format_is_refused(unbroken, tmp_path, file):
    run = shutil.copytree(unbroken, tmp_path / "run")
    (run / file).write_text('{"format": 99}')
    with pytest.raises(azr.UserError, match="newer azr"):
        azr.train([*SMALL, f"run.dir={run}"])


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[-5] ^= 1
    file.write_bytes(data)


def test_a_damaged_checkpoint_is_named_and_passed_over_but_never_for_a_fresh_start(
    unbroken, tmp_path, capsys
):
    run = shutil.copytree(unbroken, tmp_path / "run")
    flip_a_bit(next(run.glob("checkpoints/step-000004/policy-*")))
    azr.train([*SMALL, f"run.dir={run}"])
    assert "step-000004 is damaged: policy-" in capsys.readouterr().err
    assert outcome(run) == outcome(unbroken)
    assert (run / "set-aside-1/checkpoints/step-000004/state.json").exists()

    flip_a_bit(run / "checkpoints/step-000004/state.json")
    (run / "checkpoints/step-000002/manifest.json").unlink()
    with pytest.raises(azr.UserError, match=r"000004 is damaged.*000002 is damaged"):
        azr.train([*SMALL, f"run.dir={run}"])
    for folder in ("checkpoints", "model"):
        shutil.rmtree(run / folder)
    with pytest.raises(azr.UserError, match="checkpoints are gone"):
        azr.train([*SMALL, f"run.dir={run}"])
    assert len(metrics(run)) == 5


def test_a_run_goes_back_to_a_kept_step_once(unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run")
    with pytest.raises(azr.UserError, match="are: 2, 4"):
        azr.train([*SMALL, f"run.dir={run}", "run.resume_step=3"])
    for steps in (4, 5):
        azr.train([*SMALL, f"run.dir={run}", "run.resume_step=2", f"run.steps={steps}"])
        assert steps == 5 or outcome(run) == outcome(unbroken)
    assert json.loads((run / "run.json").read_text())["resumed_from"] == [2, 4]
    assert (run / "set-aside-1/model").is_dir()


def test_checkpoints_can_come_by_time(tmp_path):
    timed = ["run.checkpoint_every=0", "run.checkpoint_minutes=1e-6", "run.steps=2"]
    azr.train([*SMALL, *timed, f"run.dir={tmp_path}"])
    assert len(list(tmp_path.glob("checkpoints/step-*"))) == 2


def test_steps_that_are_not_finite_are_skipped_and_several_stop_the_run(tmp_path, monkeypatch):
    real, step = Learner.update, [0]

    def update(learner, batch, number, pace):
        step[0] = number
        for sample in batch if number != 2 else ():
            sample.advantages = torch.full([sample.episode.trained_tokens], torch.nan)
        return real(learner, batch, number, pace)

    monkeypatch.setattr(Learner, "update", update)
    with pytest.raises(azr.RunError, match="not finite in 2 steps in a row"):
        azr.train([*SMALL, "learner.max_skipped_steps=2", f"run.dir={tmp_path}"])
    assert step == [4] and "NaN" not in (tmp_path / "metrics.jsonl").read_text()
    assert [row["learner/skipped_updates"] for row in metrics(tmp_path)[1:]] == [1, 0, 1]


@pytest.mark.parametrize(
    ("method", "key"),
    [
        ("azr.learner.network.Network.backward", "learner.micro_batch_tokens"),
        ("azr.sampler.stepwise.cache.SharedPromptCache.advance", "sampler.max_sequences"),
    ],
)
def test_running_out_of_memory_names_the_setting(tmp_path, method, key):
    with patch(method, lambda *_: torch.empty(1 << 50)), pytest.raises(azr.RunError, match=key):
        azr.train([*SMALL, f"run.dir={tmp_path}"])


def test_two_runs_cannot_share_a_folder(unbroken):
    with (unbroken / ".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(azr.UserError, match="Another process"):
            azr.train([*SMALL, f"run.dir={unbroken}"])


def test_a_folder_that_is_no_run_is_not_overwritten(tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(azr.UserError, match="is not a run"):
        azr.train([*SMALL, f"run.dir={tmp_path}"])


def test_training_can_be_called_where_an_event_loop_runs(tmp_path):
    async def notebook_cell():
        return azr.train([*SMALL, "run.steps=1", f"run.dir={tmp_path}"])

    assert asyncio.run(notebook_cell()).model_dir.is_dir()


def test_a_real_model_takes_a_step_and_keeps_its_chat_template(tmp_path, real_model):
    overrides = [
        "experiment=quick",
        "run.steps=1",
        "eval.limit=2",
        "selfplay.kinds=[code_i]",
        "selfplay.proposer.prompts=3",
        *("selfplay.solver.tasks=4", "algorithm.mini_batches=2"),
    ]
    run = azr.train([*overrides, f"model.path={real_model}", f"run.dir={tmp_path}"])
    row = metrics(tmp_path)[-1]
    assert row["propose/code_i/valid"] > 0 and row["learner/grad_norm"] > 0
    assert row["learner/logprob_gap"] < 0.1
    ours, theirs = (AutoTokenizer.from_pretrained(path) for path in (run.model_dir, real_model))
    assert ours.chat_template == theirs.chat_template
    assert AutoModelForCausalLM.from_pretrained(run.model_dir).dtype == torch.bfloat16
    shutil.rmtree(tmp_path / "checkpoints")  # 1.6 GB


def test_weights_that_do_not_arrive_stop_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("azr.sampler.torch_engine.TorchEngine.receive", lambda *_: None)
    with pytest.raises(azr.RunError, match="not running the learner's weights"):
        azr.train([*SMALL, "cluster.transfer=files", "learner.lr=2e-2", f"run.dir={tmp_path}"])
