"""A researcher's jobs, on the smoke model and through public names."""

import ast
import json
import runpy
from hashlib import sha256

import pytest
import torch
import yaml
from safetensors.torch import load_file

import azr
import azr_sandbox
from azr.cli import main
from azr.trainer.launch import named_config
from tests.helpers import ROOT, SMOKE_MODEL, read_rows

EXAMPLES = ROOT / "examples"
SMALL = {"experiment": "smoke", "eval.benchmarks": [], "selfplay.max_seeds": 8, "run.steps": 2}
SMALL |= {"selfplay.kinds": ["code_i", "code_o"], "selfplay.solver.tasks": 3}


def train(folder, **options):
    callbacks = options.pop("callbacks", ())
    keys = {key.replace("__", "."): value for key, value in options.items()}
    return azr.train(SMALL | {"run": {"dir": folder}} | keys, callbacks=callbacks)


def weights(folder):
    return torch.cat(
        [w.flatten() for _, w in sorted(load_file(f"{folder}/model.safetensors").items())]
    )


def record(folder):
    return json.loads((folder / "run.json").read_text())


def proposals(folder, step):
    rows = read_rows(folder / f"samples/step-{step:06d}.jsonl")
    return [(row["prompt"], row["reply"]) for row in rows if row["role"] == "propose"]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return train(tmp_path_factory.mktemp("plain"), run__checkpoint_every=1)


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.py")), ids=lambda file: file.name)
def test_an_example_is_short_and_uses_only_public_names(file):
    assert len(file.read_text().splitlines()) <= 40
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("azr"):
            assert node.module == "azr_sandbox"
            assert {alias.name for alias in node.names} <= set(azr_sandbox.__all__)
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "azr":
            assert node.attr in azr.__all__


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("selfplay__rewards__proposer", "diversity_reward.py:diverse"),
        ("algorithm__estimator", "median_estimator.py:above_median"),
        ("algorithm__loss", "cispo_loss.py:cispo"),
    ],
)
def test_an_example_changes_the_training_and_is_recorded(plain, tmp_path, key, name):
    result = train(tmp_path, run__steps=1, **{key: f"{EXAMPLES / name}"})
    assert result.history[1]["learner/loss"] != plain.history[1]["learner/loss"]
    (plugin,) = record(tmp_path)["plugins"]
    source = (EXAMPLES / name.partition(":")[0]).read_bytes()
    assert (tmp_path / plugin["source"]).read_bytes() == source
    assert plugin["sha256"] == sha256(source).hexdigest()


@pytest.mark.slow
def test_the_notebook_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(EXAMPLES / "notebook_loop.py"))
    assert (
        list(names["history"].step) == [0, 1, 2, 3, 4] and "step 4: loss" in capsys.readouterr().out
    )
    assert record(tmp_path / "runs/notebook")["resumed_from"] == [1]


FAILING = """
import os

def own(*arguments):
    good = [1.0] * len(arguments[0]) if len(arguments) == 3 else -arguments[0].logprobs
    return {} if os.environ.get("BROKEN") else good
"""


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("estimator", "[float('nan')] * len(good)", r"line 4\) returned an advantage that is NaN"),
        ("estimator", "good[1:]", r"line 4\) returned the wrong shape"),
        ("loss", "good.mean()", r"line 4\) returned the shape \[\]"),
        ("loss", "good[10**9]", r"line 6\) raised IndexError"),
    ],
)
def test_a_failing_plug_in_names_its_line_and_loses_no_step(
    tmp_path, monkeypatch, key, value, message
):
    (tmp_path / "mine.py").write_text(FAILING.format(value))
    settings = {f"algorithm__{key}": f"{tmp_path / 'mine.py'}:own"}
    with pytest.raises(azr.UserError, match=f"mine.py, {message}"):
        train(tmp_path / "run", callbacks=[lambda _: monkeypatch.setenv("BROKEN", "1")], **settings)
    assert [path.name for path in tmp_path.glob("run/checkpoints/*")] == ["step-000001"]


