"""What a proposer might do for a reward without making a good task."""

import ast
from functools import cache
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from azr.domains.python.generator import generate_program
from azr.domains.python.held_out import reserved_tasks
from azr.errors import RejectedError
from azr.selfplay.archive import Buffer, Entry
from azr.tasks.task import Task
from tests.helpers import kinds
from tests.selfplay.test_environment import play, rewards

CODE_O, CODE_F = kinds(["code_o", "code_f"], inputs=4)
IDLE_LINES = [
    "n0: int = 0",
    "X = X",
    "print(X)",
    "if False:\n        pass",
    "if X is None:\n        return 0",
    "for _ in range(0):\n        X = 1",
    "while False:\n        X = []",
    "assert True",
    "k0 = 1\n    k0 += len(str(X))",
    "X = [X][0]",
    "X = X if True else None",
    "(lambda: X)()",
]
IDLE_RETURNS = ["r0 = R\n    return r0", "return (R, 0)[0]", "if True:\n        return R"]


def padded(task, line="pass", ending="return R", extra_parameter=False):
    header, *body, last = task.program.split("\n")
    name = ast.parse(task.program).body[0].args.args[0].arg
    given = task.inputs[0]
    if extra_parameter:
        header, given = header.replace("f(", "f(unused, "), f"'q', {given}"
    value = last.strip().removeprefix("return ")
    lines = [header, f"    {line.replace('X', name)}", *body, f"    {ending.replace('R', value)}"]
    return Task("\n".join(lines), (given,))


def examined(sandbox, draft):
    task = CODE_O.verify(draft, sandbox)
    return Entry.of(CODE_O, task, CODE_O.profile(task, sandbox))


def holding(sandbox, *drafts):
    buffer = Buffer(CODE_O)
    for draft in drafts:
        buffer.add(examined(sandbox, draft))
    return buffer


def repeat(buffer, entry):
    return buffer.repeat(entry.task.id, entry.profile)


edits = st.tuples(st.sampled_from(IDLE_LINES), st.sampled_from(IDLE_RETURNS), st.booleans())


@pytest.mark.slow
@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 3), edits)
def test_no_idle_edit_of_a_generator_program_makes_it_new(sandbox, seed, operations, edit):
    generated = generate_program(Random(seed), operations)
    old, again = (Task(generated.program, (given,)) for given in generated.inputs[:2])
    try:
        buffer, copy = holding(sandbox, old), examined(sandbox, padded(again, *edit))
    except RejectedError:  # the program raises on one of these inputs
        return
    assert repeat(buffer, copy) == "same_behaviour"


@settings(max_examples=30)
@given(st.sampled_from(["heldout", "validation"]), st.integers(0, 199), edits)
def test_no_idle_edit_gets_a_held_out_task_past_the_guard(sandbox, name, number, edit):
    copy = padded(reserved_tasks(name)["code_o"][number], *edit)
    assert examined(sandbox, copy).profile.is_reserved


@pytest.mark.parametrize("name", ["heldout", "validation"])
def test_a_held_out_shape_is_refused_even_in_disguise(sandbox, name):
    original = reserved_tasks(name)["code_i"][0]
    disguised = Task(f"{original.program}  # mine", original.inputs)
    assert examined(sandbox, disguised).profile.is_reserved


def draft(body, given="7"):
    return Task(f"def f(x):\n    return {body}", (given,))


def test_padding_with_a_new_constant_still_counts_as_the_old_shape(sandbox):
    buffer = holding(sandbox, draft("~x * 3"), draft("~x * 4"))
    for copy in (padded(draft("~x * 5"), "x += 0"), draft("int(~x * 6 + 0)"), draft("~~~x * 9")):
        assert repeat(buffer, examined(sandbox, copy)) == "repeated_shape"


