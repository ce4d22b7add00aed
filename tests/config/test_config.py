import re

import pytest
from hydra import compose as hydra_compose
from hydra import initialize_config_dir
from hypothesis import given, settings
from hypothesis import strategies as st

import azr
from azr.config.compose import compose
from azr.config.schema import Config
from azr.data.bundled import bundled
from azr.errors import UserError
from azr.trainer.preflight import check_files, check_names
from scripts import write_config_docs


def names(group):
    return [file.stem for file in bundled(f"configs/{group}").glob("*.yaml")]


@pytest.mark.parametrize("experiment", names("experiment"))
def test_every_shipped_experiment_loads(experiment):
    package = ["selfplay.library=colorsys"] * (experiment == "library")
    config = compose(Config, [f"experiment={experiment}", "recipe=default", *package])
    check_names(config)
    check_files(config)
    assert config.run.dir == f"runs/{experiment}-default"


@pytest.mark.parametrize("group", ["ablation", "sampler"])
def test_every_other_shipped_file_loads_and_changes_something(group):
    configs = [compose(Config, [f"{group}={name}"]) for name in names(group)]
    for config in configs:
        check_names(config)
    assert len({repr((config.selfplay, config.sampler)) for config in configs}) == len(configs)


@pytest.mark.parametrize(
    "override", ["dataset.path=x", "critic.lr=1", "algorithm.kl.reference=x", "sampler.vllm.a=1"]
)
def test_a_key_that_the_run_would_not_use_is_refused(override):
    with pytest.raises(UserError, match="has no effect without"):
        azr.train(["experiment=smoke", override])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("run.stpes=3", "no config key run.stpes. Did you mean run.steps?"),
        ("+run.stpes=3", "Did you mean run.steps?"),
        ("lr=0.1", "Did you mean selfplay.proposer.lr or critic.lr or learner.lr?"),
        ("recipie=paper", "Did you mean recipe?"),
        ("experiment=smok", "Did you mean smoke?"),
        ("run.steps=many", "run.steps: Value 'many'"),
        ("run.steps=null", "run.steps"),
        ("run.steps=0", "run.steps must be at least 1"),
        ("learner.lr=nan", "finite"),
        ("learner.betas=[0.9]", "two numbers"),
        ("model.device=gpu", "model.device cannot be 'gpu'"),
        ("model.path=", "model.path cannot"),
        ("run.steps", "Write key=value"),
        ("selfplay.kinds=[code_i", "cannot be read"),
        ("selfplay.kinds=[]", "at least one"),
        ("selfplay.solver.samples=1", "always or never solved"),
        ("ablation=none,seeds_only", "needs `azr train -m`"),
        ("run.dir=${nowhere}", "nowhere"),
    ],
)
def test_a_mistake_is_named_in_one_line(override, message):
    with pytest.raises(UserError, match=re.escape(message)) as caught:
        compose(Config, [override])
    assert "\n" not in str(caught.value)


@pytest.mark.slow
@settings(max_examples=20)
@given(st.text("a1é ,='\"\\[]{}():#/", max_size=8))
def test_a_path_is_taken_as_typed(tail):
    config = compose(Config, [f"run.dir=/{tail}", f"selfplay.seeds=/{tail}"])
    assert (config.run.dir, config.selfplay.seeds) == (f"/{tail}", [f"/{tail}"])


def test_a_users_own_experiment(tmp_path):
    (tmp_path / "experiment").mkdir()
    file = tmp_path / "experiment" / "mine.yaml"
    file.write_text("# @package _global_\ndefaults: [smoke]\nrun: {steps: 77, seed: 1}\n")
    config = compose(Config, ["experiment=mine", "run.seed=2"], str(tmp_path))
    assert (config.run.steps, config.run.seed, config.prompt.style) == (77, 2, "plain")
    assert config.run.dir == "runs/mine-default"
    file.write_text("# @package _global_\nrun: {stpes: 77}\n")
    with pytest.raises(UserError, match=r"Did you mean run\.steps"):
        compose(Config, ["experiment=mine"], str(tmp_path))


def test_a_calling_hydra_application_keeps_its_state(tmp_path):
    (tmp_path / "theirs.yaml").write_text("answer: 42")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        compose(Config, [])
        assert hydra_compose("theirs").answer == 42


def test_the_documented_keys_are_the_schemas():
    assert write_config_docs.PAGE.read_text().endswith(write_config_docs.tables())


@pytest.mark.parametrize("recipe", names("recipe"))
def test_a_users_experiment_takes_a_recipe_as_the_one_that_it_builds_on_does(tmp_path, recipe):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/longer.yaml").write_text("defaults: [quick]\nrun: {steps: 50}")
    (tmp_path / "experiment/outer.yaml").write_text(f"defaults: [longer]\nrecipe: {recipe}")
    wanted = compose(Config, ["experiment=quick", f"recipe={recipe}"])
    assert wanted.prompt.worked_examples == (recipe == "paper")
    for overrides in (["experiment=longer", f"recipe={recipe}"], ["experiment=outer"]):
        config = compose(Config, overrides, str(tmp_path))
        assert (config.selfplay, config.prompt) == (wanted.selfplay, wanted.prompt)
        assert config.run.steps == 50
