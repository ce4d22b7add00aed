import asyncio

import pytest

from azr.config.compose import compose
from azr.config.schema import Config
from azr.envs.selfplay.environment import SelfPlay
from azr.trainer.launch import named_config
from azr.types import Episode, Rollout
from scripts.bench.learning.arms import ARMS, BENCHMARKS, TRIALS, Shuffled
from scripts.bench.learning.summary import figures, scores_table, trials_table


@pytest.mark.parametrize("name", [name for name, arm in (ARMS | TRIALS).items() if arm.overrides])
def test_each_arm_changes_the_config(name):
    config = named_config(["experiment=laptop", *(ARMS | TRIALS)[name].overrides], None, None)
    assert config != compose(Config, ["experiment=laptop"])


def test_the_control_keeps_the_rewards_and_labels_of_each_kind_but_not_their_places(monkeypatch):
    def episodes(kind, first):
        for n in range(first, first + 20):
            yield Episode((n,), (n,), (True,), (0.0,), (0,), n, f"solve/{kind}/1/{n}")
            yield Episode.demonstration((n,), (n,) * n, f"solve/{kind}/1/{n}")

    real = [*episodes("code_i", 1), *episodes("code_o", 21)]
    monkeypatch.setattr(SelfPlay, "rollout", lambda *_: asyncio.sleep(0, Rollout(list(real))))
    control = Shuffled.__new__(Shuffled)
    control._config = Config()
    mixed = asyncio.run(control.rollout(None, 1)).episodes
    assert [e.prompt for e in mixed] == [e.prompt for e in real]
    assert sum(one == other for one, other in zip(mixed, real, strict=True)) < 12
    assert sorted(e.reward for e in mixed[:40:2]) == list(range(1, 21))
    assert sorted(e.trained_tokens for e in mixed[41::2]) == list(range(21, 41))


def test_seeds_are_averaged_for_each_problem_before_they_are_paired():
    curves = {"sampler/generated_tokens": [600, 600], "learner/trained_tokens": [1, 2]}
    study = {
        "untrained": [{"marks": {"heldout": "10-0"}}],
        "laptop": [{"marks": {"heldout": m}, "curves": curves} for m in ("1110", "1100")],
    }
    # The changes are 0, 1, 0.5 and 0.
    assert list(scores_table(study))[-1].endswith("| 2 | 62.5 (+37.5 ± 46.9) |  |  | 1,200 | 3 |")


def test_a_trial_is_compared_with_the_recipe_and_stays_out_of_the_scores():
    marks = {"try_no_variants": "1000", "try_laptop": "1100"}
    study = {name: [{"marks": {"validation": its}}] for name, its in marks.items()}
    ours, trial = list(trials_table(study))[2:]
    assert "| 50.0 |" in ours
    assert "| 25.0 (-25.0 ± 49.0) |" in trial
    assert len(list(scores_table(study))) == 2


def record(marks, tokens=1):
    names = ("code_o/new", "program_size", "trivial")
    curves = {f"propose/{name}": [1, 2, 3, 4] for name in names}
    curves["sampler/generated_tokens"] = [tokens] * 4
    return [{"marks": dict.fromkeys(BENCHMARKS, marks), "curves": curves}]


def test_the_short_run_is_compared_with_the_papers_whole_one():
    study = {"untrained": record("0000"), "laptop": record("1111")}
    study |= {"short": record("1100", 1) + record("1100", 3), "paper": record("1000", 8)}
    found = figures(study)["short_against_paper"]
    assert found == {"heldout": "+25.0 ± 49.0", "share_of_tokens": 0.25}


def test_a_gain_is_split_by_answer_format_and_by_the_trivial_rules():
    marks = {"trivial": "110000", "untrained": "111--0", "laptop": "001101"}
    marks |= {"untrained_360m": "1---11", "laptop_360m": "111100"}
    found = figures({arm: record(its) for arm, its in marks.items()})
    assert found["cruxeval_i"]["points_where_there_was_no_answer"] == 16.7
    assert found["cruxeval_i, where no trivial rule is right"][:2] == [25, 75]
    assert found["360m"]["cruxeval_i"]["points_where_there_was_no_answer"] == 50
