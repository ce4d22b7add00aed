"""Writing: the proposer gives a function with its docstring, and the solver sees only that."""

import ast
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from azr.domains.python.behaviour import is_constant, returns_an_argument
from azr.domains.python.described import draw_described
from azr.domains.python.guessing import Parameter, guesses
from azr.domains.python.induction import leak_in, quoted_share
from azr.domains.python.kind import TaskKind, run_valid
from azr.domains.python.mutants import hidden_tests, mutants_of
from azr.domains.python.program_kind import held_to_rules
from azr.domains.python.source import renamed, top_level_names
from azr.errors import RejectedError
from azr.prompts.question import NEXT_STATEMENT, Completion, Instruction, Question, fence, malformed
from azr.tasks.brief import Brief
from azr.tasks.kind import KindLimits
from azr.tasks.profile import Profile
from azr.tasks.task import Task
from azr_sandbox import Verdict, Verifier
from azr_sandbox.replies.layout import PYTHON_LABELS, fenced
from azr_sandbox.replies.programs import read_function
from azr_sandbox.replies.values import arguments_in
from azr_sandbox.rows import Row
from azr_sandbox.syntax import ParseError, parse_program

_PROPOSER_INSTRUCTION = """\
You write programming exercises. An exercise is one Python function with a docstring. The solver \
will see only the first line and the docstring, and must write a body that gives the same results. \
So the docstring says exactly what the function returns, in words, and quotes none of its code.

The function takes at least one parameter and returns plain data. It is quick and deterministic, \
and needs only the standard library.{examples}

{request}Now invent one new exercise. Give the function in a `python` block, and after it one call \
of it in an `input` block."""

_SOLVER_INSTRUCTION = """\
Complete this function. It will be tested on inputs that you cannot see.

{stub}

Keep your reasoning short. Then give the whole function in a `python` block."""

_OPENINGS = ("```python\ndef",)
_MUTANTS, _TESTS, _LEAST_TESTS, _GUESSES = 8, 6, 3, 8
_MOST_QUOTED = 0.5  # of the body, in the docstring


class Writing(TaskKind):
    """The `write` kind. A task's `message` is the docstring, and its `data` has the `name`.

    Its first pair is shown as an example, and the others are hidden tests.
    """

    name = "write"
    scored_as = ()
    may_be_unfair = True

    def limits(self) -> KindLimits:
        return replace(super().limits(), inputs=0, variants=0)

    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        return self.ask_grounded(Brief(examples))

    def ask_grounded(self, brief: Brief) -> Question[Task]:
        """To grow a function, the plain prompt repeats its docstring, and leaves that open."""
        shown = [_documented(task) for task in (*brief.examples, *filter(None, [brief.base]))]
        lead, heading = "def", brief.heading
        if brief.base:
            lead = _stub(brief.base, f"{brief.base.message} Then").removesuffix('"""')
            heading = "# The same, with one step more\n"
        instruction = _PROPOSER_INSTRUCTION.format(
            examples="".join(f"\n\nAn earlier exercise:\n{fence('python', s)}" for s in shown),
            request=f"{brief.request}\n\n" if brief.request else "",
        )
        script = "".join(f"{each}\n\n" for each in shown) + heading + lead
        return Question(
            Instruction(instruction, self._read_fences, openings=_OPENINGS),
            Completion(script, NEXT_STATEMENT, lambda rest: self._draft(lead + rest), lead),
        )

    def verify_proposal(self, draft: Task, brief: Brief, verifier: Verifier) -> Task:
        """The draft's inputs are guesses, of which the first that runs is taken."""
        verdicts = verifier.validate(draft.program, draft.inputs, 1)
        ran = (given for given, verdict in verdicts.items() if verdict.verdict == "valid")
        return self.verify(replace(draft, inputs=(next(ran, draft.inputs[0]),)), verifier)

    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        raise RejectedError.invalid("docstring", "another kind's program has no docstring")

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        """Given one input, choose the tests. The proposer has no say in them."""
        if not (draft.message and str(draft.data.get("name")).isidentifier()):
            raise RejectedError.invalid("docstring", "the function needs a name and a docstring")
        _function_of(draft.program)
        inputs = draft.inputs
        if len(inputs) == 1:
            run_valid(draft.program, inputs[0], verifier)
            findings = self._study(draft, verifier, 0, profile=False)
            mutants = mutants_of(draft.program, _MUTANTS, self.seeded_random(draft.program))
            tests = hidden_tests(findings, mutants, _TESTS, verifier)
            # A test that is shown would kill no mutant, since a solver can special-case it.
            spare = (t.input for t in findings.others if t.returned and t.input not in tests)
            inputs = (next(spare, inputs[0]), *tests)
        verdicts = verifier.validate(draft.program, inputs, len(inputs))
        for fault in (verdict for verdict in verdicts.values() if verdict.verdict == "error"):
            raise RejectedError(fault)
        pairs = {given: v.output for given, v in verdicts.items() if v.output is not None}
        if len(pairs) < _LEAST_TESTS:
            raise RejectedError.invalid("input", "the function runs on too few inputs to be tested")
        task = replace(draft, inputs=tuple(pairs), outputs=tuple(pairs.values()))
        if leak_in(task) or quoted_share(draft.message, task.program) > _MOST_QUOTED:
            raise RejectedError.invalid("leaked_program", "the docstring gives the body away")
        return task

    def is_trivial(self, task: Task) -> bool:
        is_echo = all(returns_an_argument(*pair) for pair in task.pairs)
        return is_echo or is_constant(task.outputs[1:])

    def profile(self, task: Task, verifier: Verifier, known: Profile | None = None) -> Profile:
        """A function is a repeat whatever its name and its docstring."""
        return super().profile(replace(task, message=None, data={}), verifier, known)

    def ask_solver(self, task: Task) -> Question[str]:
        name, (given, output) = task.data["name"], task.pairs[0]
        stub = _stub(task, f"{task.message}\n>>> {name}({given})\n{output}\n")
        body = _body(task)
        return Question(
            Instruction(
                _SOLVER_INSTRUCTION.format(stub=fence("python", stub)),
                lambda reply: _named_f(_read_function(reply, name), name),
                openings=_OPENINGS,
                answer=fence("python", _stub(task, None) + body),
            ),
            Completion(
                stub,
                NEXT_STATEMENT,
                lambda rest: _named_f(stub + rest, name),
                stub,
                f"{body}\n\ndef",
            ),
            fields={"stub": stub},
        )

    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        return verifier.grade(Row("code_f", task.program, task.inputs, task.outputs, answer))

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        given, output = task.pairs[0]
        return [f"{task.data['name']}({given}) must return {output}."]

    def generate(self, random: Random) -> Task:
        return draw_described(random)

    def read_seed(self, row: Mapping[str, Any], task: Task) -> Task | None:
        return task if row.get("kind") == self.name else None

    def describe(self, task: Task) -> str:
        return _documented(task)

    def _read_fences(self, reply: str) -> Task:
        if not (programs := fenced(reply, *PYTHON_LABELS)):
            raise malformed("the answer needs a python block")
        draft = self._draft(programs[0])
        calls = (re.sub(r"^\s*\w+\(", "f(", call) for call in fenced(reply, "input")[:1])
        return replace(draft, inputs=(*map(arguments_in, calls), *draft.inputs))

    def _draft(self, source: str) -> Task:
        """Take the docstring out of a proposal. Its own examples go, since they may be false."""
        function = _function_of(source)
        docstring = (ast.get_docstring(function) or "").partition(">>>")[0].strip()
        needed = function.args.args[: len(function.args.args) - len(function.args.defaults)]
        parameters = [Parameter(a.arg, ast.unparse(a.annotation or ast.Name(""))) for a in needed]
        program = held_to_rules(_named_f(source, function.name), self.config.proposer)
        inputs = [", ".join(guess.arguments) for guess in guesses(parameters, literal=True)]
        data = {"name": function.name}
        return Task(program, tuple(inputs[:_GUESSES]), message=docstring, data=data)