def test_stepping_by_hand_equals_training(plain, tmp_path):
    with azr.Trainer(SMALL | {"run.dir": tmp_path}) as trainer:
        first, second = trainer.step(), trainer.step()
        with pytest.raises(azr.UserError, match=r"Raise run.steps"):
            trainer.step()
    assert (first.step, second.step) == (1, 2) and second.episodes
    assert second.metrics["learner/loss"] == plain.history[2]["learner/loss"]
    assert torch.equal(weights(trainer.result.model_dir), weights(plain.model_dir))
    assert trainer.result.tasks == plain.tasks


def test_a_callback_ends_a_run_early_and_the_run_can_go_on(plain, tmp_path):
    assert train(tmp_path, callbacks=[lambda step: True]).steps == 1
    assert torch.equal(weights(train(tmp_path).model_dir), weights(plain.model_dir))


def test_ids_join_a_proposal_to_its_answers(plain):
    rows = read_rows(plain.run_dir / "samples/step-000001.jsonl")
    new = [row for row in rows if row.get("new")]
    assert new and all(row["step"] == 1 and row["prompt"] for row in rows)
    for proposal in new:
        answers = [r for r in rows if r["role"] == "solve" and r["task_id"] == proposal["task_id"]]
        assert all(proposal["task"]["program"] in answer["prompt"] for answer in answers)
    assert {row["task_id"] for row in new} & {r["task_id"] for r in rows if r["role"] == "solve"}
    assert "proposer_prompt" in (plain.run_dir / "tasks.jsonl").read_text()


def test_azr_prompts_prints_what_the_first_step_asks(plain, capsys):
    assert main(["prompts", "--json", "--from", str(plain.run_dir / "config.yaml")]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed.keys() == {f"{r}/code_{k}" for r in ("propose", "solve") for k in "io"}
    assert printed["propose/code_i"] == proposals(plain.run_dir, 1)[0][0]


def test_a_wording_is_trained_with_and_then_evaluated_with(tmp_path, monkeypatch):
    wording = {
        "solve": {"code_o": "# {{x}} of {input}\n{program}"},
        "propose": {"code_o": "# new\n{task}"},
    }
    (tmp_path / "wording.yaml").write_text(yaml.safe_dump(wording))
    train(tmp_path / "run", prompt__wording=tmp_path / "wording.yaml", run__steps=1)
    rows = read_rows(tmp_path / "run/samples/step-000001.jsonl")
    starts = {(row["role"], row["kind"], row["prompt"][:5]) for row in rows}
    assert starts == {
        *(("solve", "code_o", "# {x}"), ("propose", "code_o", "# new")),
        *(("solve", "code_i", "def f"), ("propose", "code_i", "# Gue")),
    }
    (tmp_path / "wording.yaml").unlink()
    scored = azr.evaluate(
        {"model.path": tmp_path / "run", "limit": 1, "output": tmp_path / "scores"}
    )
    assert "solve/code_o" in scored.results["heldout"]["settings"]["prompt.wording"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("solve: {code_0: x}", "Did you mean solve/code_"),
        ("solve: {code_o: '{output}'}", r"has no {output}. It has {task}, {program}, {input}"),
        ("solve:\n  code_o: {program}", "is no text"),
        ("just words", "must hold `propose:` or `solve:`"),
    ],
)
def test_a_mistake_in_a_wording_is_named(tmp_path, capsys, text, message):
    (tmp_path / "w.yaml").write_text(text)
    assert main(["prompts", "experiment=smoke", f"prompt.wording={tmp_path / 'w.yaml'}"]) == 2
    assert message in capsys.readouterr().err


def test_a_rerun_from_the_config_gives_the_same_model(plain, tmp_path):
    again = azr.train({"run.dir": tmp_path}, from_file=str(plain.run_dir / "config.yaml"))
    assert torch.equal(weights(again.model_dir), weights(plain.model_dir))


