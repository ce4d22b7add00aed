"""Programs grow as far as the solver follows them, and no further."""

import asyncio
import json
from random import Random
from statistics import fmean

import pytest

import azr
from azr.config.compose import compose
from azr.config.schema import Config
from azr.domains.python.growth import draw_growth
from azr.errors import UserError
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder
from azr.prompts.styles import make_style
from azr.selfplay.archive import Entry
from azr.tasks.task import Task
from azr.types import Reply
from tests.helpers import play, read_rows, selfplay, stock
from tests.selfplay.playing import Game
from tests.tiny import TOKENIZER

SEED = Task("def f(n):\n    n = n * 2\n    return n + 1", ("4",), ("9",))
SETTINGS = (
    *("experiment=smoke", "recipe=growth", "prompt.style=trace", "selfplay.kinds=[code_o]"),
    *("selfplay.proposer.prompts=6", "selfplay.proposer.samples=1", "selfplay.proposer.grow=1"),
    *("selfplay.objectives=[proposer_imitation,labels]", "selfplay.labels.variants=0"),
    *("prompt.max_tokens=3000", "selfplay.solver.trace_tokens=1000", "selfplay.solver.tasks=8"),
    "selfplay.proposer.examples=0",
)
STEPS = ("{0} * 3 + 1", "abs({0} - 7)", "max({0}, 5) + 2", "({0} + 9) % 997", "{0} // 2 + {0}")


class Climb:
    """A proposer that finishes whatever is opened, and a solver with a rule for its likelihoods."""

    def __init__(self, sandbox, masters, *overrides, pads=False):
        config = compose(Config, [*SETTINGS, *overrides])
        style = make_style(config.prompt, Encoder(TOKENIZER, frozenset()))
        self.environment = selfplay(config, PromptBuilder(style, 4096), sandbox)
        self.buffer = self.environment.archive.buffers["code_o"]
        self.buffer.add(Entry.of(self.buffer.kind, SEED, self.buffer.kind.profile(SEED, sandbox)))
        self._masters, self._pads, self._steps = masters, pads, 0

    def submit(self, request):
        prompt, random = TOKENIZER.decode(request.prompt), Random(request.seed)
        if prompt.endswith("def f"):  # it has no program to grow
            text = f"(n):\n    return {random.choice(STEPS).format('n')}\n\nprint(f(4))  #"
            return self._replies(text)
        *lines, opening = prompt.splitlines()
        name = "n" if "    n" in lines[-1] or "def f" in lines[-1] else lines[-1].split()[0]
        step = name if self._pads else random.choice(STEPS).format(name)
        closing = {"if": " + 1:", "while": " is None:", "for": "(1):"}.get(opening.split()[0])
        # Only a loop or a branch can be finished without knowing the built-in.
        text = f"{closing}\n        {name} = {step}\n    return {name}\n" if closing else "?"
        return self._replies(text)

    def step(self):
        self._steps += 1
        return play(self.environment, self, self._steps, self._likelihoods)

    def sizes(self):
        return [entry.profile.size for entry in self.buffer.entries.values()]

    def _likelihoods(self, episodes):
        return {episode.group: self._masters(episode.bundle) for episode in episodes}

    def _replies(self, text):
        return asyncio.sleep(0, [Reply((5,), (-1.0,), (0,), text, False)])


def climbed(sandbox, masters, *overrides, steps=8, **options):
    climb = Climb(sandbox, masters, "selfplay.proposer.prompts=16", *overrides, **options)
    for _ in range(steps):
        climb.step()
    return climb


@pytest.mark.slow
def test_a_solver_that_masters_its_programs_doubles_their_live_size(sandbox):
    climb = climbed(sandbox, lambda program: 0.9, steps=24)
    assert fmean(climb.sizes()) >= 2 * climb.sizes()[0]
    entries = climb.buffer.entries
    child = max(entries.values(), key=lambda entry: entry.profile.size)
    assert entries[child.row["parent"]].row["parent"] and child.row["size"] == child.profile.size


def test_the_first_family_to_be_mastered_does_not_take_all_the_prompts(sandbox):
    climb = climbed(sandbox, lambda program: 0.9 * ("n * 2" in program), steps=4)
    briefs = climb.environment.curriculum.commissions([climb.buffer.kind], 5)
    assert len(briefs) == 16 and sum(each.brief.base is not None for each in briefs) == 2


def test_a_program_is_not_mastered_by_its_shortest_traces(sandbox):
    keys = ("selfplay.labels.variants=5", "selfplay.solver.trace_tokens=120")
    climb = Climb(sandbox, lambda program: 1.0, *keys)
    loop = Task(
        "def f(n):\n    for i in range(n * 3):\n        n += 1\n    return n", ("0",), ("0",)
    )
    stock(climb.environment, "code_o", loop)
    climb.step()
    assert 0 < climb.buffer.entries[loop.id].solve_rate < 0.6


