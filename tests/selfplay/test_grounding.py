"""What the proposer is shown, and what each program yields."""

import ast
import json
from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.config.compose import compose
from azr.config.schema import Config, ProposerConfig
from azr.data.corpus import read_corpus
from azr.domains.python.fresh_inputs import FreshInputs
from azr.domains.python.starts import draw_start
from azr.domains.python.topics import TOPICS
from azr.errors import UserError
from azr.selfplay.grounding import Grounding
from azr.tasks.brief import Brief
from azr.tasks.registry import make_kinds
from azr.tasks.task import Task
from azr_sandbox.literals import read_arguments
from azr_sandbox.values import render
from tests.helpers import stock, write_rows
from tests.selfplay.playing import SEED, Game

CODE_I, CODE_O, _ = make_kinds(compose(Config, ["experiment=quick"]).selfplay)
PROGRAM = "def f(x):\n    return [x] * 3 + [x % 7]"


def test_the_topics_are_pythons_own_and_none_reaches_outside():
    names = set(TOPICS)
    assert names >= {"str.zfill", "list.pop", "dict.setdefault", "sorted", "enumerate"}
    assert not names & {"open", "eval", "exit", "help", "input", "print", "ValueError"}


def test_every_start_can_be_finished_and_names_as_many_parameters_as_its_inputs_have():
    for topic in TOPICS.values():
        for seed in range(5):
            _, start, inputs, _ = draw_start(topic, (), Random(seed))
            function = ast.parse(start.splitlines()[0] + " pass").body[0]
            assert len(function.args.args) == len(read_arguments(inputs[0])[0])
            # An indent is a token that leaves its last space to the next word.
            assert start.removesuffix("\n" + " " * 7)[-1] not in " (", "it ends within a token"


def test_a_yes_or_no_method_is_sometimes_returned_and_sometimes_branched_on():
    starts = (draw_start(TOPICS["str.isdigit"], (), Random(seed)) for seed in range(30))
    last_lines = (start.text.splitlines()[-1] for start in starts)
    assert {line.split()[0] for line in last_lines} == {"def", "if", "return"}


def test_a_topic_that_yields_nothing_comes_up_less(tmp_path):
    (tmp_path / "topics.txt").write_text("\ufeffprimes\r\n\r\ndates\r\n")
    grounding = Grounding(ProposerConfig(topics=str(tmp_path / "topics.txt")))

    def proposal(topic, is_new):
        commission = SimpleNamespace(group=topic, brief=Brief(topic=topic))
        return SimpleNamespace(commission=commission, is_new=is_new, solve_rate=0.4)

    for _ in range(8):
        grounding.learn([proposal("primes", True), proposal("dates", False)])
    ground = grounding.for_step(CODE_O, [])
    drawn = Counter(ground(Brief(), Random(seed)).topic for seed in range(300))
    assert drawn.keys() == {"primes", "dates"} and drawn["primes"] > 4 * drawn["dates"]


@given(st.lists(st.text("ab \t", max_size=900) | st.just(""), max_size=12))
def test_passages_are_short_and_hold_all_of_the_text(tmp_path_factory, lines):
    file = tmp_path_factory.getbasetemp() / "corpus.txt"
    file.write_text(text := "\n".join([*lines, "end"]))
    passages = read_corpus(str(file)).passages
    assert all(0 < len(passage.text) <= 600 for passage in passages)
    assert "".join("".join(p.text for p in passages).split()) == "".join(text.split())


