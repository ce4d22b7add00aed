"""The two library kinds. A task's `program` is one expression that calls the package."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from random import Random
from typing import Any

from azr.domains.library import calls
from azr.domains.library.catalog import Catalog, Function, catalog_of, is_dull
from azr.domains.library.package import Outcome, find_package
from azr.errors import RejectedError, UserError
from azr.prompts.question import Completion, Instruction, Question, comment, fence, opening
from azr.tasks.brief import Brief
from azr.tasks.kind import DomainKind, Score
from azr.tasks.profile import Profile
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox import Verdict, Verifier, fenced
from azr_sandbox.literals import read_value
from azr_sandbox.syntax import ParseError

_PROPOSER_INSTRUCTION = """\
You write exercises on the Python package `{library}`. An exercise is one call of it, with short \
arguments that are written out, such as literals and lambdas.

{function}

These calls work:

{examples}

{request} Choose arguments that show something which those do not. Give only the expression, in a \
`python` block."""

_RESULT_INSTRUCTION = """\
{code}

What is the value of the last line? Work it out, and keep it short. Then give only the value in an \
`output` block, as Python would write it."""

_CALL_INSTRUCTION = """\
A function of the Python package `{library}` is described as: {hint}

Write one call of it that gives {result}. Keep your reasoning short. Then give only the call, with \
its arguments written out, in a `python` block."""

_DRAFTS_AT_ONCE = 24
_LONGEST_DRAWN_RESULT = 64  # characters
_ENOUGH_EVIDENCE = 3  # other arguments, before a result counts as constant


class LibraryKind(DomainKind):
    """What both kinds share: the proposer writes a call, and the sandbox evaluates it."""

    domain = "library"
    _catalog: Catalog  # known once `prepare` has run

    def prepare(self, verifier: Verifier) -> None:
        if not self.config.library:
            raise UserError(f"The kind {self.name} needs a package. Set selfplay.library=NAME.")
        self._package = find_package(self.config.library)
        self._catalog = catalog_of(self._package, verifier)
        self.topics, self.left_out = list(self._catalog.functions), self._catalog.left_out

    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        return self.ask_grounded(Brief(examples))

    def ask_grounded(self, brief: Brief) -> Question[Task]:
        """Show calls of one function, and start another. To grow, that takes the base's result."""
        random = Random(brief.seed)
        function, pattern = self._function_for(brief, random)
        words = [*self.words, *self._catalog.words]
        shown = [calls.redrawn(random.choice(function.patterns), words, random) for _ in range(2)]
        header, start = f"from {self._package.name} import *", calls.opening_of(pattern)
        described = comment(f"{function.signature}: {function.summary}")
        script = "".join(f"result = {call}\n" for call in shown)
        request = f"{brief.request} Write a new call of `{function.name}`.".strip()
        inner = ""
        if brief.base and _takes(pattern, brief.base):
            inner = brief.base.program
            script += f"x = {inner}\n"
            request = f"Write a call of `{function.name}` whose first argument is `{inner}`."
        elif brief.passage or brief.target:
            script += brief.heading
        lead = f"result = {start}{'(x' if inner else ''}"
        instruction = _PROPOSER_INSTRUCTION.format(
            library=self._package.name,
            function=f"`{function.signature}`: {function.summary}",
            examples=fence("python", "\n".join(shown)),
            request=request,
        )

        def read(rest: str) -> Task:
            return self._draft(f"{start}({inner}{rest}" if inner else start + rest)

        return Question(
            Instruction(instruction, lambda r: self._draft(_expression(r)), openings=_OPENINGS),
            Completion(f"{header}\n\n{described}{script}{lead}", ("\n",), read, lead),
        )

    def verify_proposal(self, draft: Task, brief: Brief, verifier: Verifier) -> Task:
        task = self.verify(draft, verifier)
        if brief.base and task.outputs == brief.base.outputs:
            raise RejectedError.invalid("padding", "the further call changes nothing")
        return task

    def draft(self, program: str, inputs: Sequence[str]) -> Task:
        return Task(program)

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        """Evaluate the call. If it gives an iterator, the task's expression reads that out."""
        call = calls.bare_call(draft.program)
        (outcome,) = _evaluate(draft, [call], verifier)
        if outcome.text is None:
            raise RejectedError(_failure("invalid", outcome))
        return replace(draft, program=calls.read_out(call, outcome.form), outputs=(outcome.text,))

    def worthwhile(self, drafts: Iterable[Task], verifier: Verifier) -> Iterator[Task]:
        """Evaluate many in one process, since each process has to import the package."""

        def evaluated(drafts: Iterator[Task]) -> Iterator[Task]:
            while some := list(islice(drafts, _DRAFTS_AT_ONCE)):
                _evaluate(some[0], [calls.bare_call(draft.program) for draft in some], verifier)
                yield from some

        for task in super().worthwhile(evaluated(iter(drafts)), verifier):
            (result,) = task.outputs
            if len(result) <= _LONGEST_DRAWN_RESULT and not re.search(r"\.\d{7}", result):
                yield task

    def shape_of(self, task: Task) -> str:
        """A package has few structures, so only the very same call is a repeat."""
        return calls.bare_call(task.program)

    def is_trivial(self, task: Task) -> bool:
        return is_dull(calls.bare_call(task.program), task.outputs[0])

    def profile(self, task: Task, verifier: Verifier, known: Profile | None = None) -> Profile:
        """A call whose result stays when its arguments change asks nothing about them."""
        call = calls.bare_call(task.program)
        if not self.topics:  # no package was named, as when a file is checked
            return Profile(call, is_trivial=self.is_trivial(task))
        profile = super().profile(task, verifier)
        drawn = [calls.bare_call(each.program) for each in self._others(task)] if task.step else []
        results = [outcome.text for outcome in _evaluate(task, drawn, verifier) if outcome.text]
        is_constant = len(results) >= _ENOUGH_EVIDENCE and set(results) == set(task.outputs)
        is_constant |= bool(task.step) and not drawn  # it has no argument that could change
        return replace(
            profile,
            size=len(calls.functions_in(call)),
            guess_rate=results.count(task.outputs[0]) / max(1, len(results)),
            is_trivial=profile.is_trivial or is_constant,
            is_reserved=self._is_reserved(call),
        )

    def topics_in(self, task: Task) -> list[str]:
        return [name for name in calls.functions_in(task.program) if name in self.topics]

    def variants(self, task: Task, random: Random) -> Iterable[Task]:
        return (other for other in self._others(task) if not self._is_reserved(other.program))

    def generate(self, random: Random) -> Task:
        function = random.choice(list(self._catalog.functions.values()))
        call = calls.redrawn(random.choice(function.patterns), self._catalog.words, random)
        return Task(call, data=self._data(function))

    def read_seed(self, row: Mapping[str, Any], task: Task) -> Task | None:
        is_ours = row.get("kind") == self.name and isinstance(task.data.get("library"), str)
        wanted = self.config.library and find_package(self.config.library).name
        return task if is_ours and wanted in (None, task.data["library"]) else None

    def describe(self, task: Task) -> str:
        return f"{task.program} == {task.outputs[0]}"

    def _draft(self, expression: str) -> Task:
        call = calls.bare_call(expression)
        if not (function := self._catalog.functions.get(calls.functions_in(call)[0])):
            raise RejectedError.invalid("no_call", "it is no call of one of the package's topics")
        return Task(call, data=self._data(function))

    def _data(self, function: Function) -> dict[str, str]:
        """A task holds all that asking and grading it needs."""
        return {"library": self._package.name, "hint": function.summary or function.name}

    def _function_for(self, brief: Brief, random: Random) -> tuple[Function, str]:
        functions = self._catalog.functions
        choices = [(each, pattern) for each in functions.values() for pattern in each.patterns]
        fitting = [
            (function, pattern)
            for function, pattern in choices
            if (_takes(pattern, brief.base) if brief.base else function.name == brief.topic)
        ]
        return random.choice(fitting or choices)

    def _others(self, task: Task) -> list[Task]:
        """Draw calls with other arguments. Both kinds draw alike, so one process serves them."""
        call, words = calls.bare_call(task.program), [*self.words, *self._catalog.words]
        random = Random(derive_seed(self._run_seed, call, task.step))
        drawn = dict.fromkeys(calls.redrawn(call, words, random) for _ in range(_DRAFTS_AT_ONCE))
        return [replace(task, program=other, outputs=()) for other in drawn if other != call]

    def _is_reserved(self, call: str) -> bool:
        return call in self._reserve.shapes or call in self._catalog.example_calls


