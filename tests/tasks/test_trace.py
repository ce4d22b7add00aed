"""A trace shows every step, ends in the program's own result, and is what the style teaches."""

from collections import Counter
from random import Random

import pytest

from azr.config.schema import PromptConfig
from azr.domains.python.generator import generate_program
from azr.domains.python.instrument import instrumented
from azr.domains.python.trace import trace_of
from azr.errors import RejectedError, UserError
from azr.prompts.encoding import Encoder
from azr.prompts.styles import make_style
from azr.tasks.task import Task
from azr_sandbox.literals import read_value
from azr_sandbox.replies import find_answer
from azr_sandbox.rows import Row
from azr_sandbox.values import same
from tests.helpers import kinds, read_rows, shared
from tests.tiny import TOKENIZER

TRACES = {
    "def f(s):\n  n = 0\n  for c in s:\n    if c > 'a':\n      n += 1\n  return n": """
def f # s='ab'
n = 0 # n=0
for c in s # c='a'
if c > 'a' # False
for c # c='b'
if c > 'a' # True
n += 1 # n=1
for c # done
return n
=> 1""",
    "def f(s):\n    return [c * 2 for c in s if c != 'a'][0]": """
def f # s='ab'
return [c * 2 for c in s if c != 'a'][0] # c='a'; c != 'a'=False; c='b'; c != 'a'=True; \
c * 2='bb'; [c * 2 for c in s if c != 'a']=['bb']
=> 'bb'""",
    "def g(a):\n    a.pop()\ndef f(s):\n    a = list(s)\n    g(a)\n    return a": """
def f # s='ab'
a = list(s) # a=['a', 'b']
g(a)
def g # a=['a', 'b']
a.pop() # a=['a']
back in f # a=['a']
return a
=> ['a']""",
    "def f(s):\n    try:\n        return int(s)\n    except:\n        return -1": """
def f # s='ab'
return int(s) # raises ValueError
except
return -1
=> -1""",
    "len = repr = 3\ndef f(s):\n    return sorted(s, key=lambda c: -ord(c))": """
def f # s='ab'
return sorted(s, key=lambda c: -ord(c)) # c='a'; ord(c)=97; c='b'; ord(c)=98
=> ['b', 'a']""",
}
# Each wraps a body that leaves its result in `r`.
WRAPPERS = (
    "r = g(*a)",
    "r = [g(*a) for _ in range(2)][-1]",
    "for i in range(3):\n        r = g(*a)\n        if i: break\n    else:\n        r = 0",
    "try:\n        r = g(*a)[9]\n    except (IndexError, TypeError, KeyError) as e:\n        r = 1",
    "def h():\n        yield g(*a)\n    r = next(h())",
    "r = n = 2\n    while (n := n - 1):\n        r = (lambda k=n: (k, g(*a)))()",
    "class C:\n        def __repr__(self):\n            a.clear()\n    c = C()\n    r = g(*a)",
    "match a:\n        case [_, *_]:\n            r = f'{g(*a)!r:>9}'",
)


def task_of(program, given, sandbox):
    output = sandbox.grade(Row("run", program, (given,))).output
    return output and Task(program, (given,), (output,))


def fate_of(task, sandbox):
    """Raise AssertionError if the instrumented program gives another result."""
    verdict = sandbox.grade(Row("run", instrumented(task.program), task.inputs))
    if verdict.output in (None, "None"):
        assert verdict.cause in (None, "nondeterministic"), (
            task,
            verdict,
        )  # it shows a set's order
        assert not trace_of(task, sandbox)
        return "too long" if verdict.output else "unordered"
    _, result, error = read_value(verdict.output)
    assert error is None and same(result, read_value(task.outputs[0])), task
    assert trace_of(task, sandbox)[-1] == f"=> {task.outputs[0]}"
    return "traced"


@pytest.mark.parametrize("program", TRACES)
def test_a_trace_shows_each_step(program, sandbox):
    lines = trace_of(task_of(program, "'ab'", sandbox), sandbox)
    assert lines == TRACES[program].strip().splitlines()


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_tracing_changes_no_result(wrapper, sandbox):
    random, fates = Random(wrapper), Counter()
    for _ in range(6):
        drawn = generate_program(random, random.randint(1, 3))
        helper = drawn.program.replace("def f(", "def g(")
        program = f"{helper}\ndef f(*a):\n    a = list(a)\n    {wrapper}\n    return r"
        if task := task_of(program, drawn.inputs[0], sandbox):
            fates[fate_of(task, sandbox)] += 1
    assert fates["traced"] >= 3


@pytest.mark.nightly
@pytest.mark.parametrize("name", ["mbpp_prediction", "cruxeval"])
def test_tracing_changes_no_result_of_peoples_programs(name, sandbox):
    rows = read_rows(shared(f"data/benchmarks/{name}.jsonl"))
    tasks = filter(None, (task_of(row["code"], row["input"], sandbox) for row in rows))
    fates = Counter(fate_of(task, sandbox) for task in tasks)
    print(fates)
    assert fates["traced"] > 0.9 * len(rows)


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(900):\n        n += 1",
        "try:\n        n = sum([i for i in range(2000)])\n    except:\n        n = 1999000",
        "big = [n] * 10**5",
        "n = len(dir())",
    ],
)
def test_no_trace_is_better_than_a_cut_or_a_wrong_one(body, sandbox):
    assert not trace_of(task_of(f"def f(n):\n    {body}\n    return n", "0", sandbox), sandbox)


def test_an_uncaught_exception_ends_the_trace(sandbox):
    task = Task("def f(a):\n    return a[2]", ("[1]",), ("IndexError",))
    assert trace_of(task, sandbox)[1:] == ["return a[2] # raises IndexError", "=> IndexError"]


def test_the_style_spells_values_and_reads_its_own_labels(sandbox):
    style = make_style(PromptConfig("trace"), Encoder(TOKENIZER, frozenset()))
    task = task_of("def f(s):\n    return s + ' # return'", "'return'", sandbox)
    question = kinds(["code_o"])[0].ask_solver(task)
    assert style.text(question).endswith("\n\n# trace f('return')\n")
    tokens = style.encode_trace(trace_of(task, sandbox))
    pieces, reply = [style.encoder.decode([t]) for t in tokens], style.encoder.decode(tokens)
    assert reply == "def f # s='return'\nreturn s + ' # return'\n=> 'return # return'\n\n"
    assert "|".join(pieces).count("r|e|t|u|r|n") == 3  # of five: the code stays ordinary
    assert style.read(question, reply) == task.outputs[0]
    assert find_answer(style.response(question, reply), "code_o") == task.outputs[0]

    unfinished = "def f # s='return'\nassert f('return') == 'return # return'\n\n"
    assert find_answer(style.response(question, unfinished), "code_o") is None
    with pytest.raises(RejectedError, match="no line that starts with =>"):
        style.read(question, unfinished)


def test_a_wording_that_the_style_would_ignore_is_refused(tmp_path):
    (file := tmp_path / "wording.yaml").write_text("solve: {code_o: '{program}'}")
    with pytest.raises(UserError, match="cannot reword solve/code_o"):
        make_style(PromptConfig("trace", wording=str(file)), Encoder(TOKENIZER, frozenset()))
