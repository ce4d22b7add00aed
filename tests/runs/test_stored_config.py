"""A run resumes from its own config.yaml, whatever has become of the presets."""

import json
import shutil

import pytest
import yaml

from azr.config import migration
from azr.config.compose import compose
from azr.config.schema import Config
from azr.errors import UserError
from azr.runs.history import History, Stage, settings_of
from azr.runs.resuming import find_start
from azr.runs.stored import StoredRun
from azr.trainer.launch import resolve
from tests.helpers import ROOT

RELEASED = ROOT / "tests/releases/0.2.0"


@pytest.fixture
def begin(tmp_path):
    """Store a run at step 2, as the command would have begun it."""

    def stored(*overrides, config_dir=None):
        run = tmp_path / "run"
        config, _ = resolve([*overrides, f"run.dir={run}"], config_dir)
        shutil.copytree(RELEASED / "checkpoints", run / "checkpoints")
        record = json.loads((RELEASED / "run.json").read_text())
        record["history"] = History([Stage.of(config, 1)]).to_json()
        (run / "run.json").write_text(json.dumps(record))
        (run / "config.yaml").write_text(config.to_yaml())
        return config

    return stored


def resume(begun, *overrides, config_dir=None):
    """The config of a resume, and all that the user is told."""
    config, launch = resolve([*overrides, f"run.dir={begun.run.dir}"], config_dir)
    start = find_start(StoredRun(config.run.path), config, Stage.of(config, 1), False)
    return config, " ".join(launch.notes + start.notes)


def edit(begun, change):
    file = begun.run.path / "config.yaml"
    settings = yaml.safe_load(file.read_text())
    change(settings)
    file.write_text(yaml.safe_dump(settings))


def own_experiment(folder, text):
    (folder / "experiment").mkdir(exist_ok=True)
    (folder / "experiment/mine.yaml").write_text(f"defaults: [smoke]\n{text}")
    return str(folder)


def test_the_same_command_changes_nothing(begin):
    command = ["experiment=smoke", "recipe=paper", "ablation=seeds_only", "track.name='\\${x}'"]
    begun = begin(*command)
    config, told = resume(begun, *command)
    assert config == begun and config.track.name == "${x}"
    assert told.startswith("Resuming") and "Changed" not in told


def test_it_keeps_the_values_that_the_presets_no_longer_give(begin):
    begun = begin("experiment=smoke", "learner.lr=0.5", "prompt.style=direct")
    config, told = resume(begun, "experiment=smoke")
    assert config == begun
    assert "Keeping prompt.style='direct' learner.lr=0.5, from" in told and "Changed" not in told


def test_the_folder_alone_is_enough(begin):
    begun = begin("experiment=smoke", "recipe=paper")
    config, told = resume(begun)
    assert config == begun and "Keeping experiment=smoke recipe=paper" in told


def test_a_run_in_the_default_folder_is_found(begin, tmp_path, monkeypatch):
    begun = begin("experiment=smoke", "learner.lr=0.5")
    (tmp_path / "runs").mkdir()
    begun.run.path.rename(tmp_path / "runs/smoke-default")
    monkeypatch.chdir(tmp_path)
    config, _ = resolve(["experiment=smoke"])
    assert (config.run.dir, config.learner.lr) == ("runs/smoke-default", 0.5)


def test_a_typed_key_is_applied_or_refused(begin):
    begun = begin("experiment=smoke", "learner.lr=0.5", "run.seed=7")
    config, told = resume(begun, "experiment=smoke", "learner.lr=0.25")
    assert (config.learner.lr, config.run.seed) == (0.25, 7)
    assert "Changed since the checkpoint: learner.lr from 0.5 to 0.25." in told
    with pytest.raises(UserError, match=r"started with run\.seed=7, not 8"):
        resume(begun, "experiment=smoke", "run.seed=8")
    with pytest.raises(UserError, match="started with ablation=none, not seeds_only"):
        resume(begun, "experiment=smoke", "ablation=seeds_only")


def test_a_typed_sampler_is_applied(begin):
    begun = begin("experiment=smoke", "learner.lr=0.5")
    config, _ = resume(begun, "experiment=smoke", "sampler=vllm")
    assert (config.sampler.name, config.learner.lr) == ("vllm", 0.5)


def test_another_recipe_brings_its_values(begin):
    config, told = resume(begin("experiment=smoke"), "experiment=smoke", "recipe=paper")
    assert config.algorithm == compose(Config, ["experiment=smoke", "recipe=paper"]).algorithm
    assert "recipe from default to paper" in told


def test_a_users_own_file_counts_as_typed(begin, tmp_path):
    folder = own_experiment(tmp_path, "learner: {lr: 0.5}")
    begun = begin("experiment=mine", "sampler.temperature=0.3", config_dir=folder)
    own_experiment(tmp_path, "learner: {lr: 0.25}")
    config, _ = resume(begun, "experiment=mine", config_dir=folder)
    assert (config.learner.lr, config.sampler.temperature) == (0.25, 0.3)
    own_experiment(tmp_path, "learner: {rl: 0.25}")
    with pytest.raises(UserError, match=r"learner\.rl"):
        resume(begun, "experiment=mine", config_dir=folder)


def test_it_resumes_although_its_preset_is_gone(begin, tmp_path):
    begun = begin("experiment=mine", config_dir=own_experiment(tmp_path, "learner: {lr: 0.5}"))
    config, told = resume(begun, "experiment=mine")
    assert config == begun and "There is no experiment 'mine'" in told


def test_keys_about_one_command_are_not_kept(begin):
    begun = begin("experiment=smoke", "run.resume=false", "run.resume_step=2")
    config, _ = resume(begun, "experiment=smoke")
    assert config.run.resume and config.run.resume_step is None


def test_a_removed_key_is_dropped_if_stored_and_explained_if_typed(begin, tmp_path, monkeypatch):
    monkeypatch.setitem(migration.REMOVED, "learner.old", "Set learner.lr instead.")
    begun = begin("experiment=smoke")
    edit(begun, lambda settings: settings["learner"].update(old={"rate": 1}))
    assert resume(begun, "experiment=smoke")[0] == begun
    message = r"learner\.old\.rate has been removed\. Set learner\.lr instead\."
    with pytest.raises(UserError, match=message):
        resume(begun, "experiment=smoke", "learner.old.rate=1")
    folder = own_experiment(tmp_path, "learner: {old: {rate: 1}}")
    with pytest.raises(UserError, match=rf"mine\.yaml: {message}"):
        compose(Config, ["experiment=mine"], folder)


@pytest.mark.parametrize(("version", "message"), [(99, "newer azr"), ("x", "must be a number")])
def test_a_config_in_an_unknown_format_is_refused(begin, version, message):
    begun = begin("experiment=smoke")
    edit(begun, lambda settings: settings.update(format=version))
    with pytest.raises(UserError, match=message):
        resume(begun, "experiment=smoke")


def test_a_history_is_migrated_once(begin, monkeypatch):
    begun = begin("experiment=smoke")
    monkeypatch.setattr(migration, "_from_format_1", lambda old: old | {"learner.lr": 123.0})
    assert StoredRun(RELEASED).history().at(1).settings["learner.lr"] == 123.0
    assert StoredRun(begun.run.path).history().at(1).settings == settings_of(begun)
