"""Python's terms for the proposer's intrinsic reward: complex programs, and rare answers."""

import ast
import json
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from statistics import fmean
from typing import Any

from azr.config.schema import IntrinsicConfig
from azr.domains.python.kind import TaskKind
from azr.tasks.kind import DomainKind
from azr.tasks.task import Task
from azr.tasks.term import Term
from azr.types import derive_seed
from azr_sandbox.literals import read_arguments
from azr_sandbox.syntax import ParseError, parse_program


class ProgramTerm(Term):
    """A measure of a program that the proposer wrote."""

    def measure(self, kind: DomainKind, task: Task, examples: Sequence[Task]) -> float | None:
        if not isinstance(kind, TaskKind) or kind.borrows_programs:
            return None
        try:
            return self.of(self._program(task), list(map(self._program, examples)))
        except (RecursionError, ValueError):  # valid Python that a measuring library cannot read
            return 0.0

    @abstractmethod
    def of(self, program: str, examples: Sequence[str]) -> float: ...

    def _program(self, task: Task) -> str:
        return task.own_part if self.config.own_part and task.own_part else task.program


class Complexity(ProgramTerm):
    """The program's cognitive complexity, divided by 15, which counts as high."""

    def of(self, program: str, examples: Sequence[str]) -> float:
        from complexipy import code_complexity

        return code_complexity(program).complexity / 15


class Halstead(ProgramTerm):
    """A weighted sum of Halstead effort, peak branching and volume, each capped."""

    def of(self, program: str, examples: Sequence[str]) -> float:
        from radon.complexity import cc_visit_ast
        from radon.metrics import h_visit_ast

        tree = parse_program(program)
        totals = h_visit_ast(tree).total
        branching = max((block.complexity for block in cc_visit_ast(tree)), default=1)
        parts = ((0.5, totals.effort / 10_000), (0.3, branching / 10), (0.2, totals.volume / 500))
        return round(sum(weight * min(part, 1) for weight, part in parts), 3)


class EditDistance(ProgramTerm):
    """The mean distance between the program's syntax tree and those of the examples."""

    def of(self, program: str, examples: Sequence[str]) -> float:
        own = _tree_text(program)
        ratios = [SequenceMatcher(None, own, _tree_text(other)).ratio() for other in examples]
        return 1 - fmean(ratios) if ratios else 0.0


class Diversity(Term):
    """How rare a task's answers are, on average. One that was never seen scores 1."""

    def __init__(self, name: str, config: IntrinsicConfig) -> None:
        super().__init__(name, config)
        # By pool (`inputs`, `outputs` or `errors`), then by type, and then by text.
        self._counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        self._totals: dict[str, Counter[str]] = defaultdict(Counter)

    def measure(self, kind: DomainKind, task: Task, examples: Sequence[Task]) -> float | None:
        if not isinstance(kind, TaskKind) or not (pool := kind.surprises.get(self.name)):
            return None
        return fmean(self._surprise(pool, *answer) for answer in _answers(pool, task))

    def note(self, kind: DomainKind, task: Task) -> None:
        for pool in kind.surprises.values() if isinstance(kind, TaskKind) else ():
            for of_type, answer in _answers(pool, task):
                self._counts[pool][of_type][answer] += 1
                self._totals[pool][of_type] += 1

    def state_dict(self) -> dict[str, Any]:
        counts = {
            pool: {of_type: dict(answers) for of_type, answers in types.items()}
            for pool, types in sorted(self._counts.items())
            if types
        }
        return {"answer_counts": counts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._counts.clear()
        self._totals.clear()
        for pool, types in state.get("answer_counts", {}).items():
            for of_type, counts in types.items():
                self._counts[pool][of_type] = Counter(counts)
                self._totals[pool][of_type] = sum(counts.values())

    def _surprise(self, pool: str, of_type: str, answer: str) -> float:
        count, totals = self._counts[pool].get(of_type, Counter())[answer], self._totals[pool]
        if not self.config.hierarchical:
            return _rarity(count, totals.total())
        return (_rarity(totals[of_type], totals.total()) + _rarity(count, totals[of_type])) / 2


def _rarity(count: int, total: int) -> float:
    return 1 - count / total if count else 1.0


def _answers(pool: str, task: Task) -> list[tuple[str, str]]:
    """Return each answer's type and a digest of its text, since the text may be long."""
    texts = task.inputs if pool == "inputs" else task.outputs
    return [(_type_name(text), f"{derive_seed(text):x}") for text in texts]


def _type_name(text: str) -> str:
    try:
        args, kwargs = read_arguments(text)
    except ParseError:
        return "str"
    values = (*args, *kwargs.values())
    return type(values[0]).__name__ if len(values) == 1 else "tuple"


def _tree_text(program: str) -> str:
    def plain(node: object) -> object:
        if isinstance(node, ast.AST):
            fields = {name: plain(part) for name, part in ast.iter_fields(node) if name != "ctx"}
            return {"type": type(node).__name__, **fields}
        return list(map(plain, node)) if isinstance(node, list) else node

    return json.dumps(plain(parse_program(program)), sort_keys=True, indent=2, default=repr)
