import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.errors import RejectedError
from azr.prompts.encoding import Encoder
from azr.prompts.styles import PlainStyle, ThinkStyle
from azr.tasks.task import Task
from azr_sandbox.syntax import parse_program
from tests.helpers import kinds
from tests.tiny import TOKENIZER

CODE_I, CODE_O, CODE_F = kinds(inputs=4)
ENCODER = Encoder(TOKENIZER, frozenset())
PLAIN, THINK = PlainStyle(ENCODER, None), ThinkStyle(ENCODER, None, chat=False)
SQUARE = "def f(x):\n    return x * x"
TRIPLE = Task(SQUARE, ("7",), ("49",))
PAIRS = Task(SQUARE, ("11", "12", "13", "14"), ("121", "144", "169", "196"), "Think of areas")


def answered(text):
    return f"reasoning</think>\n<answer>{text}</answer>"


def rejection(action, *arguments):
    with pytest.raises(RejectedError) as caught:
        action(*arguments)
    return caught.value.verdict.cause


@pytest.mark.parametrize(
    ("kind", "task", "style", "reply", "verdict"),
    [
        (CODE_O, TRIPLE, PLAIN, " 49\n", "correct"),
        (CODE_O, TRIPLE, PLAIN, ' 49, "a message"  # and a comment\n', "correct"),
        (CODE_O, TRIPLE, PLAIN, " 49 or True\n", "wrong"),
        (CODE_O, TRIPLE, PLAIN, " 7 * 7\n", "wrong"),
        (CODE_O, TRIPLE, THINK, answered("```output\n48\n``` no: ```Output 49```"), "correct"),
        (CODE_O, TRIPLE, THINK, answered(" 49 "), "correct"),
        (CODE_O, TRIPLE, THINK, answered("48") + "<answer>49</answer>", "wrong"),
        (CODE_O, TRIPLE, THINK, "Assistant: <answer>49</answer>" + answered("48"), "wrong"),
        (CODE_I, TRIPLE, PLAIN, "(-7)  # (negative)\n", "correct"),
        (CODE_I, TRIPLE, PLAIN, "(x=(7))\n", "correct"),
        (CODE_I, TRIPLE, THINK, answered("```input\n7\n```"), "correct"),
        (CODE_I, TRIPLE, THINK, answered("```input\n0) or (1\n```"), "wrong"),
        (CODE_F, PAIRS, PLAIN, "(n):\n    m = n\n\n    return m ** 2\n\na", "correct"),
        (CODE_F, PAIRS, PLAIN, "(n):\n    return {11: 121, 12: 144}.get(n)\n#", "wrong"),
        (CODE_F, PAIRS, PLAIN, "(n):\n    return n * n if n > 12 else 0\n#", "wrong"),
        (CODE_F, PAIRS, THINK, answered(f"```python\nx\n```\n```python\n{SQUARE}\n```"), "correct"),
    ],
)
def test_answers(sandbox, kind, task, style, reply, verdict):
    assert kind.grade(task, style.read(kind.ask_solver(task), reply), sandbox).verdict == verdict


@pytest.mark.parametrize(
    "reply",
    ["49", "<answer>49</answer>", "a</think> so <answer>49</answer>", "a</think><answer>49"],
)
def test_a_reply_without_the_frame_is_malformed(reply):
    assert rejection(THINK.read, CODE_O.ask_solver(TRIPLE), reply) == "format"


@pytest.mark.parametrize("wording", ["instruction", "completion"])
def test_the_solver_is_not_shown_what_it_must_find(wording):
    def prompt(kind, task):
        return getattr(kind.ask_solver(task), wording).text

    assert "49" not in prompt(CODE_O, TRIPLE) and "7" in prompt(CODE_O, TRIPLE)
    assert "7" not in prompt(CODE_I, TRIPLE) and "49" in prompt(CODE_I, TRIPLE)
    shown = [
        part
        for part in ("121", "144", "areas", "13", "169", "196", "x * x")
        if part in prompt(CODE_F, PAIRS)
    ]
    assert shown == ["121", "144", "areas"]


@pytest.mark.parametrize("kind", [CODE_I, CODE_O])
@pytest.mark.parametrize(
    ("style", "reply"),
    [
        (PLAIN, "(x):\n    return x * x\n\nprint(f(7))  #"),
        (THINK, answered(f"```python\n{SQUARE}\n```\n```input\n7\n```")),
    ],
)
def test_a_proposal_becomes_a_labelled_task(sandbox, kind, style, reply):
    assert kind.verify(style.read(kind.ask_proposer([TRIPLE]), reply), sandbox) == TRIPLE