class ResultPrediction(LibraryKind):
    """The `library_result` kind: the solver sees a call, and predicts what it returns."""

    name = "library_result"
    has_one_answer = True

    def ask_solver(self, task: Task) -> Question[str]:
        return ask_for_result(task.data["library"], (), task.program, task.outputs[0])

    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        if calls.same_result(task.outputs[0], answer):
            return Verdict("correct", "the result matches")
        return Verdict("wrong", "the call returns something else", "mismatch")

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        return [f"{calls.functions_in(task.program)[0]}: {task.data['hint']}."]


class CallWriting(LibraryKind):
    """The `library_call` kind: the solver sees what a function does and a result, and calls it."""

    name = "library_call"

    def is_trivial(self, task: Task) -> bool:
        return super().is_trivial(task) or task.outputs[0] in ("True", "False")

    def ask_solver(self, task: Task) -> Question[str]:
        fields = {"library": task.data["library"], "hint": task.data["hint"]}
        fields["result"] = task.outputs[0]
        lead = f"assert {task.outputs[0]} =="
        return Question(
            Instruction(
                _CALL_INSTRUCTION.format(**fields),
                _expression,
                openings=_OPENINGS,
                answer=fence("python", task.program),
            ),
            Completion(
                f"from {fields['library']} import *\n\n{comment(fields['hint'])}{lead}",
                ("\n",),
                str.strip,
                lead,
                f" {task.program}\n",
            ),
            fields=fields,
        )

    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        """Only the task's own function counts, or one that hands back its argument would do."""
        try:
            call = calls.bare_call(answer)
        except RejectedError as rejection:
            return replace(rejection.verdict, verdict="wrong")
        if calls.functions_in(call)[0] != calls.functions_in(task.program)[0]:
            return Verdict("wrong", "it calls another function", "other_function")
        (outcome,) = _evaluate(task, [call], verifier)
        if outcome.text is None:
            return _failure("wrong", outcome)
        if calls.same_result(task.outputs[0], outcome.text):
            return Verdict("correct", "the call gives the result")
        return Verdict("wrong", "the call returns something else", "mismatch")

    def score(self, task: Task, answers: Sequence[str], verifier: Verifier) -> list[Score]:
        readable = []
        for answer in answers:
            with suppress(RejectedError):
                readable.append(calls.bare_call(answer))
        _evaluate(task, readable, verifier)  # all in one process
        return super().score(task, answers, verifier)

    def hindsight(self, task: Task, answer: str) -> Task | None:
        """A wrong call is a call all the same."""
        with suppress(RejectedError):
            return self._draft(answer)
        return None

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        return [f"That describes {calls.functions_in(task.program)[0]}."]


