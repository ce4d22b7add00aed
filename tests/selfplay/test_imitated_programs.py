"""The proposer learns by imitating its new programs, each as far as the solver fails at it."""

import pytest

from azr.learner.packing import pack
from tests.selfplay.playing import Game
from tests.tiny import TOKENIZER

HARD = "def f(x):\n    return [x] * 3 + [x % 7]"
EASY = "def f(x):\n    return [x * x, str(x)]"
WIDE = (
    *("selfplay.kinds=[code_o,code_i]", "prompt.worked_examples=false"),
    *("selfplay.proposer.weight=0.5", "selfplay.proposer.imitation=6", "selfplay.solver.samples=4"),
)
RIGHT = " [4, 4, 4, 4]\n"
ONE_RIGHT = [RIGHT, " 5\n", " 6\n", " 7\n"]


def play(sandbox, *settings, programs=(HARD,), answer=ONE_RIGHT):
    return Game(sandbox, *WIDE, *settings, programs=programs, answer=answer).step()


def imitated(played):
    own = [e for e in played.episodes if e.group.startswith("propose")]
    assert all(episode.imitated for episode in own)
    return {TOKENIZER.decode(e.prompt + e.tokens).strip(): e.weight for e in own}


def test_a_program_weighs_by_the_share_of_wrong_answers_to_it(sandbox):
    played = play(sandbox)
    assert imitated(played) == {HARD: 0.5 * 6 * 0.75}
    assert [(row["solve_rate"], row["reward"]) for row in played.proposals] == [(0.25, 0.75)]


@pytest.mark.parametrize(
    "program", ["def f(x):\n    return x", "def f(x):\n    return x / 0", "def f(x):\n    x = "]
)
def test_a_trivial_or_invalid_program_is_not_imitated(sandbox, program):
    assert list(imitated(play(sandbox, programs=[HARD, program]))) == [HARD]


def test_a_repeat_and_a_mastered_program_are_not_imitated(sandbox):
    played = play(sandbox, programs=[HARD, HARD])
    assert sum(episode.group.startswith("propose") for episode in played.episodes) == 1
    assert not imitated(play(sandbox, answer=RIGHT))


def test_a_program_that_nobody_answered_counts_as_unsolved(sandbox):
    played = play(sandbox, "selfplay.objectives=[proposer_imitation,labels]")
    assert not played.answers and imitated(played) == {HARD: 3}


def test_a_program_that_was_answered_only_as_another_kinds_task_weighs_by_that(sandbox):
    programs = [f"def f(x):\n    return [x] * 3 + [x % {n}]" for n in range(7, 19)]
    unlimited, answers = "selfplay.buffer.max_per_shape=null", ["(4)\n", *["(5)\n"] * 3]
    played = play(sandbox, unlimited, programs=programs, answer=answers)
    own = {row["task_id"] for row in played.answers if row["kind"] == "code_o"}
    others = [row["solve_rate"] for row in played.proposals if row["task_id"] not in own]
    assert len(own) == 8 and others == [0.25] * 4


def test_large_rewards_of_a_users_keep_their_proportions_but_not_their_size(sandbox, tmp_path):
    (tmp_path / "mine.py").write_text("def reward(proposals):\n    return [40, 10]")
    own = f"selfplay.rewards.proposer={tmp_path}/mine.py:reward"
    episodes = play(sandbox, own, programs=[HARD, EASY]).episodes
    assert [e.weight for e in episodes if e.imitated and "propose" in e.group] == [3, 0.75]


@pytest.mark.parametrize("off", ["selfplay.proposer.weight=0", "selfplay.proposer.imitation=0"])
def test_either_weight_turns_it_off(sandbox, off):
    assert not imitated(play(sandbox, off))


def test_the_whole_reply_is_imitated_where_no_solvers_prompt_starts_with_the_program(sandbox):
    played = Game(sandbox, "prompt.style=direct", programs=[HARD], answer="").step()
    (own,) = [episode for episode in played.episodes if episode.group.startswith("propose")]
    assert own.imitated and own.tokens == (5,)  # which is what the game's sampler gives
    assert TOKENIZER.decode(own.prompt) == played.proposals[0]["prompt"]


def test_the_shuffled_control_keeps_the_programs_whole(sandbox):
    for seed in range(4):
        settings = ["ablation=shuffled", f"run.seed={seed}"]
        assert set(imitated(play(sandbox, *settings, programs=[HARD, EASY]))) == {HARD, EASY}


def test_it_rides_on_the_tokens_of_the_labels(sandbox):
    episodes = play(sandbox, "selfplay.labels.variants=0").episodes
    (own,) = [episode for episode in episodes if episode.group.startswith("propose")]
    (with_it,), (without,) = pack(episodes, 9999), pack([e for e in episodes if e is not own], 9999)
    assert with_it.size - without.size < len(own.tokens)


def test_the_solver_answers_no_more_induction_tasks_than_allowed(sandbox):
    def answered(*settings):
        kinds = "selfplay.kinds=[code_o,code_i,code_f]"
        played = play(sandbox, kinds, *settings, programs=[HARD, EASY])
        return sorted(kind for kind, _ in {(row["kind"], row["group"]) for row in played.answers})

    others = ["code_i"] * 3 + ["code_o"] * 3
    assert answered() == ["code_f"] * 3 + others
    assert answered("selfplay.solver.code_f_tasks=1") == ["code_f", *others]
