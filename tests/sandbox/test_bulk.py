"""Many inputs in one call give what each gives alone."""

import ast
from random import Random

import pytest

from azr_sandbox import Limits, Sandbox
from azr_sandbox.forkserver import ForkServer
from azr_sandbox.programs import keeps_no_state
from azr_sandbox.study import Study

INPUTS = ["[3, 1, 2]", "[]", "'abc'", "[0]", "{'a', 'b', 'c', 'd'}", "[5, 5]", "list(range(3))"]
STATELESS = [
    "def f(a):\n    return sorted(a)[0]",
    "def f(a):\n    return list(a)",
    "seen = []\ndef f(a):\n    seen.append(len(a))\n    return seen",
    "def f(a, memo=[]):\n    memo.append(1)\n    return len(memo)",
    "n = 0\ndef f(a):\n    global n\n    n += 1\n    return n",
    "import math\ndef f(a):\n    return math.sqrt(len(a) - 1)",
    "def f(a):\n    return str(map(len, a)) if len(a) == 1 else 0",
    "def f(a):\n    return open('x') if len(a) == 1 else len(a)",
    "def f(a):\n    return [0] * 10**10 if len(a) == 1 else len(a)",
    "def f(a):\n    raise ValueError('a\\0b\\0returned\\0001\\0\\0')",
    "def f(a):\n    return exit() if not a else len",
    "def g(a):\n    return a",
]
STATEFUL = [
    "import math\ndef f(a):\n    math.pi += 1\n    return math.pi",
    "def f(a):\n    __builtins__['n'] = __builtins__.get('n', 0) + 1\n    return n",
    "import math\ndef f(a):\n    vars(math)['e'] += 1\n    return math.e",
    "import math\ndef f(a):\n    math.__dict__['e'] += 1\n    return math.e",
    "import decimal\ndef f(a):\n    decimal.getcontext().flags.clear()\n    return 1",
    "from math import __loader__ as m\ndef f(a):\n    return 1",
    "def f(a):\n    (x for x in a).gi_frame.f_builtins['len'] = id",
]  # fmt: skip


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(workers=1, limits=Limits(cpu_seconds=0.4)) as sandbox:
        yield sandbox


@pytest.fixture
def forks(monkeypatch):
    jobs, run = [], ForkServer.run
    monkeypatch.setattr(ForkServer, "run", lambda self, job: jobs.append(job) or run(self, job))
    return jobs


@pytest.mark.parametrize("program", STATELESS + STATEFUL[:4])
def test_each_input_gets_the_verdict_that_it_gets_alone(sandbox, program):
    alone = {i: sandbox.grade({"kind": "run", "program": program, "input": i}) for i in INPUTS}
    for inputs in (INPUTS, Random(program).sample(INPUTS[:-1], 4)):
        assert sandbox.validate(program, inputs, len(inputs)) == {i: alone[i] for i in inputs}


def test_only_programs_that_can_keep_no_state_share_a_process():
    assert all(keeps_no_state(ast.parse(program)) for program in STATELESS)
    assert not any(keeps_no_state(ast.parse(program)) for program in STATEFUL)


def test_many_inputs_take_as_many_processes_as_one(sandbox, forks):
    verdicts = sandbox.validate("def f(n):\n    return n * 2", list(map(str, range(20))), 20)
    assert [v.output for v in verdicts.values()] == [str(2 * n) for n in range(20)]
    assert len(forks) == 2


def test_validation_stops_once_enough_inputs_are_valid(sandbox):
    verdicts = sandbox.validate("def f(n):\n    return 6 // n", ["0", "1", "2", "3"], 2)
    assert [v.verdict for v in verdicts.values()] == ["invalid", "valid", "valid"]


def test_validation_stops_at_an_input_that_runs_out_of_time(sandbox):
    program = "def f(n):\n    while n > 1: pass\n    return n"
    verdicts = sandbox.validate(program, ["1", "2", "3", "0"], 4)
    assert {given: v.cause for given, v in verdicts.items()} == {"1": None, "2": "timeout"}


def test_a_study_profiles_and_validates_in_three_processes(sandbox, forks):
    program = "def f(n, unused):\n    m = n + 0\n    return 12 // n"
    others = ("0, 1", "7, 1", "8, 1", "3, 1", "2, 5")
    findings = sandbox.study(Study(program, "2, 1", others, validate=2))
    assert {given: v.output for given, v in findings.verdicts.items()} == {"8, 1": "1", "3, 1": "4"}
    assert "m =" not in findings.core and findings.is_told_apart
    assert len(forks) == 3
    assert findings.signature == sandbox.study(Study("f = lambda k: 12 // k", "5")).signature


def test_a_study_says_when_the_shared_inputs_miss_a_part_of_the_program(sandbox):
    rare = sandbox.study(Study("def f(s):\n    return s.replace('qq', '!')", "'aqq'"))
    assert not rare.is_told_apart and "qq" in rare.core


@pytest.mark.parametrize("act", ["open('/etc/passwd')", "__import__('os')", "[0] * 10**10"])
def test_a_study_is_confined_as_any_call_is(sandbox, act):
    program = f"def f(n):\n    return n if n == 1 else len([{act}])"
    findings = sandbox.study(Study(program, "1", ("2",), validate=1))
    assert not any(trial.returned for trial in findings.others) and not findings.verdicts


def test_every_verifier_validates_and_studies_alike(verifier, sandbox):
    study = Study(STATELESS[0], INPUTS[0], tuple(INPUTS[1:]), validate=2)
    assert verifier.study(study) == sandbox.study(study)
    assert verifier.validate(study.program, INPUTS, 3) == sandbox.validate(study.program, INPUTS, 3)