def _function_of(program: str) -> ast.FunctionDef:
    """Return the function of a program that has only imports before it. Raises RejectedError."""
    try:
        statements = parse_program(program).body
    except ParseError as error:
        raise RejectedError.invalid("syntax", f"the program does not parse: {error}") from None
    others = [s for s in statements if not isinstance(s, ast.Import | ast.ImportFrom)]
    if not (len(others) == 1 and isinstance(function := statements[-1], ast.FunctionDef)):
        raise RejectedError.invalid("format", "the program must be one function, after its imports")
    # The solver sees these, so they could hold the body.
    shown = [*function.decorator_list, *function.args.defaults, *function.args.kw_defaults]
    shown += [a.annotation for a in ast.walk(function.args) if isinstance(a, ast.arg)]
    code = (ast.Lambda, ast.Call, ast.comprehension)
    if function.decorator_list or any(
        isinstance(node, code) for part in filter(None, shown) for node in ast.walk(part)
    ):
        raise RejectedError.invalid("leaked_program", "the function's first line holds code")
    return function


def _stub(task: Task, docstring: str | None) -> str:
    """Return the imports, the function's first line under its own name, and the docstring."""
    *imports, function = parse_program(task.program).body
    assert isinstance(function, ast.FunctionDef)
    lines = [*map(ast.unparse, imports), f"def {task.data['name']}({ast.unparse(function.args)}):"]
    if docstring is not None:
        text = docstring.replace("\\", "\\\\").replace('"""', r"\"\"\"")
        lines.append(textwrap.indent(f'"""{text}{" " * text.endswith(chr(34))}"""', "    "))
    return "\n".join(lines)


def _body(task: Task) -> str:
    statements = _function_of(renamed(task.program, "f", task.data["name"])).body
    return "\n" + textwrap.indent("\n".join(map(ast.unparse, statements)), "    ")


def _documented(task: Task) -> str:
    return _stub(task, task.message) + _body(task)


def _read_function(reply: str, name: str) -> str:
    program = read_function(reply, name) or next(iter(fenced(reply, *PYTHON_LABELS)), None)
    if program is None:
        raise malformed("the answer needs a python block")
    return program


def _named_f(program: str, name: str) -> str:
    """Let the sandbox find the function. A program that does not parse is left for it to refuse."""
    try:
        has_other = name != "f" and "f" in top_level_names(program)
        return renamed(renamed(program, "f", "f_") if has_other else program, name, "f")
    except ParseError:
        return program