def test_a_fork_goes_on_from_its_parents_state_with_what_it_changes(plain, tmp_path):
    checkpoint = plain.run_dir / "checkpoints/step-000001"
    same = azr.train({"run.fork": checkpoint, "run.dir": tmp_path / "same"})
    assert torch.equal(weights(same.model_dir), weights(plain.model_dir))

    changes = {
        "run.seed": 5,
        "ablation": "no_examples",
        "selfplay.kinds": ["code_o", "code_f"],
        "eval.benchmarks": ["validation"],
        "eval.limit": 1,
    }
    other = azr.train({"run.fork": checkpoint, "run.dir": tmp_path / "other"} | changes)
    ours, parents = record(other.run_dir), record(plain.run_dir)
    assert ours["parent"] == {
        "id": parents["id"],
        "step": 1,
        "checkpoint": str(checkpoint),
        "digest": sha256((checkpoint / "manifest.json").read_bytes()).hexdigest(),
    }
    assert ours["id"] != parents["id"] and ours["resumed_from"] == []
    assert [row["step"] for row in other.history] == [1, 2] and other.before and other.after
    assert "code_f" in {task["kind"] for task in other.tasks}
    undone = named_config([f"run.fork={other.run_dir}", "ablation=solver_only"], None, None)
    assert undone.selfplay.proposer.examples > 0 and undone.selfplay.proposer.weight == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [({}, "Raise run.steps"), ({"run.steps": 3, "learner.lora.rank": 2}, "learner.lora.rank=0")],
)
def test_a_fork_that_cannot_work_is_refused(plain, tmp_path, changes, message):
    with pytest.raises(azr.UserError, match=message):
        azr.train({"run.fork": plain.run_dir, "run.dir": tmp_path} | changes)
    with pytest.raises(azr.UserError, match=r"run.dir of its own"):
        azr.train({"run.fork": plain.run_dir} | changes)


def test_a_frozen_proposer_does_not_move_with_the_solver(tmp_path):
    def second_step(name, **options):
        train(tmp_path / name, selfplay__proposer__examples=0, **options)
        return proposals(tmp_path / name, 2)

    still = second_step("still", learner__lr=0)
    assert second_step("frozen", learner__lr=1e-3, ablation="frozen_proposer") == still
    assert second_step("shared", learner__lr=1e-3, ablation="solver_only") != still


@pytest.mark.parametrize("rank", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_two_trained_models_resume_as_if_unbroken(tmp_path, rank):
    settings = {"recipe": "r_zero", "learner__lora__rank": rank}
    whole = train(tmp_path / "whole", **settings)
    train(tmp_path / "broken", callbacks=[lambda step: True], **settings)
    train(tmp_path / "broken", **settings)
    solver, proposer = (weights(whole.run_dir / name) for name in ("model", "proposer"))
    assert torch.equal(solver, weights(tmp_path / "broken/model"))
    assert torch.equal(proposer, weights(tmp_path / "broken/proposer"))
    assert not torch.equal(proposer, solver) and not torch.equal(proposer, weights(SMOKE_MODEL))
    assert whole.history[1]["proposer/learner/sampled_tokens"] > 0


def test_the_imitation_recipe_trains_on_labels_alone(tmp_path):
    with azr.Trainer(SMALL | {"recipe": "imitation", "run.dir": tmp_path}) as trainer:
        episodes = trainer.step().episodes
    assert episodes and all(episode.imitated for episode in episodes)
    assert "learner/supervised_loss" in (tmp_path / "report.html").read_text()


def test_hints_reach_sampled_answers_although_every_task_is_labelled(tmp_path):
    settings = {"selfplay.kinds": ["code_o"], "selfplay.solver.choice": "half_new"}
    settings |= {"run.dir": tmp_path}
    with azr.Trainer(SMALL | settings | {"hints.schedule": "uniform"}) as trainer:
        assert any(name.startswith("hints/") for name in trainer.step().metrics)


def test_ablations_combine_unless_they_disagree():
    config = named_config(["experiment=smoke", "ablation=[zero_seed,frozen_proposer]"], None, None)
    assert config.ablation == "frozen_proposer+zero_seed" and config.run.dir.endswith(
        config.ablation
    )
    assert config.selfplay.seeds == [] and config.selfplay.proposer.model == "frozen"
    with pytest.raises(azr.UserError, match=r"both set selfplay.kinds"):
        named_config(["ablation=[no_induction,with_errors]"], None, None)


def test_the_seed_ablations_take_the_seeds_alone_or_none(tmp_path):
    alone = train(tmp_path / "alone", ablation="seeds_only", run__steps=1)
    assert {task["step"] for task in alone.tasks} == {0}
    none = train(tmp_path / "none", ablation="zero_seed", run__steps=1)
    assert {t["program"] for t in none.tasks if not t["step"]} == {"def f(a):\n    return a"}