_OPENINGS = (opening("python"),)


def ask_for_result(
    library: str, setup: Sequence[str], expression: str, result: str | None = None
) -> Question[str]:
    """Ask for an expression's value, after the statements in `setup`."""
    before = "\n".join([f"from {library} import *", "", *setup, ""])
    lead = f"assert {expression} =="
    return Question(
        Instruction(
            _RESULT_INSTRUCTION.format(code=fence("python", before + expression)),
            lambda reply: _block(reply, "output", "python", ""),
            openings=(opening("output"),),
            answer=result and fence("output", result),
        ),
        Completion(before + lead, ("\n",), str.strip, lead, result and f" {result}\n"),
        fields={"library": library, "call": expression},
    )


def _evaluate(task: Task, expressions: Sequence[str], verifier: Verifier) -> list[Outcome]:
    return find_package(task.data["library"]).evaluate(expressions, verifier)


def _failure(verdict: Any, outcome: Outcome) -> Verdict:
    if outcome.needs:
        return Verdict(verdict, f"the call needs {outcome.needs}", "forbidden")
    if outcome.error in ("timeout", "crash", "not_plain", "too_long"):
        return Verdict(verdict, f"the call gives no usable result: {outcome.error}", outcome.error)
    return Verdict(verdict, f"the call raises {outcome.error}", "raised")


def _takes(pattern: str, base: Task) -> bool:
    """Whether a call's first argument has the type of the base's result."""
    with suppress(ParseError):
        return type(read_value(calls.first_argument(pattern))) is type(read_value(base.outputs[0]))
    return False


def _expression(reply: str) -> str:
    """Return the last line of the reply's code, without a `print` or a name that it is given."""
    line = _block(reply, "python", "py", "").strip().rpartition("\n")[2]
    return re.sub(r"^\w+ = |^print\((.*)\)$", lambda match: match[1] or "", line)


def _block(reply: str, *labels: str) -> str:
    for label in labels:
        if blocks := fenced(reply, label):
            return blocks[-1]
    raise RejectedError.invalid("format", f"the answer needs a block labelled {labels[0]}")