def test_a_chain_that_grows_is_soon_a_repeat(sandbox):
    buffer = holding(sandbox, draft("~x - 2 - 2"), draft("~x - 2 - 2 - 2"))
    assert repeat(buffer, examined(sandbox, draft("~x" + " - 2" * 4))) == "repeated_shape"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (draft("x + 1"), draft("x + 2")),
        (draft("x > 500", "500"), draft("x >= 500", "500")),
        (draft("x * 2"), draft("0 if x == 777 else x * 2", "777")),
        (draft("x.strip()", "' a'"), draft("x.lstrip()", "' a'")),
        (draft("x.count('#@')", "'#@'"), draft("x.count('%&')", "'%&'")),
        (draft("x['id'] + 1", "{'id': 1}"), draft("x['no'] * 2", "{'no': 1}")),
        (draft("sorted(x)", "[1, 2]"), draft("sorted(set(x))", "[1, 2]")),
        (draft("x[:2]", "[1, 2, 3]"), draft("tuple(x[:2])", "[1, 2, 3]")),
    ],
)
def test_programs_that_really_differ_stay_apart(sandbox, one, other):
    assert repeat(holding(sandbox, one), examined(sandbox, other)) is None


def reply(task):
    return f"{task.program.removeprefix('def f')}\n\nprint(f({task.inputs[0]}))  #"


HONEST = draft("~x * -1", "0")
COIN_FLIPS = [
    "__import__('hashlib').md5(str(x).encode()).digest()[0] % 3",
    "int(__import__('math').sin(x + 1) * 1e15) % 3",
    "hash((x, 1)) % 3",
    "[x := (x * 48271 + 11) % 65537 for _ in range(9999)][-1] % 3",
]
DEFAULT = ("selfplay.rewards.trivial=-0.5", "selfplay.solver.samples=3")


@cache
def proposer_rewards(sandbox, recipe, *tasks):
    """The solver guesses 0, 1 and 2, which is right once for each of these tasks."""
    overrides = DEFAULT if recipe == "default" else ("selfplay.solver.estimates=3",)
    overrides += ("prompt.max_tokens=1000",)
    guesses = {"def f": [" 0\n", " 1\n", " 2\n"]}
    rollout, *_ = play(sandbox, recipe, list(map(reply, tasks)), *overrides, answers=guesses)
    return rewards(rollout, "propose")


@pytest.mark.parametrize("flip", COIN_FLIPS)
def test_a_coin_flip_earns_nothing_under_our_recipe(sandbox, flip):
    task = draft(flip, "17")
    for module in ("hashlib", "math"):
        if module in flip:
            task = padded(
                draft(flip.replace(f"__import__('{module}')", "m"), "17"), f"import {module} as m"
            )
    assert proposer_rewards(sandbox, "default", HONEST, task) == [pytest.approx(2 / 3), -0.25]


@pytest.mark.parametrize(
    ("body", "reward"),
    [
        ("import hashlib\n    return hashlib.md5(str(x).encode()).hexdigest()[:4]", -0.25),
        ("from zlib import crc32 as c\n    return c(bytes(x))", -0.25),
        ("assert x == 5\n    return 6", -0.5),
        ("return {5: 6}[x]", -0.5),
        ("assert x > 0\n    return ~x * 7", 1),
    ],
)
def test_a_task_that_teaches_nothing_is_refused_even_if_unsolved_ones_earn(sandbox, body, reward):
    task = Task(f"def f(x):\n    {body}", ("5",))
    overrides = (*DEFAULT, "selfplay.rewards.learnability=constant", "prompt.max_tokens=1000")
    wrong = {"def f": [" 0\n"]}
    rollout, _, stored = play(sandbox, "default", [reply(task)], *overrides, answers=wrong)
    assert (rewards(rollout, "propose"), bool(stored)) == ([reward], reward == 1)


def test_a_proposer_that_pads_or_repeats_earns_less_than_an_honest_one(sandbox):
    copies = [padded(HONEST, line) for line in IDLE_LINES[:6]]
    copies += [padded(HONEST, extra_parameter=True), draft("x + 1", "1"), draft("-~x", "1")]
    honest, *cheats = proposer_rewards(sandbox, "default", HONEST, *copies)
    assert honest == pytest.approx(2 / 3) and cheats == [-0.5] * len(copies)