def test_an_induction_proposal_becomes_labelled_pairs(sandbox):
    question = CODE_F.ask_proposer([Task(SQUARE, ("11",), ("121",))])
    fences = "".join(f"```input\n{n}\n```\n" for n in range(10, 15))
    assert (
        CODE_F.verify(
            THINK.read(question, answered(f"{fences}```message\nThink of areas\n```")), sandbox
        )
        == PAIRS
    )
    calls = "(12))\nprint(f(12))\nprint(f(13))\nprint(f(14))\n\n"
    assert CODE_F.verify(PLAIN.read(question, calls), sandbox).pairs == PAIRS.pairs
    assert rejection(PLAIN.read, question, "(12))\nprint(f(12))\n\n") == "repeated_input"
    assert rejection(THINK.read, question, answered(fences)) == "format"


@pytest.mark.parametrize(
    ("inputs", "message", "cause"),
    [
        (("1", "2", "(1)", "3"), "", "repeated_input"),
        (("1", "2", "3", "1 + 1"), "", "repeated_input"),
        (("1", "2", "3", "'a'"), "", "raised"),
        (("1", "2", "3", "4"), "It is\ndef f(x): return x*x", "leaked_program"),
    ],
)
def test_an_induction_task_cannot_be_emptied_of_content(sandbox, inputs, message, cause):
    assert rejection(CODE_F.verify, Task(SQUARE, inputs, message=message), sandbox) == cause


def test_an_induction_input_never_depends_on_the_hidden_program(sandbox):
    assert CODE_F.verify(Task(SQUARE, ("f(2)", "3"), message=""), sandbox).pairs == [
        ("4", "16"),
        ("3", "9"),
    ]


def test_an_input_without_a_literal_makes_no_abduction_task(sandbox):
    draft = Task("def f(g):\n    return g(1)", ("lambda n: n + 1",))
    assert CODE_O.verify(draft, sandbox).outputs == ("2",)
    assert rejection(CODE_I.verify, draft, sandbox) == "input"
    assert CODE_I.verify(
        Task("def f(a):\n    return sum(a)", ("range(0).__len__() * [1] + [2]",)), sandbox
    ).outputs == ("2",)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("def f(x):\n    def g(): pass\n    return x", "several_functions"),
        ("from hashlib import md5\ndef f(x):\n    return x", "forbidden"),
    ],
)
def test_a_recipes_own_rules(program, cause):
    reply = answered(f"```python\n{program}\n```\n```input\n1\n```")
    (strict,) = kinds(["code_o"], single_function=True, banned_imports=["hashlib"])
    assert rejection(THINK.read, strict.ask_proposer([]), reply) == cause
    assert THINK.read(CODE_O.ask_proposer([]), reply).program == program


pieces = st.sampled_from(
    [
        *"()'\n#, \0é",
        "x",
        "1",
        ":",
        "    return x",
        "\nprint(f",
        "))  #",
        "```",
        "```python\n",
        "```input\n",
        "```message\n",
        "def g(x):",
        "</think>",
        "<answer>",
        "</answer>",
    ]
)


@given(st.lists(pieces, max_size=14).map("".join))
def test_any_reply_is_read_or_rejected(text):
    for kind, task in ((CODE_I, TRIPLE), (CODE_O, TRIPLE), (CODE_F, PAIRS)):
        for question, expected in (
            (kind.ask_proposer([TRIPLE]), Task),
            (kind.ask_solver(task), str),
        ):
            for style, reply in (
                (PLAIN, text),
                (PLAIN, f"(x):{text}"),
                (THINK, text),
                (THINK, answered(text)),
            ):
                try:
                    read = style.read(question, reply)
                except RejectedError:
                    continue
                assert isinstance(read, expected)
                assert expected is str or parse_program(read.program)


@pytest.mark.parametrize(("body", "given"), [("x % HUGE + 1", "3"), ("len(x) + 1", "{HUGE, 1}")])
def test_a_number_too_long_to_be_written_does_not_stop_a_study(sandbox, body, given):
    body, given = (text.replace("HUGE", f"0x{'f' * 4000}") for text in (body, given))
    task = CODE_O.verify(Task(f"def f(x):\n    return {body}", (given,)), sandbox)
    assert CODE_O.profile(task, sandbox).shape == CODE_O.shape_of(task)