def test_one_that_learns_nothing_does_not_unless_the_control_is_on(sandbox):
    stuck = climbed(sandbox, lambda program: 0.001)
    assert max(stuck.sizes()) < 1.5 * stuck.sizes()[0]
    blind = climbed(sandbox, None, "selfplay.solve_rate=none")
    assert max(blind.sizes()) >= 2 * blind.sizes()[0]


def test_padding_never_does(sandbox):
    climb = climbed(sandbox, lambda program: 0.9, pads=True)
    assert max(climb.sizes()) < 1.5 * climb.sizes()[0]


@pytest.mark.parametrize(("likelihood", "is_imitated"), [(1e-6, False), (0.3, True), (0.95, False)])
def test_the_proposer_imitates_only_what_is_neither_hopeless_nor_easy(
    likelihood, is_imitated, sandbox
):
    rollout = Climb(sandbox, lambda program: likelihood).step()
    new = [row for row in rollout.samples if row.get("new")]
    assert new and {row["solve_rate"] for row in new} == {likelihood}
    assert sum(e.role == "propose" for e in rollout.episodes) == (len(new) if is_imitated else 0)
    groups = {e.group for e in rollout.episodes if e.role == "solve"}
    assert {f"{g}/direct" for g in groups if not g.endswith("/direct")} < groups


def test_a_program_whose_trace_is_too_long_earns_nothing(sandbox):
    rollout = Climb(sandbox, lambda program: 0.3, "selfplay.solver.trace_tokens=8").step()
    assert {row["solve_rate"] for row in rollout.samples if row.get("new")} == {0}
    assert all(episode.group.endswith("/direct") for episode in rollout.episodes)


def test_every_opening_keeps_the_programs_own_input_and_can_be_finished():
    base = Task("def f(s, n):\n    t = s * n\n    return t.split()", ("'a b', 2",), ("['a']",))
    starts = [draw_growth(base, (), Random(seed)) for seed in range(200)]
    assert {start.inputs[0] for start in starts} == set(base.inputs)
    first = next(start for start in starts if start.tail and start.text.endswith("if s"))
    program = first.program(":\n        s = 1\n    else:\n        s = 2\n    return 0")
    assert program.endswith("else:\n        s = 2\n    t = s * n\n    return t.split()")
    assert any("= t.split()\n" in start.text for start in starts)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("selfplay.proposer.train=false", "a proposer of its own"),
        ("selfplay.labels.weight=0", "needs labels"),
    ],
)
def test_likelihoods_that_could_not_be_had_are_refused(override, message):
    with pytest.raises(UserError, match=message):
        compose(Config, ["recipe=growth", override])


def test_the_proposer_learns_at_its_own_rate():
    config = compose(Config, ["experiment=scale"])
    assert config.for_proposer.learner.lr == config.selfplay.proposer.lr < config.learner.lr


@pytest.mark.slow
def test_a_traced_run_resumes_as_if_unbroken_and_is_scored_in_its_style(tmp_path):
    keys = ["experiment=smoke", "recipe=growth", "prompt.style=trace", "eval.benchmarks=[]"]
    keys += ["selfplay.solver.trace_tokens=200", "selfplay.kinds=[code_i,code_o]"]
    for name, stops in (("whole", [2]), ("broken", [1, 2])):
        for steps in stops:
            azr.train([*keys, f"run.steps={steps}", f"run.dir={tmp_path / name}"])
    whole, broken = (read_rows(tmp_path / n / "buffers/code_o.jsonl") for n in ("whole", "broken"))
    assert whole == broken and any(row.get("solve_rate", 1) < 0.01 for row in whole)
    assert "solve/code_o/likelihood" in read_rows(tmp_path / "whole/metrics.jsonl")[-1]
    model = tmp_path / "whole/model"
    assert "trace" in json.dumps(json.loads((model / "azr.json").read_text()))
    assert "# trace f(...)" in (model / "README.md").read_text()


@pytest.mark.parametrize("style", ["think", "direct"])
def test_no_label_takes_the_place_of_a_models_own_reasoning(sandbox, style):
    keys = (f"prompt.style={style}", "selfplay.labels.as_reasoning=false")
    step = Game(sandbox, *keys, programs=["def f(x):\n    return [x, x + 1]"]).step()
    taught = [e for e in step.episodes if e.imitated and e.role == "solve"]
    prompts = [TOKENIZER.decode(episode.prompt) for episode in taught]
    assert any("# trace f(" in prompt for prompt in prompts)
    assert all(prompt.startswith("def f") for prompt in prompts)
    assert step.answers and all("in your head" in row["prompt"] for row in step.answers)