def test_a_folder_gives_its_text_files_and_names_the_others(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/config").write_text("secret")
    (tmp_path / "a.py").write_text("\n\nx = 1\n")
    (tmp_path / "logo.png").write_bytes(b"\x89PNG\0\xff")
    write_rows(tmp_path / "b.jsonl", [{"text": "tides"}])
    corpus = read_corpus(str(tmp_path))
    assert corpus.passages == [("a.py:3", "x = 1"), ("b.jsonl:1", "tides")]
    assert len(corpus.unread) == 1 and "logo.png" in corpus.unread[0]


@pytest.mark.parametrize("key", ["topics", "corpus", "targets"])
def test_a_missing_or_empty_source_is_named(key, tmp_path):
    (tmp_path / "empty.jsonl").write_text("\n")
    for name in ("empty.jsonl", "missing"):
        with pytest.raises(UserError, match=f"selfplay.proposer.{key}.*{name}"):
            Grounding(ProposerConfig(**{key: str(tmp_path / name)}))


@pytest.mark.parametrize("style", ["plain", "direct", "think"])
@pytest.mark.parametrize(
    ("key", "content", "source"),
    [
        ("topics", "tidal tables", "topic:tidal tables"),
        ("corpus", "tidal tables", "corpus:mine.txt:1"),
        ("targets", json.dumps({"snippet": "def f(tidal): return 1", "input": "1"}), "target:"),
    ],
)
def test_each_grounding_reaches_the_prompt_and_the_tasks_record(
    sandbox, tmp_path, style, key, content, source
):
    (tmp_path / "mine.txt").write_text(content)
    settings = [f"prompt.style={style}", f"selfplay.proposer.{key}={tmp_path / 'mine.txt'}"]
    game = Game(sandbox, *settings, programs=[PROGRAM])
    (proposal,) = game.step().proposals
    assert "tidal" in proposal["prompt"]
    assert game.stored("code_o")[-1]["source"].startswith(source)


def test_a_task_that_the_solver_failed_becomes_a_target_and_its_rate_is_shown(sandbox):
    settings = ["selfplay.proposer.targets=true", "selfplay.proposer.show_solve_rates=true"]
    game = Game(sandbox, *settings, "selfplay.proposer.examples=2", programs=[PROGRAM])
    assert "Too hard" not in game.step().proposals[0]["prompt"]
    prompt = game.step().proposals[0]["prompt"]
    assert "# Too hard:\n# def f(x):" in prompt and "got it right 0% of the time" in prompt


def test_a_resumed_run_draws_the_same_targets(sandbox):
    game, resumed = (Game(sandbox, "selfplay.proposer.targets=true") for _ in range(2))
    tasks = [Task(PROGRAM, (str(n),), ("0",)) for n in range(6)]
    stock(game.environment, "code_o", *tasks)
    for task in reversed(tasks):
        game.environment.archive.buffers["code_o"].note_attempts(task.id, 4, 0, 0.0)
    resumed.environment.load_state_dict(game.environment.state_dict())

    def targets(curriculum):
        kinds = curriculum.proposed_kinds
        return [c.brief.target for step in range(1, 9) for c in curriculum.commissions(kinds, step)]

    drawn = targets(game.environment.curriculum)
    assert drawn == targets(resumed.environment.curriculum) and len(set(drawn)) > 2


def test_a_target_that_fits_in_no_prompt_is_left_out_of_it(sandbox, tmp_path):
    long = {"snippet": f"def f(x):\n    return x + {'q z ' * 3000!r}", "input": "'a'"}
    targets = f"selfplay.proposer.targets={write_rows(tmp_path / 'hard.jsonl', [long])}"
    (proposal,) = Game(sandbox, targets, programs=[PROGRAM]).step().proposals
    assert SEED.program in proposal["prompt"] and proposal["task"]["source"] is None


def test_an_example_that_is_too_long_gives_way_to_another(sandbox):
    game = Game(sandbox, "selfplay.objectives=[proposer_imitation]", programs=[PROGRAM] * 4)
    long = [Task(f"def f(x):\n    return {letter * 9000!r}", ("0",), ("0",)) for letter in "qz"]
    stock(game.environment, "code_o", *long)
    prompts = [row["prompt"] for row in game.step().proposals]
    assert len(prompts) == 4 and all(SEED.program in prompt for prompt in prompts)


def test_a_prompt_that_cannot_fit_is_refused_with_advice(sandbox):
    game = Game(sandbox, "prompt.max_tokens=2")
    with pytest.raises(UserError, match=r"No code_o proposer prompt fits.*prompt.max_tokens"):
        game.step()


def test_what_the_topics_are_worth_survives_a_checkpoint(sandbox):
    game, other = (Game(sandbox, "selfplay.proposer.topics=builtins") for _ in range(2))
    game.step()
    state = json.loads(json.dumps(game.environment.state_dict()))
    other.environment.load_state_dict(state)
    assert other.environment.state_dict()["grounding"] == state["grounding"] != {"topic_worths": {}}


VALUES = st.recursive(
    st.integers() | st.text(max_size=5) | st.booleans() | st.none() | st.floats(),
    lambda part: (
        st.lists(part, max_size=3)
        | st.tuples(part, part)
        | st.dictionaries(st.text(max_size=2), part, max_size=2)
    ),
    max_leaves=8,
)


@given(st.lists(VALUES, min_size=1, max_size=3), st.integers(0, 99))
def test_a_fresh_input_has_the_types_of_its_model(values, seed):
    (fresh,) = FreshInputs(["word"], [","], Random(seed)).like(", ".join(map(render, values)), 1)
    assert list(map(type, read_arguments(fresh)[0])) == list(map(type, values))


def test_a_later_argument_is_usually_a_piece_of_the_first():
    inputs = FreshInputs(["river", "stone"], [], Random(0))
    pairs = [read_arguments(given)[0] for given in inputs.like("'some text', 'ab'", 100)]
    assert 60 < sum(piece in text for text, piece in pairs) < 95


def variants(sandbox, kind, program, given, count):
    task = kind.verify(Task(program, (given,)), sandbox)
    return kind.vary(task, count, sandbox)


def test_the_inputs_for_labels_take_every_branch(sandbox):
    program = "def f(n):\n    if n < 0:\n        return n * 3\n    return n + 1 if n < 9 else -n"
    numbers = [int(task.inputs[0]) for task in variants(sandbox, CODE_O, program, "4", 2)]
    assert min(numbers) < 0 and max(numbers) >= 9


def test_an_input_is_labelled_once_for_each_output_and_is_the_shortest(sandbox):
    (other,) = variants(sandbox, CODE_I, "def f(s):\n    return len(s) > 3", "'water'", 3)
    assert other.outputs == ("False",) and len(other.inputs[0]) <= 3


@pytest.mark.parametrize(
    ("body", "given", "trivial"),
    [
        ("sorted(x)", "[1, 2, 3]", False),
        ("x.strip('a')", "'river'", False),
        ("x[:]", "[3, 1, 2]", True),
        ("x if len(x) < 900 else ''", "'river'", True),
        ("len(x) * 0", "'river'", True),
    ],
)
def test_only_a_program_that_is_trivial_throughout_is_refused(sandbox, body, given, trivial):
    task = CODE_O.verify(Task(f"def f(x):\n    return {body}", (given,)), sandbox)
    assert CODE_O.profile(task, sandbox).is_trivial == trivial


WIDE = (
    *("prompt.worked_examples=false", "selfplay.kinds=[code_o,code_i]"),
    "selfplay.objectives=[solver_rl,labels,hindsight]",
)


def test_a_new_program_is_labelled_both_ways_behind_one_copy(sandbox):
    settings = ["selfplay.labels.variants=3", "selfplay.labels.input_variants=1"]
    settings += ["selfplay.hindsight=0"]
    played = Game(sandbox, *WIDE, *settings, programs=[PROGRAM]).step()
    labels = [text for text in played.labels if text.startswith(PROGRAM)]
    assert Counter("assert f(" in text for text in labels) == {True: 4, False: 2}
    assert not any(episode.group.startswith("propose") for episode in played.episodes)
    assert {e.bundle for e in played.episodes} == {PROGRAM, SEED.program}


def test_a_wrong_input_is_labelled_with_its_own_output(sandbox):
    def labels(count):
        settings = [*WIDE, f"selfplay.hindsight={count}", "selfplay.labels.variants=0"]
        return set(Game(sandbox, *settings, programs=[PROGRAM], answer="(512)\n").step().labels)

    assert {text.partition("assert ")[2] for text in labels(1) - labels(0) if PROGRAM in text} == {
        "[512, 512, 512, 1] == f(512)\n",
        "f(512) == [512, 512, 512, 1]\n",
    }


def test_a_wrong_program_joins_the_buffers_once(sandbox):
    wrong = "(x):\n    return [x * x, str(x) * 2]\n\nassert"
    game = Game(sandbox, "selfplay.kinds=[code_o,code_f]", programs=[PROGRAM], answer=wrong)
    assert any("x * x" in text for text in game.step().labels)
    game.step()
    (found,) = [row for row in game.stored("code_o") if "x * x" in row["snippet"]]
    assert found["source"].startswith("hindsight:") and found["step"] == 1


def test_the_shuffled_control_keeps_the_labels_but_not_their_places(sandbox):
    real, mixed = (
        Game(sandbox, *WIDE, f"ablation={name}", programs=[PROGRAM]).step()
        for name in ("none", "shuffled")
    )
    assert [e.prompt for e in real.episodes] == [e.prompt for e in mixed.episodes]
    assert Counter(e.tokens for e in real.episodes) == Counter(e.tokens for e in mixed.episodes)
    assert len(set(real.labels) - set(mixed.labels)) > len(real.labels) / 2
