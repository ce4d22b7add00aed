"""A recipe is the method, an experiment is the size, and an ablation changes the method."""

import re
from itertools import product

import pytest

from azr.config.compose import compose
from azr.config.presets import Presets
from azr.config.schema import Config, SelfPlayConfig
from azr.errors import UserError
from azr.runs.history import settings_of
from azr.trainer.launch import named_config
from tests.config.test_config import names
from tests.selfplay.playing import Game

# Every other key of self-play belongs to the method.
SIZES = {
    *("kinds", "seeds", "max_seeds", "model_seeds", "labels.variants", "buffer.size"),
    *("proposer.prompts", "proposer.examples", "proposer.inputs", "proposer.max_tokens"),
    *("solver.tasks", "solver.code_f_tasks", "solver.max_tokens", "proposer.lr"),
    *("proposer.samples", "solver.samples", "solver.trace_tokens"),
    *("cold_start.proposer_budget", "cold_start.solver_budget"),
}
EXCEPTIONS = {
    "smoke": {"proposer.topics", "proposer.skip"},  # for its tiny model, and to try every prompt
    "math": {"proposer.grow"},  # which its recipe, R-Zero's, does not have
    "sql": {"buffer.max_per_shape"},  # SQL has few shapes
    # These two copy launches of the reference implementation, which read programs in other ways.
    "llama8b": {"proposer.single_function", "proposer.entry"},
    "reference": {"proposer.entry"},
}
PROGRAMS = ["def f(x):\n    return -~x", "def f(x):\n    y = [x] * 3\n    return y[1:] + [x % 2]"]


@pytest.mark.parametrize("experiment", names("experiment"))
def test_no_experiment_sets_a_key_of_the_method(experiment):
    keys = Presets(None).settings(f"experiment/{experiment}")
    own = {key.removeprefix("selfplay.") for key in keys if key.startswith("selfplay.")}
    assert own - SIZES == EXCEPTIONS.get(experiment, set())


@pytest.mark.parametrize("recipe", names("recipe"))
def test_a_recipe_is_the_same_method_on_a_cpu_and_on_a_gpu(recipe):
    cpu, gpu = (
        settings_of(compose(Config, [f"experiment={experiment}", f"recipe={recipe}"]))
        for experiment in ("quick", "gpu80")
    )
    differing = {key for key in cpu if cpu[key] != gpu[key]}
    assert {key for key in differing if key.startswith("selfplay.")} <= {
        f"selfplay.{key}" for key in SIZES
    }
    assert not differing & {"algorithm.estimator", "algorithm.loss", "algorithm.entropy_bonus"}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", names("recipe"))
def test_a_recipe_composes_with_every_experiment_and_ablation(recipe):
    """An ablation is the last layer and reads no other, so each is tried with some experiments."""
    ablations = names("ablation")
    for number, experiment in enumerate(names("experiment")):
        ablation = ablations[number % len(ablations)]
        overrides = [f"experiment={experiment}", f"recipe={recipe}", f"ablation={ablation}"]
        config = compose(Config, overrides)
        assert (config.recipe, config.ablation) == (recipe, ablation)
        assert config.selfplay.proposer.prompts * config.selfplay.proposer.samples > 1


def test_the_default_recipe_is_the_defaults_of_the_keys():
    recipe = Presets(None).settings("recipe/default")
    assert recipe.keys() == {"selfplay.objectives"}
    assert compose(Config, []).selfplay.objectives == SelfPlayConfig().objectives


def test_a_reward_of_the_users_own_adds_rl_unless_the_objectives_are_given():
    own = ["selfplay.rewards.proposer=mine.py:reward"]
    assert compose(Config, own).selfplay.objectives == ["proposer_rl", *SelfPlayConfig().objectives]
    assert compose(Config, [*own, "selfplay.objectives=labels"]).selfplay.objectives == ["labels"]


def test_the_papers_recipe_is_rl_alone_and_takes_nothing_from_the_default_one():
    config = compose(Config, ["experiment=coder3b"])
    rules, rewards = config.selfplay, config.selfplay.rewards
    assert rules.objectives == ["proposer_rl", "solver_rl"]
    assert (rules.proposer.samples, rules.solver.samples, rules.solver.estimates) == (1, 1, 8)
    assert (rules.proposer.weight, rules.solver.weight, rewards.learnability) == (1, 1, "one_minus")
    assert (rules.proposer.choice, rules.solver.choice) == ("uniform", "new_first")
    assert not any([rules.share_programs, rules.proposer.topics, rules.proposer.remove])
    assert not any([rules.cold_start.enabled, rules.buffer.max_per_shape, rewards.against_chance])
    assert (rewards.repeat, rewards.trivial, rewards.unlearnable) == (None, None, -0.5)
    algorithm, learner = config.algorithm, config.learner
    assert (algorithm.estimator, algorithm.entropy_bonus) == ("reinforce_plus_plus", 0.001)
    assert (learner.betas, learner.weight_decay) == ([0.9, 0.999], 0.01)


def proposer_weights(sandbox, *overrides):
    game = Game(sandbox, *overrides, programs=PROGRAMS, answer=" 5\n")
    return [e.weight for e in game.step().episodes if e.role == "propose"]


def test_the_ablations_of_the_proposers_reward_change_what_it_imitates(sandbox):
    usual = proposer_weights(sandbox, "selfplay.rewards.learnability=constant")
    assert len(usual) == 2 and usual[0] == usual[1] > 0
    for ablation in ("with_complexity", "with_diversity", "solver_only"):
        overrides = (f"ablation={ablation}", "selfplay.rewards.learnability=constant")
        assert proposer_weights(sandbox, *overrides) != usual, ablation


@pytest.mark.parametrize(
    "override", ["ablation=with_complexity", "selfplay.buffer.keep=not_always_solved"]
)
def test_a_rule_that_needs_solve_rates_gets_them_for_every_proposal(sandbox, override):
    """Without it, a step that only imitates the sandbox samples no answer."""
    objectives = "selfplay.objectives=[proposer_imitation,labels]"
    for overrides, is_measured in (([objectives], False), ([objectives, override], True)):
        proposals = Game(sandbox, *overrides, programs=PROGRAMS).step().proposals
        assert [p["solve_rate"] is not None for p in proposals] == [is_measured] * 2


@pytest.mark.parametrize(
    ("recipe", "override"),
    [
        *product(["paper"], ["labels.weight=1", "hindsight=2", "proposer.imitation=1"]),
        ("paper", "proposer.skip=[code_i]"),
        ("default", "solver.estimates=8"),
        *product(["imitation"], ["solver.weight=1", "solver.samples=8", "rewards.wrong=0"]),
        *product(["imitation"], ["intrinsic.terms=[diversity]", "rewards.learnability=peak"]),
    ],
)
def test_a_key_that_no_objective_reads_is_refused(recipe, override):
    overrides = ["experiment=smoke", f"recipe={recipe}", f"selfplay.{override}"]
    key = override.partition("=")[0]
    with pytest.raises(UserError, match=re.escape(f"selfplay.{key} has no effect without")):
        named_config(overrides, None, None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("selfplay.objectives=[]", "would learn nothing"),
        ("selfplay.objectives=[label]", "Did you mean labels?"),
        ("recipe=imitation selfplay.proposer.train=true", "needs proposer_rl or"),
        ("recipe=imitation hints.schedule=uniform", "no effect without solver_rl"),
        ("selfplay.proposer.skip=[code_x]", "no kind of this run is named 'code_x'"),
    ],
)
def test_objectives_that_cannot_work_are_refused(overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        named_config(["experiment=smoke", *overrides.split()], None, None)
