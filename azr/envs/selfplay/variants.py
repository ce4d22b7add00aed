"""Runs a task's program on other inputs.

The results show whether a trivial rule or a blind guess solves the task, and give further labels
for the price of a run.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from typing import Any, cast

from azr.domains.python.fresh_inputs import FreshInputs
from azr.envs.selfplay.mutation import mutated, texts_in
from azr.errors import RejectedError, raise_if_ours
from azr.tasks.behaviour import Detail, Trials, examine, try_inputs
from azr.tasks.domain import DomainKind, worthwhile
from azr.tasks.kind import TaskKind
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox import Verdict
from azr_sandbox.literals import read_arguments, read_value
from azr_sandbox.rows import Row, Verifier
from azr_sandbox.syntax import ParseError, parse_argument_list, parse_program
from azr_sandbox.values import same

_DONORS = 200
# These are used where no other task lends a text.
_WORDS = ("apple", "Big Cat", "river", "a1b2", "no", "level", "SUN", "red fox", "x-ray", "tested")
_INPUTS = 40  # that are tried on a program, in one run
_MAX_CHARACTERS = 40_000  # of all those together
_SPARE_RUNS = 2  # for variants that the kind refuses after all
_LONG_OUTPUT, _ECHO = 48, "an argument"
_LEAST_EVIDENCE = 3  # inputs, before an output counts as constant
_LEAST_EVIDENCE_OF_CHANCE = 6


class InputMutator:
    """Tries programs on other inputs, for one step.

    The inputs are edits of the task's own, which borrow text from its program and from other tasks.
    Given `words` to write texts with, most are drawn afresh instead. The methods wait for the
    sandbox, and raise SandboxError if it fails.
    """

    def __init__(
        self,
        buffers: Iterable[Iterable[Task]],
        verifier: Verifier,
        seed: int,
        words: Sequence[str] | None = None,
    ) -> None:
        self.verifier, self._seed = cast(Verifier, RememberingVerifier(verifier)), seed
        self._words = None if words is None else [*words, *_WORDS]
        tasks = [task for buffer in buffers for task in buffer]
        donors = Random(seed).sample(tasks, min(len(tasks), _DONORS))
        self._borrowed = texts_in(parse_argument_list(donor.inputs[0]) for donor in donors)
        self._trials: dict[tuple[str, str], Trials] = {}

    def fresh(self, arguments: str, count: int, random: Random) -> list[str]:
        """Draw inputs of the same types as these arguments, for a program that is yet to come."""
        inputs = FreshInputs(self._words or _WORDS, (), random)
        return [inputs.like(arguments) for _ in range(count)]

    def examine(self, task: Task) -> Trials:
        trials = examine(task, self._other_inputs(task, _INPUTS), self.verifier)
        self._trials[task.program, task.inputs[0]] = trials
        return trials

    def variants(self, kind: TaskKind, task: Task, count: int) -> list[Task]:
        """Return up to `count` tasks with other inputs, new outputs first. Induction has none."""
        if isinstance(kind, DomainKind):
            drafts = islice(kind.variants(task, Random(derive_seed(self._seed, task.id))), _INPUTS)
            return list(islice(worthwhile(kind, drafts, self.verifier), count))
        if not (count and kind.writes_programs):
            return []
        trials = self._trials.get((task.program, task.inputs[0]))
        if trials is None or 2 * count > _INPUTS:
            others = self._other_inputs(task, max(_INPUTS, 2 * count))
            trials = try_inputs(task.program, task.inputs[0], others, self.verifier)
        inputs: Iterable[str]
        if self._words is None:
            inputs = _by_novelty(kind, trials)
        else:
            random = Random(derive_seed(self._seed, kind.name, task.program))
            inputs = _most_telling(kind, task, trials, random)
        found: list[Task] = []
        for given in islice(inputs, count + _SPARE_RUNS):
            try:
                draft = replace(task, inputs=(given,), outputs=())
                found.append(kind.verify(draft, self.verifier))
            except RejectedError as rejection:
                raise_if_ours(rejection)
            if len(found) == count:
                break
        return found

    def _other_inputs(self, task: Task, count: int) -> list[str]:
        random = Random(derive_seed(self._seed, task.program, task.inputs))
        own, given = texts_in([parse_program(task.program)]), task.inputs[0]
        count = max(1, min(count, _MAX_CHARACTERS // (len(given) + 1)))
        edits = count if self._words is None else count // 5
        others = [
            mutated(given, own, self._borrowed or _WORDS, random, wide=2 * number >= edits)
            for number in range(edits)
        ]
        fresh = FreshInputs(self._words or _WORDS, own, random)
        others += (fresh.like(given) for _ in range(count - edits))
        return [other for other in dict.fromkeys(others) if other != given]


class RememberingVerifier:
    """Runs a program on an input only once, however many kinds make a task of the pair."""

    def __init__(self, verifier: Verifier) -> None:
        self._verifier = verifier
        self._valid: dict[Row, Verdict] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._verifier, name)

    def grade(self, row: Row | Mapping[str, Any]) -> Verdict:
        row = row if isinstance(row, Row) else Row.from_mapping(row)
        verdict = self._valid.get(row) or self._verifier.grade(row)
        if verdict.verdict == "valid":
            self._valid[row] = verdict
        return verdict


def is_trivial(kind: TaskKind, task: Task, trials: Trials | None) -> bool:
    """Whether the output is an argument, or nearly any input gives it.

    With `selfplay.buffer.trivial=program`, that must hold for every input that was tried. A program
    that raises rather than give any other output is a constant too.
    """
    if isinstance(kind, DomainKind):
        return kind.is_trivial(task)
    if trials and len(task.inputs) == 1 and _has_one_output(kind, trials):
        return True
    if trials and kind.config.buffer.trivial == "program" and len(task.inputs) == 1:
        own, others = _outputs(kind, trials)
        if len(others) >= _LEAST_EVIDENCE:
            ran = [*task.inputs, *(g for g, o in trials.others.items() if kind.output_of(o))]
            echoes = all(trials.details[given].is_echo for given in ran)
            return echoes or trials.ignores_input or set(others) == {own}
    if all(_returns_an_argument(*pair) for pair in task.pairs):
        return True
    if len(task.inputs) > 1:  # a table of the shown pairs and one constant would pass
        hidden = replace(task, outputs=task.outputs[len(task.outputs) // 2 :])
        return task.is_constant or hidden.is_constant
    if trials is None:
        return False
    own, others = _outputs(kind, trials)
    alike = sum(other == own for other in others)
    return trials.ignores_input or alike >= max(_LEAST_EVIDENCE, 0.75 * len(others))


def guess_rate(kind: TaskKind, trials: Trials) -> float:
    """Return how often an answer that ignores the question would be right, or 0 if unknown."""
    own, others = _outputs(kind, trials)
    if own is None or len(others) < _LEAST_EVIDENCE_OF_CHANCE:
        return 0.0
    return kind.guess_rate(own, others)


def _has_one_output(kind: TaskKind, trials: Trials) -> bool:
    own, others = _outputs(kind, trials)
    raised = sum(outcome.startswith("!") for outcome in trials.others.values())
    return raised >= _LEAST_EVIDENCE and set(others) <= {own}


def _outputs(kind: TaskKind, trials: Trials) -> tuple[str | None, list[str]]:
    others = (kind.output_of(outcome) for outcome in trials.others.values())
    return kind.output_of(trials.own), [output for output in others if output is not None]


def _by_novelty(kind: TaskKind, trials: Trials) -> Sequence[str]:
    """Return the inputs that make a task, starting with those that give a new output."""
    seen, first, later = {kind.output_of(trials.own)}, list[str](), list[str]()
    for given, outcome in trials.others.items():
        if (output := kind.output_of(outcome)) is not None:
            if output in seen:
                later.append(given)
            else:
                first.append(given)
            seen.add(output)
    return first + later


def _most_telling(kind: TaskKind, task: Task, trials: Trials, random: Random) -> Iterator[str]:
    """Yield the inputs that make a task, each the least like those before it.

    A new output counts most, then new branches. Long outputs, which cost tokens, come last.
    """
    outputs = {given: kind.output_of(outcome) for given, outcome in trials.others.items()}
    left = [given for given, output in outputs.items() if output is not None]
    if kind.asks_for_input:  # of the inputs that give one output, the shortest is the best label
        shortest = {outputs[given]: given for given in sorted(left, key=len, reverse=True)}
        left = [given for output, given in shortest.items() if output != kind.output_of(trials.own)]
    random.shuffle(left)
    own = trials.details.get(task.inputs[0], Detail())
    seen = Counter([kind.output_of(trials.own), own.branches, *[_ECHO] * own.is_echo])

    def staleness(given: str) -> tuple[int, ...]:
        branches, length, is_echo = trials.details[given]
        return length > _LONG_OUTPUT, seen[outputs[given]], is_echo * seen[_ECHO], seen[branches]

    while left:
        left.remove(given := min(left, key=staleness))
        detail = trials.details[given]
        seen.update([outputs[given], detail.branches, *[_ECHO] * detail.is_echo])
        yield given


def _returns_an_argument(given: str, output: str) -> bool:
    try:
        (arguments, keywords), value = read_arguments(given), read_value(output)
    except ParseError:
        return False
    return any(same(argument, value) for argument in (*arguments, *keywords.values()))
