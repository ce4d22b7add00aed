"""A run's record says what happened, whatever is done to its folder and its inputs afterwards."""

import errno
import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import azr
from azr.cli import main
from azr.config.schema import Config
from azr.data.bundled import bundled
from azr.data.lock import hold
from azr.runs.history import History, Stage, settings_of
from azr.runs.load_model import load_checkpoint
from azr.runs.naming import names_of
from azr.runs.stored import StoredRun
from azr.trainer.launch import named_config
from azr.trainer.sweep import plan_sweep

TINY = [
    *("experiment=smoke", "selfplay.kinds=[code_o]", "selfplay.max_seeds=4", "eval.limit=2"),
    *("selfplay.proposer.prompts=1", "selfplay.proposer.samples=2", "selfplay.solver.tasks=2"),
    *("selfplay.proposer.max_tokens=8", "selfplay.solver.max_tokens=8", "eval.max_tokens=8"),
    *("selfplay.patience=100", "run.checkpoint_every=1", "run.steps=2"),
]


def train(folder, *overrides):
    return azr.train([*TINY, *overrides, f"run.dir={folder}"])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(tmp_path_factory.mktemp("finished")).run_dir


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def contents(folder):
    files = (f for f in folder.rglob("*") if f.is_file() and f.name not in (".lock", "report.html"))
    return {file.relative_to(folder): file.read_bytes() for file in files}


def edited_copy(run, target, inputs=None, **settings):
    """A copy that says it was trained with other settings."""
    shutil.copytree(run, target)
    record = json.loads((target / "run.json").read_text())
    record["history"][0]["settings"] |= {k.replace("__", "."): v for k, v in settings.items()}
    record["history"][0]["inputs"] |= inputs or {}
    (target / "run.json").write_text(json.dumps(record))
    return StoredRun(target)


@pytest.mark.slow
def test_a_finished_run_refuses_what_it_would_not_train_and_otherwise_stays_as_it_is(run):
    (run / "model/notes.txt").write_text("mine")
    before = contents(run)
    for change in ("recipe=paper", "learner.lr=0.01", "eval.max_tokens=9"):
        with pytest.raises(azr.UserError, match="nothing would be trained with this change"):
            train(run, change)
    train(run, "learner.micro_batch_tokens=999")
    assert contents(run) == before


@pytest.mark.slow
def test_an_extended_run_is_known_by_all_its_settings_and_has_no_stale_model(run, finished):
    (run / "checkpoints/step-000001/notes.txt").write_text("mine")
    extension = [*TINY, "run.steps=4", "learner.lr=0.01", "eval.max_tokens=9", f"run.dir={run}"]
    with azr.Trainer(extension) as trainer:
        trainer.step()
        assert not (run / "model").exists()
        assert contents(run / "set-aside-1/model") == contents(finished / "model")
        trainer.step()
    assert "not compared with step 0" in trainer.result.summary
    assert "not compared with step 0" in (run / "report.html").read_text()
    assert "`learner.lr` at step 3" in (run / "model/README.md").read_text()
    assert (run / "checkpoints/step-000001.kept/notes.txt").read_text() == "mine"
    assert names_of([StoredRun(finished), StoredRun(run)])[1] == (
        "learner.lr=5e-05, then 0.01 from step 3 eval.max_tokens=8, then 9 from step 3 run.steps=4"
    )
    assert named_config([f"run.fork={finished}", "run.steps=9"], None, None).learner.lr == 5e-5


@pytest.mark.slow
def test_going_back_deletes_nothing(run):
    (run / "eval/step-000002-mine").mkdir()
    before = contents(run)
    train(run, "run.resume_step=1", "learner.lr=0.01")
    later = {name: data for name, data in before.items() if "step-000002" in str(name)}
    assert {name.parts[0] for name in later} == {"checkpoints", "eval", "samples"}
    assert later.items() <= contents(run / "set-aside-1").items()
    assert (run / "eval/step-000002-mine").exists()


@pytest.mark.slow
def test_an_edited_input_is_named_at_a_resume_and_recorded(tmp_path, capsys):
    template = tmp_path / "frame.txt"
    for steps in (1, 2):
        template.write_text(f"# {steps}\n{{task}}")
        train(tmp_path / "run", f"prompt.template={template}", f"run.steps={steps}")
    assert "The content of prompt.template has changed" in capsys.readouterr().err
    history = StoredRun(tmp_path / "run").history()
    assert history.changes(1, 2)["prompt.template"] == 2
    assert [history.at(step).prompt["template"][:3] for step in (1, 2)] == ["# 1", "# 2"]


