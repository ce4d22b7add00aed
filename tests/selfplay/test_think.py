"""Self-play in the styles that reason: the cold start's rewards, and labels made from traces."""

import json
from itertools import cycle

import pytest

from azr.config.compose import compose
from azr.config.schema import Config
from azr.data.bundled import bundled
from azr.errors import UserError
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder
from azr.prompts.styles import make_style
from azr.tasks.task import Task
from azr.trainer.launch import named_config
from tests.helpers import Notes, kinds, play, read_rows, selfplay, stock
from tests.scripted import END, Speaker
from tests.tiny import TOKENIZER

PROGRAM = "def f(items):\n    total = 0\n    for x in items:\n        total += x\n    return total"
TASK = Task(PROGRAM, ("[3, 4]",), ("7",))
RIGHT, WRONG = (f"so</think> <answer>```output\n{n}\n```</answer>" for n in (7, 8))


def game(sandbox, *overrides, task=TASK, notes=None):
    """Self-play on one task, with nothing proposed."""
    settings = ["experiment=smoke", "prompt.style=think", "selfplay.kinds=[code_o]"]
    settings += ["selfplay.solver.warmup_steps=99", "selfplay.solver.max_tokens=400"]
    settings += ["prompt.max_tokens=2000", "selfplay.labels.variants=0"]
    settings += ["selfplay.solver.samples=3"]
    config = compose(Config, [*settings, *overrides])
    prompts = PromptBuilder(
        make_style(config.prompt, Encoder(TOKENIZER, frozenset([0]))),
        4096,
        config.prompt.max_tokens,
    )
    environment = selfplay(config, prompts, sandbox, notes)
    stock(environment, config.selfplay.kinds[0], task)
    return environment


def step(environment, thoughts, number=50):
    """The model begins with each of `thoughts` in turn, and fills an opened block with 7."""
    thoughts = cycle(thoughts)
    speaker = Speaker(lambda prompt: "7\n```" if prompt.endswith("output\n") else next(thoughts))
    return play(environment, speaker, number)


def labels(rollout):
    return [TOKENIZER.decode(e.tokens).removesuffix(END) for e in rollout.episodes if e.imitated]


def test_a_reply_that_keeps_the_frame_earns_more_than_one_that_was_helped(sandbox):
    rollout = step(game(sandbox), [RIGHT, f"so{END}", WRONG])
    assert [episode.reward for episode in rollout.episodes] == [1, 0.75, -0.5]
    assert [all(episode.loss_mask) for episode in rollout.episodes] == [True, False, True]
    assert rollout.metrics["frame/unaided"] == pytest.approx(2 / 3)
    assert (rollout.metrics["solve/graded"], rollout.metrics["solve/mixed_groups"]) == (1, 1)
    assert "</think>" in rollout.samples[1]["written_for_it"][0]


def test_a_helped_proposal_is_valid_and_pays_for_the_help(sandbox):
    def say(prompt):
        if "What does the call" in prompt:
            return next(answers)
        endings = {"def f": "(x):\n    return -~x\n```", "input\nf": "(6)\n```"}
        return next((text for end, text in endings.items() if prompt.endswith(end)), f"Add.{END}")

    answers = cycle([RIGHT, WRONG, WRONG])
    sizes = [f"selfplay.proposer.{size}" for size in ("prompts=1", "samples=1", "max_tokens=200")]
    environment = game(sandbox, *sizes, "selfplay.solver.warmup_steps=0")
    proposal = play(environment, Speaker(say), 1).samples[0]
    assert proposal["task"]["inputs"] == ("6",) and proposal["new"] and not proposal["unaided"]
    assert proposal["reward"] == pytest.approx(2 / 3 - 0.25)


def test_the_papers_recipe_gives_no_help_and_no_labels(sandbox):
    rollout = step(game(sandbox, "recipe=paper", "selfplay.solver.samples=1"), [f"so{END}"])
    assert [(e.reward, all(e.loss_mask)) for e in rollout.episodes] == [(-1, True)]
    assert rollout.metrics["frame/unaided"] == rollout.metrics["solve/graded"] == 0


def test_a_label_is_the_trace_and_then_the_answer(sandbox):
    assert labels(step(game(sandbox), [WRONG])) == [
        "\ndef f # items=[3, 4]\ntotal = 0 # total=0\nfor x in items # x=3\ntotal += x # total=3\n"
        "for x # x=4\ntotal += x # total=7\nfor x # done\nreturn total\n=> 7\n"
        "</think> <answer>\n```output\n7\n```\n</answer>"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("style", ["think", "direct"])
@pytest.mark.parametrize("kind", ["code_i", "code_o", "code_f", "code_e"])
def test_every_label_is_graded_as_right(sandbox, kind, style):
    rows = read_rows(bundled(f"seeds/generator/{kind}.jsonl"))[:3]
    (rules,) = kinds([kind])
    for task in map(Task.from_row, rows):
        environment = game(sandbox, f"selfplay.kinds=[{kind}]", f"prompt.style={style}", task=task)
        (label,) = labels(step(environment, [f"?</think><answer>?</answer>{END}"]))
        reader = make_style(
            compose(Config, [f"prompt.style={style}"]).prompt, Encoder(TOKENIZER, frozenset())
        )
        answer = reader.read(rules.ask_solver(task), label)
        assert rules.grade(task, answer, sandbox).verdict == "correct"


def test_a_trace_beyond_the_thinking_budget_makes_no_label(sandbox):
    assert not labels(step(game(sandbox, "selfplay.cold_start.solver_budget=20"), [WRONG]))


def test_a_value_that_would_break_the_frame_makes_no_label(sandbox):
    task = Task("def f(x):\n    return x + '>'", ("'</think'",), ("'</think>'",))
    assert not labels(step(game(sandbox, task=task), [WRONG]))


def test_a_task_that_was_solved_once_gets_no_label(sandbox):
    assert not labels(step(game(sandbox), [RIGHT, WRONG, WRONG], 1))


def test_labels_fade_with_success_and_stay_faded_after_a_resume(sandbox):
    environment = game(sandbox)
    assert step(environment, [WRONG]).episodes[-1].weight == 4
    step(environment, [RIGHT])
    assert step(environment, [WRONG]).episodes[-1].weight == pytest.approx(4 * (1 - 0.2 / 0.6))
    for _ in range(4):
        step(environment, [RIGHT])
    resumed = game(sandbox)
    resumed.load_state_dict(json.loads(json.dumps(environment.state_dict())))
    for _ in range(4):
        rollout = step(resumed, [WRONG])
        assert not labels(rollout) and rollout.metrics["solve/label_weight"] == 0


def test_labels_that_cannot_be_given_are_reported_once(sandbox):
    notes = Notes()
    environment = game(sandbox, "selfplay.solver.max_tokens=40", notes=notes)
    for _ in range(5):
        step(environment, [WRONG])
    assert len(notes.said) == 1 and "code_o gets no labels" in notes.said[0]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["selfplay.cold_start.enabled=true"], "without prompt.style=think"),
        (["selfplay.labels.fade_at=0.3"], "prompt.style=think or direct"),
        (["experiment=think", "recipe=paper", "selfplay.cold_start.penalty=1"], "enabled=true"),
        (["experiment=think", "selfplay.cold_start.solver_budget=999"], "no room for an answer"),
    ],
)
def test_an_option_that_cannot_act_is_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        named_config(["experiment=smoke", *overrides][len(overrides) > 1 :], None, None)