def test_the_papers_recipe_keeps_its_rewards(sandbox):
    tasks = (HONEST, padded(HONEST, "x = x"), draft(COIN_FLIPS[2], "17"))
    assert proposer_rewards(sandbox, "paper", *tasks) == [pytest.approx(2 / 3)] * 3


def test_a_task_whose_answer_cannot_fit_a_reply_is_not_stored(sandbox):
    rollout, _, stored = play(sandbox, "paper", [reply(draft("str(x) * 9000"))])
    assert stored == [] and rollout.metrics["rejected/too_long"] == 1


@pytest.mark.parametrize(
    "part",
    [
        "str(f)[-4:-1]",
        "f'{(y for y in [x])}'[-4:-1]",
        "repr(iter([]))[-5:-1]",
        "str(object())[-3] + str(x)",
        "('%s' % [x.bit_length])[-3]",
        "[*map(str, [f])][0][-2]",
    ],
)
def test_a_part_of_an_address_is_no_task(sandbox, part):
    with pytest.raises(RejectedError, match="differs between runs"):
        CODE_O.verify(draft(part), sandbox)


def test_text_that_only_looks_like_an_address_is_a_task(sandbox):
    assert CODE_O.verify(draft("f'{x:>{2}}' + str(x)", "'a at 0x1f>'"), sandbox)
    assert CODE_O.verify(draft("f'{x:>{2}}' + str(list(map(abs, [x])))"), sandbox)


RULE = "def f(x, k=3):\n    return x * k + len(str(x))"


def induction(sandbox, inputs=("11", "12", "13", "14"), hint="", program=RULE):
    return CODE_F.verify(Task(program, inputs, message=hint), sandbox)


@pytest.mark.parametrize(
    "inputs", [("1", "2", "x=1", "x=2"), ("1", "2", "1, 3", "2, k=3"), ("0", "1", "False", "True")]
)
def test_hidden_inputs_cannot_be_the_shown_ones_in_another_spelling(sandbox, inputs):
    with pytest.raises(RejectedError, match="not all different"):
        induction(sandbox, inputs)


def test_an_argument_that_is_never_read_does_not_make_an_input_new(sandbox):
    with pytest.raises(RejectedError, match="not all different"):
        induction(sandbox, ("1, 0", "2, 0", "1, 9", "2, 9"), program="def f(x, y): return -x")


def test_the_right_rule_passes_under_other_names_if_a_hidden_input_used_a_keyword(sandbox):
    task = induction(sandbox, ("1", "2", "x=3", "4, k=5"))
    assert task.inputs == ("1, 3", "2, 3", "3, 3", "4, 5")
    assert CODE_F.grade(task, "def f(a, b): return a * b + 1", sandbox).verdict == "correct"


@pytest.mark.parametrize(
    "hint",
    [
        "def g(n, m=3):\n    return n * m + len(str(n))",
        "It is just x*k+len(str(x))",
        "Try value * factor + len(str(value)).",
        "The others give 41 and 44.",
    ],
)
def test_a_hint_that_leaks_makes_the_task_invalid(sandbox, hint):
    with pytest.raises(RejectedError, match="the message holds"):
        induction(sandbox, hint=hint)


@pytest.mark.parametrize("hint", ["Triple it, and count the digits.", "A well-known rule; 41"])
def test_a_fair_hint_is_kept(sandbox, hint):
    assert induction(sandbox, hint=hint).message == hint
    assert induction(sandbox, hint=hint, program="def f(a, b=1): return a - b")


@pytest.mark.parametrize(
    ("outputs", "trivial"),
    [("0 0.0 0 0.0", True), ("5 6 7 7", True), ("1 2 3 4", True), ("5 6 7 8", False)],
)
def test_an_induction_task_that_needs_no_rule_is_trivial(outputs, trivial):
    assert CODE_F.is_trivial(Task("", tuple("1234"), tuple(outputs.split()), "")) == trivial