@pytest.mark.slow
def test_an_adapter_refuses_a_base_that_has_been_replaced(run, tmp_path):
    adapter = [f"model.path={run / 'model'}", "learner.lora.rank=2"]
    child = StoredRun(train(tmp_path / "child", *adapter, "run.steps=1").run_dir)
    train(run, "run.steps=3")
    with pytest.raises(azr.UserError, match="no longer holds"):
        load_checkpoint(child, 1, False)
    with pytest.raises(azr.UserError, match="no longer holds"):
        train(child.path, *adapter)
    assert train(child.path, *adapter, f"model.path={run / 'set-aside-1/model'}").steps == 2


@pytest.mark.slow
def test_the_rerun_of_a_fork_starts_where_the_fork_did(run, tmp_path):
    fork = azr.train([f"run.fork={run}", "run.steps=3", f"run.dir={tmp_path / 'fork'}"]).run_dir
    assert "not scored" not in (fork / "model/README.md").read_text()
    train(run, "run.steps=3", "learner.lr=0.01")
    repeated = named_config([f"run.fork={run}", "run.steps=3", f"run.dir={fork}"], None, None)
    rerun = named_config([f"run.dir={tmp_path / 'again'}"], None, str(fork))
    assert repeated.learner.lr == 5e-5 and Path(rerun.run.fork).name == "step-000002"

    manifest = run / "checkpoints/step-000002/manifest.json"
    manifest.write_text(manifest.read_text() + "\n")
    with pytest.raises(azr.UserError, match="no longer the checkpoint"):
        named_config([f"run.dir={tmp_path / 'again'}"], None, str(fork))


def test_every_difference_is_named_except_what_the_presets_imply(finished, tmp_path):
    def names(**changes):
        other = edited_copy(finished, tmp_path / str(len(list(tmp_path.iterdir()))), **changes)
        return names_of([StoredRun(finished), other])

    assert names(learner__lr=0.1, eval__max_tokens=5, eval__temperature=0.5)[1] == (
        "learner.lr=0.1 eval.temperature=0.5 eval.max_tokens=5"
    )
    ablated = settings_of(named_config([*TINY, "ablation=no_examples"], None, None))
    assert names(**ablated) == ["ablation=none", "ablation=no_examples"]
    assert names(**ablated | {"learner.lr": 0.1})[1] == "ablation=no_examples learner.lr=0.1"
    assert names(inputs={"selfplay.seeds": "0" * 64})[1] == "selfplay.seeds=[seeds/smoke]@00000000"
    assert len({*names(selfplay__seeds=["elsewhere"], run__seed=1)}) == 1  # the same content


@pytest.mark.slow
def test_more_seeds_in_a_sweep_keep_the_run_that_it_has(finished, tmp_path):
    shutil.copytree(finished, tmp_path / "run")

    def folders(*swept):
        _, cells = plan_sweep([*TINY, *swept, f"run.dir={tmp_path}"], None, None)
        return [cell.run.path.name for cell in cells]

    assert folders("run.seed=1,0") == ["run.seed=1", "run"]
    assert folders("run.steps=5,2") == ["run.steps=5", "run"]
    assert folders("run.seed=0,1", "learner.lr=0.1") == ["run.seed=0", "run.seed=1"]


@pytest.mark.slow
def test_a_shared_checkpoint_can_be_read_by_others(finished, tmp_path):
    checkpoint = finished / "checkpoints/step-000001"
    assert main(["share", str(checkpoint), "model", "--output", str(tmp_path / "shared")]) == 0
    (tmp_path / "plain").mkdir()
    assert (tmp_path / "shared").stat().st_mode == (tmp_path / "plain").stat().st_mode


@given(
    st.lists(
        st.tuples(st.integers(1, 6), st.integers(0, 2), st.sampled_from([None, "a", "b"])),
        min_size=1,
        max_size=5,
    )
)
def test_a_stored_history_gives_each_step_what_it_last_ran_with(resumes):
    history, truth = History([]), {}
    for step, lr, digest in [(1, 0, None), *resumes]:
        inputs = {"dataset.path": digest} if digest else {}
        stage = Stage(step, settings_of(Config()) | {"learner.lr": lr}, inputs, {"style": "plain"})
        record = {"history": history.continued(stage).to_json(), "bundled_at": str(bundled(""))}
        history = History.read(record, dict)
        truth |= dict.fromkeys(range(step, 8), (lr, inputs))
    assert truth == {n: (history.at(n).settings["learner.lr"], history.at(n).inputs) for n in truth}


@pytest.mark.filterwarnings("ignore")
def test_a_folder_is_held_also_where_the_file_system_has_no_flock(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    for _ in range(2):
        with ExitStack() as stack:
            hold(tmp_path, stack, "run.dir")
            with pytest.raises(azr.UserError, match="Another process"):
                hold(tmp_path, stack, "run.dir")
