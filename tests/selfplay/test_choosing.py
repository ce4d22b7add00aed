"""The curriculum's draws and its plan, with no model and no sandbox."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from azr.config.compose import compose
from azr.config.schema import CompositeConfig, Config
from azr.domains.python.composite import count_parts
from azr.selfplay.archive import DUPLICATE, Archive, Entry
from azr.selfplay.curriculum import Curriculum
from azr.selfplay.drawing import Pool
from azr.selfplay.played import Commission, Grade, Proposal, Sample
from azr.tasks.brief import Brief
from azr.tasks.profile import Profile
from azr.tasks.registry import make_kinds
from azr.tasks.task import Task
from azr_sandbox import Verdict

LEAN, PADDED = Profile("shape"), Profile("shape", is_lean=False)


def entry(number, step=0, kind="code_o", profile=LEAN, lines=1, **fields):
    program = "def f(x):" + "\n    x += 1" * (lines - 1) + "\n    return x"
    return Entry(kind, Task(program, (str(number),), ("0",), step=step, **fields), profile)


def history(kind="code_o"):
    """Twenty seeds, and then four tasks from each of steps 1 to 4."""
    return [entry(n, max(0, n // 4 - 4), kind) for n in range(36)]


def proposals(kind="code_o"):
    """Four new tasks, of step 5."""
    made = [entry(n, 5, kind) for n in range(36, 40)]
    samples = [Sample((), None, Grade(Verdict("valid", "runs"), task=e.task)) for e in made]
    commission = Commission(kind, "propose", Brief())
    return [Proposal(commission, sample, e) for sample, e in zip(samples, made, strict=True)]


def setting(*overrides, entries=None, kind="code_o", reasons=False):
    sizes = ["experiment=smoke", f"selfplay.kinds=[{kind}]", "selfplay.solver.tasks=6"]
    config = compose(Config, [*sizes, *overrides])
    archive = Archive(make_kinds(config.selfplay), 10**6)
    archive.add(history(kind) if entries is None else entries)
    return Curriculum(config, archive, reasons), archive


def plan(*overrides, kind="code_o", reasons=False):
    return setting(*overrides, kind=kind, reasons=reasons)[0].plan(proposals(kind), 5)


@pytest.mark.parametrize(
    ("keys", "total", "some"),
    [
        ("solver.choice=new_first", 6, {5: 4}),
        ("solver.tasks=2", 4, {5: 4}),
        ("solver.choice=half_new", 6, {5: 3}),
        ("solver.new_steps=1", 6, {5: 4, 4: 2}),
        ("solver.new_steps=2 solver.tasks=12", 12, {5: 4, 4: 4, 3: 4}),
        ("solver.new_steps=1 solver.choice=half_new solver.tasks=16", 16, {5: 4, 4: 4}),
        ("solver.choice=uniform solver.tasks=99", 40, {0: 20, 5: 4}),
        ("solver.choice=recent solver.tasks=99", 40, {0: 20, 5: 4}),
        ("buffer.refresh_every=3 solver.tasks=99", 36, {5: 4, 4: 0, 3: 4}),
    ],
)
def test_the_solvers_tasks(keys, total, some):
    chosen = [a.entry.task for a in plan(*(f"selfplay.{key}" for key in keys.split()))]
    steps = Counter(task.step for task in chosen)
    assert len(set(chosen)) == len(chosen) == total
    assert {step: steps[step] for step in some} == some


@pytest.mark.parametrize(("choice", "share"), [("uniform", 20 / 40), ("recent", 20 / 100)])
def test_how_often_the_solver_gets_a_seed(choice, share):
    curriculum, _ = setting(f"selfplay.solver.choice={choice}", "selfplay.solver.tasks=1")
    new = proposals()
    steps = [a.entry.task.step for step in range(5, 1005) for a in curriculum.plan(new, step)]
    assert steps.count(0) / 1000 == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(
    ("objectives", "kind", "reasons", "expected"),
    [
        ("solver_rl", "code_o", False, {(4, "never", 0): 12}),
        ("solver_rl,labels", "code_i", False, {(4, "always", 0): 12}),
        # A label teaches the one right answer, so a few samples are enough.
        ("solver_rl,labels", "code_o", False, {(4, "always", 0): 8, (0, "always", 0): 4}),
        ("labels", "code_i", False, {(0, "always", 0): 12}),
        ("solver_rl,labels", "code_o", True, {(4, "if_failed", 0): 12}),
        ("labels", "code_o", True, {(4, "if_failed", 0): 12}),
        ("hindsight", "code_i", False, {(4, "never", 1): 12}),
        ("proposer_imitation", "code_o", False, {(0, "never", 0): 12}),
    ],
)
def test_which_tasks_are_sampled_and_labelled(objectives, kind, reasons, expected):
    keys = (f"selfplay.objectives=[{objectives}]", "selfplay.solver.tasks=12")
    planned = plan(*keys, kind=kind, reasons=reasons)
    assert Counter((a.samples, a.label, a.hindsight) for a in planned) == expected
    assert not any(a.estimates for a in planned) and len({a.group for a in planned}) == 12


@pytest.mark.parametrize(
    ("estimates", "trained", "untrained"), [(0, (4, 0), (0, 4)), (7, (4, 7), (0, 7))]
)
def test_each_proposal_gets_a_solve_rate_for_rl_and_no_older_task_does(
    estimates, trained, untrained
):
    keys = ("selfplay.objectives=[proposer_rl,solver_rl,labels]", "selfplay.solver.choice=half_new")
    planned = plan(*keys, f"selfplay.solver.estimates={estimates}")
    assert Counter((a.entry.task.step == 5, a.samples, a.estimates, a.label) for a in planned) == {
        (True, *trained, "always"): 3,
        (True, *untrained, "never"): 1,
        (False, 4, 0, "always"): 3,
    }


@pytest.mark.parametrize(("reward", "is_posed"), [("-0.5", False), ("null", True)])
def test_a_repeat_is_posed_only_if_its_reward_needs_it(reward, is_posed):
    curriculum, _ = setting(f"selfplay.rewards.repeat={reward}")
    repeat = replace(proposals()[0], refusal=DUPLICATE)
    assert (repeat.entry in [a.entry for a in curriculum.plan([repeat], 5)]) == is_posed


def test_no_hint_is_given_where_it_would_change_a_proposers_reward():
    curriculum, _ = setting("hints.schedule=uniform", "selfplay.objectives=[proposer_rl,solver_rl]")
    own, other, *_ = proposals()
    planned = curriculum.plan([replace(own, lent=[other.entry])], 5)
    assert Counter((a.entry.task.step == 5, a.hint is None) for a in planned) == {
        (True, True): 1,
        (True, False): 1,  # which was lent, and whose answers will not count
        (False, False): 4,
    }


def shares(entries, how, step=9):
    buffer, random = setting(entries=entries)[1].buffers["code_o"], Random(0)
    drawn = Counter(Pool([buffer], step).draw(1, how, random)[0].task for _ in range(2000))
    return [drawn[each.task] / 2000 for each in entries]


@pytest.mark.parametrize("step", [3, 5000])
def test_recent_weighs_a_task_by_its_step_plus_one(step):
    assert shares([entry(0), entry(1, 3)], "recent", step) == pytest.approx([0.2, 0.8], abs=0.03)


def test_lean_favours_several_lines_and_shows_padding_only_if_there_is_nothing_else():
    entries = [entry(0), entry(1, lines=3), entry(2, lines=9), entry(3, lines=3, profile=PADDED)]
    assert shares(entries, "lean") == pytest.approx([1 / 19, 9 / 19, 9 / 19, 0], abs=0.03)
    assert shares(entries[-1:], "lean") == [1]


def test_steps_can_share_a_snapshot():
    curriculum, _ = setting("selfplay.buffer.refresh_every=3", "selfplay.proposer.examples=99")
    briefs = [curriculum.commissions(curriculum.proposed_kinds, n)[0].brief for n in range(1, 6)]
    assert [max(task.step for task in brief.examples) for brief in briefs] == [0, 0, 0, 3, 3]


class Counted(dict):
    """Counts the entries that are looked at, and forbids a scan."""

    looks = 0

    def __getitem__(self, key):
        self.looks += 1
        return super().__getitem__(key)

    __iter__ = keys = values = items = None


@pytest.mark.parametrize(
    "keys",
    [
        "proposer.choice=lean solver.choice=new_first solver.new_steps=3",
        "proposer.choice=uniform solver.choice=uniform proposer.targets=true",
        "proposer.choice=recent solver.choice=recent composite.chance=1",
    ],
)
def test_a_step_looks_at_few_entries_however_many_there_are(keys):
    entries = [entry(n, n // 5000, profile=(LEAN, PADDED)[n % 2], lines=2) for n in range(20_000)]
    curriculum, archive = setting(*(f"selfplay.{key}" for key in keys.split()), entries=entries)
    buffer = archive.buffers["code_o"]
    for failed in entries[::10]:
        buffer.note_attempts(failed.task.id, 4, 0, 0.0)
    buffer.entries = Counted(buffer.entries)
    assert curriculum.commissions(curriculum.proposed_kinds, 5) and curriculum.plan([], 5)
    assert 0 < buffer.entries.looks < 200


def test_a_composite_is_no_part_of_another():
    entries = [entry(0), *(entry(n, own_part="def f(x): return g_0(x)") for n in (1, 2))]
    keys = ("selfplay.composite.chance=1", "selfplay.composite.min_parts=3")
    curriculum, _ = setting(*keys, entries=entries)
    commissions = curriculum.commissions(curriculum.proposed_kinds, 1)
    assert [c.brief.parents for c in commissions] == [[entries[0].task]] * 2


def test_the_composite_schedule():
    def counts(step):
        config, random = CompositeConfig(0.5, start_step=10, max_parts=1, grows=True), Random(0)
        return Counter(count_parts(config, step, random) for _ in range(2000))

    assert [sorted(counts(step)) for step in (9, 150, 151, 9999)] == [
        [0],
        [0, 1],
        [0, 1, 2],
        [0, 1, 2, 3],
    ]
    assert [counts(step)[0] / 2000 for step in (10, 9999)] == pytest.approx([0.5, 0.2], abs=0.04)
