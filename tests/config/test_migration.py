"""A config that a release stored still trains what it trained."""

import re

import pytest
import yaml

from azr.config.compose import compose, from_stored
from azr.config.migration import REMOVED, migrated
from azr.config.schema import Config
from azr.config.stored import flat, nested
from azr.errors import UserError
from azr.runs.history import settings_of
from tests.helpers import ROOT

OBJECTIVES = ("proposer_rl", "proposer_imitation", "solver_rl", "labels", "hindsight")
# How each release's presets differed from its stored run, in the keys that the migration reads.
FIRST = {"proposer.kinds": [], "solver.tasks": 7}
QUICK = {"proposer.kinds": ["code_o"], "proposer.train": False, "proposer.trained_prompts": 0}
QUICK |= {"proposer.imitation": 8.0, "solver.tasks": 48, "labels.tasks": 52}
RL = {"proposer.trained_prompts": None, "proposer.imitation": 0.0}
PAPER = QUICK | RL | {"share_programs": False, "hindsight": 0, "solver.tasks": 7}
PAPER |= {"labels.tasks": 0, "labels.weight": 0.0}
IMITATION = QUICK | {"proposer.model": "frozen", "proposer.trained_prompts": 4, "hindsight": 0}
IMITATION |= {"proposer.imitation": 0.0, "solver.weight": 0.0, "labels.tasks": 72}
R_ZERO = QUICK | RL | {"proposer.train": True, "solver.tasks": 10}
OTHERS = ["code_i", "code_f"]


def migrated_rules(release, changes, style="plain"):
    stored = flat(yaml.safe_load((ROOT / f"tests/releases/{release}/config.yaml").read_text()))
    stored |= {f"selfplay.{key}": value for key, value in changes.items()} | {"prompt.style": style}
    settings = migrated(stored)
    assert migrated(settings) == settings
    return from_stored(nested(settings)).selfplay


@pytest.mark.parametrize(
    ("release", "changes", "trained", "skipped", "tasks"),
    [
        ("0.1.0", FIRST, "proposer_rl solver_rl labels", [], 7),
        ("0.1.0", {"proposer.kinds": ["code_o"]}, "proposer_rl solver_rl labels", OTHERS, 3),
        ("0.1.0", FIRST | {"labels.weight": 0.0}, "proposer_rl solver_rl", [], 7),
        ("0.2.0", QUICK, "proposer_imitation solver_rl labels hindsight", OTHERS, 52),
        ("0.2.0", PAPER, "proposer_rl solver_rl", OTHERS, 7),
        ("0.2.0", IMITATION, "labels", OTHERS, 72),
        ("0.2.0", R_ZERO, "proposer_rl solver_rl labels hindsight", OTHERS, 52),
        ("0.2.0", QUICK | {"solver.tasks": 0}, "proposer_imitation labels hindsight", OTHERS, 52),
    ],
)
def test_the_objectives_are_what_the_run_trained(release, changes, trained, skipped, tasks):
    rules = migrated_rules(release, changes)
    assert list(filter(rules.trains, OBJECTIVES)) == trained.split()
    assert ("proposer_rl" in rules.objectives) == ("proposer_rl" in trained)
    assert (rules.proposer.skip, rules.solver.tasks) == (skipped, tasks)


def test_outside_the_plain_style_rl_stood_in_for_imitation_and_labels_had_no_tasks_of_their_own():
    rules = migrated_rules("0.2.0", QUICK, "think")
    assert rules.objectives == ["proposer_rl", "solver_rl", "labels", "hindsight"]
    assert rules.solver.tasks == 48


@pytest.mark.parametrize("key", REMOVED)
def test_a_removed_key_gives_its_step_on_the_command_line_and_in_a_file(tmp_path, key):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/old.yaml").write_text(yaml.safe_dump(nested({key: 1})))
    for override in (f"{key}=1", "experiment=old"):
        with pytest.raises(UserError, match=re.escape(f"{key} has been removed. {REMOVED[key]}")):
            compose(Config, [override], str(tmp_path))
    named = re.findall(r"selfplay\.[\w.]*\w", REMOVED[key])
    assert {key, *named} - settings_of(Config()).keys() == {key}
