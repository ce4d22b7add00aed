"""Runs a task's program on other inputs.

The results show whether a trivial rule or a blind guess solves the task, and give further labels
for the price of a run.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random

from azr.envs.selfplay.mutation import mutated, texts_in
from azr.errors import RejectedError
from azr.tasks.behaviour import Trials, examine, try_inputs
from azr.tasks.kind import TaskKind
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox import SandboxError
from azr_sandbox.literals import read_arguments, read_value
from azr_sandbox.rows import Verifier
from azr_sandbox.syntax import ParseError, parse_argument_list, parse_program
from azr_sandbox.values import same

_DONORS = 200
# These are used where no other task lends a text.
_WORDS = ("apple", "Big Cat", "river", "a1b2", "no", "level", "SUN", "red fox", "x-ray", "tested")
_INPUTS = 40  # that are tried on a program, in one run
_MAX_CHARACTERS = 40_000  # of all those together
_SPARE_RUNS = 2  # for variants that the kind refuses after all
_LEAST_EVIDENCE = 3  # inputs, before an output counts as constant
_LEAST_EVIDENCE_OF_CHANCE = 6


class InputMutator:
    """Tries programs on mutated inputs, for one step.

    The inputs borrow text from their program and from other tasks' inputs. The methods wait for the
    sandbox, and raise SandboxError if it fails.
    """

    def __init__(self, buffers: Iterable[Iterable[Task]], verifier: Verifier, seed: int) -> None:
        self._verifier, self._seed = verifier, seed
        tasks = [task for buffer in buffers for task in buffer]
        donors = Random(seed).sample(tasks, min(len(tasks), _DONORS))
        self._borrowed = texts_in(parse_argument_list(donor.inputs[0]) for donor in donors)
        self._trials: dict[tuple[str, str], Trials] = {}

    def examine(self, task: Task) -> Trials:
        trials = examine(task, self._other_inputs(task, _INPUTS), self._verifier)
        self._trials[task.program, task.inputs[0]] = trials
        return trials

    def variants(self, kind: TaskKind, task: Task, count: int) -> list[Task]:
        """Return up to `count` tasks with other inputs, new outputs first. Induction has none."""
        if not (count and kind.writes_programs):
            return []
        trials = self._trials.get((task.program, task.inputs[0]))
        if trials is None or 2 * count > _INPUTS:
            others = self._other_inputs(task, max(_INPUTS, 2 * count))
            trials = try_inputs(task.program, task.inputs[0], others, self._verifier)
        found: list[Task] = []
        for given in _by_novelty(kind, trials)[: count + _SPARE_RUNS]:
            try:
                draft = replace(task, inputs=(given,), outputs=())
                found.append(kind.verify(draft, self._verifier))
            except RejectedError as rejection:
                raise_if_ours(rejection)
            if len(found) == count:
                break
        return found

    def _other_inputs(self, task: Task, count: int) -> list[str]:
        random = Random(derive_seed(self._seed, task.program, task.inputs))
        own, given = texts_in([parse_program(task.program)]), task.inputs[0]
        count = max(1, min(count, _MAX_CHARACTERS // (len(given) + 1)))
        others = (
            mutated(given, own, self._borrowed or _WORDS, random, wide=2 * number >= count)
            for number in range(count)
        )
        return [other for other in dict.fromkeys(others) if other != given]


def raise_if_ours(rejection: RejectedError) -> None:
    """Raise SandboxError if the rejection is the sandbox's fault and not the task's."""
    if rejection.verdict.verdict == "error":
        raise SandboxError(rejection.verdict.reason) from None


def is_trivial(kind: TaskKind, task: Task, trials: Trials | None) -> bool:
    """Whether the output is an argument, or nearly any input gives it."""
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


def _returns_an_argument(given: str, output: str) -> bool:
    try:
        (arguments, keywords), value = read_arguments(given), read_value(output)
    except ParseError:
        return False
    return any(same(argument, value) for argument in (*arguments, *keywords.values()))
