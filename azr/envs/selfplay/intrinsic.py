"""The proposer's intrinsic rewards: terms for a task itself, beside its learnability."""

import ast
import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from numbers import Real
from statistics import fmean
from typing import Any

from azr.config.schema import IntrinsicConfig
from azr.config.validate import nearest
from azr.errors import PluginError, UserError
from azr.plugins import Plugin, is_import_path
from azr.tasks.kind import TaskKind
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox.literals import read_arguments
from azr_sandbox.syntax import ParseError, parse_program

_BUILT_IN = (
    "complexity", "halstead", "edit_distance", "diversity", "input_diversity", "output_diversity"
)  # fmt: skip
_KEY = "selfplay.intrinsic.terms"
_USUAL_CAP = 0.5


class IntrinsicRewards:
    """Measures a proposal's intrinsic terms, and combines them with its learnability."""

    def __init__(self, config: IntrinsicConfig, staleness: int = 0) -> None:
        self._config = config
        self.counts = AnswerCounts(staleness)
        self._own: dict[str, Plugin] = {}
        for term in config.terms:
            if is_import_path(term):
                self._own[term] = Plugin(term, _KEY)
            elif term not in _BUILT_IN:
                raise UserError(f"{_KEY}: there is no term {term!r}. {nearest(term, _BUILT_IN)}")

    def measure(self, kind: TaskKind, task: Task, examples: Sequence[Task]) -> dict[str, float]:
        """Return the raw terms for this kind. The cheap ones are measured even when off."""
        hierarchical = self._config.hierarchical
        raw = {
            term: self.counts.surprise(pool, task, hierarchical) for term, pool in kind.surprises
        }
        if kind.writes_python:
            program, shown = self._program(task), list(map(self._program, examples))
            raw["complexity"] = _or_zero(lambda: complexity(program))
            raw["halstead"] = _or_zero(lambda: halstead(program))
            if "edit_distance" in self._config.terms:
                raw["edit_distance"] = _or_zero(lambda: edit_distance(program, shown))
        return raw | {term: self._call(term, task, examples) for term in self._own}

    def combine(self, learnability: float, raw: dict[str, float]) -> float:
        config = self._config
        coefs = config.coefs or [1.0] * len(config.terms)
        caps = config.caps or [_USUAL_CAP] * len(config.terms)
        settings = zip(config.terms, coefs, caps, strict=True)
        terms = [min(coef * raw[term], cap) for term, coef, cap in settings if term in raw]
        if not terms:
            return learnability
        return {
            "sum": learnability + sum(terms),
            "multiply": learnability * math.prod(terms),
            "sum_multiply": learnability + math.prod(terms),
            "multiply_sum": learnability * sum(terms),
        }[config.combine]

    def note(self, kind: TaskKind, task: Task) -> None:
        """Count the task's answers, so that they are less surprising from now on."""
        for _, pool in kind.surprises:
            self.counts.add(pool, task)

    def _program(self, task: Task) -> str:
        return task.own_part if self._config.own_part and task.own_part else task.program

    def _call(self, term: str, task: Task, examples: Sequence[Task]) -> float:
        own, subject = self._own[term], f"on the program {task.program!r:.300}"
        try:
            value = own(task, examples)
        except PluginError as error:
            raise PluginError(f"{error} {subject}") from error.__cause__
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise own.error(f"returned {value!r:.80}, not a finite number, {subject}")
        return float(value)


class AnswerCounts:
    """Counts the answers seen in each pool (`inputs`, `outputs`, `errors`), by type and by text."""

    def __init__(self, staleness: int = 0) -> None:
        """With `staleness`, the last steps' additions are kept so that they can be undone."""
        self._staleness = staleness
        self._recent: list[tuple[int, str, str, str]] = []  # step, pool, type and answer
        self._counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        self._totals: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, pool: str, task: Task) -> None:
        for of_type, answer in _answers(pool, task):
            self._counts[pool][of_type][answer] += 1
            self._totals[pool][of_type] += 1
            if self._staleness and task.step:
                self._recent.append((task.step, pool, of_type, answer))

    def recent(self) -> list[tuple[int, str, str, str]]:
        latest = max((step for step, *_ in self._recent), default=0)
        self._recent = [entry for entry in self._recent if entry[0] >= latest - self._staleness]
        return list(self._recent)

    def forget_from(self, step: int) -> None:
        for added_at, pool, of_type, answer in self._recent:
            if added_at >= step:
                self._counts[pool][of_type][answer] -= 1
                self._totals[pool][of_type] -= 1
        self._recent = []

    def surprise(self, pool: str, task: Task, hierarchical: bool) -> float:
        """Return how rare the task's answers are on average. One never seen scores 1."""
        totals = self._totals[pool]

        def of(of_type: str, answer: str) -> float:
            count = self._counts[pool].get(of_type, Counter())[answer]
            if not hierarchical:
                return _rarity(count, totals.total())
            return (_rarity(totals[of_type], totals.total()) + _rarity(count, totals[of_type])) / 2

        return fmean(of(*answer) for answer in _answers(pool, task))

    def state_dict(self) -> dict[str, Any]:
        return {
            pool: {of_type: dict(counts) for of_type, counts in types.items()}
            for pool, types in sorted(self._counts.items())
            if types
        }

    def load_state_dict(self, state: dict[str, Any], recent: Sequence[Any] = ()) -> None:
        self._recent = [tuple(entry) for entry in recent]
        self._counts.clear()
        self._totals.clear()
        for pool, types in state.items():
            for of_type, counts in types.items():
                self._counts[pool][of_type] = Counter(counts)
                self._totals[pool][of_type] = sum(counts.values())


def complexity(program: str) -> float:
    """Return the program's cognitive complexity, divided by 15, which counts as high."""
    from complexipy import code_complexity

    return code_complexity(program).complexity / 15


def halstead(program: str) -> float:
    """Return a weighted sum of Halstead effort, peak branching and volume, each capped."""
    from radon.complexity import cc_visit_ast
    from radon.metrics import h_visit_ast

    tree = parse_program(program)
    totals = h_visit_ast(tree).total
    branching = max((block.complexity for block in cc_visit_ast(tree)), default=1)
    parts = ((0.5, totals.effort / 10_000), (0.3, branching / 10), (0.2, totals.volume / 500))
    return round(sum(weight * min(part, 1) for weight, part in parts), 3)


def edit_distance(program: str, examples: Sequence[str]) -> float:
    """Return the mean distance between the program's syntax tree and those of the examples."""
    own = _tree_text(program)
    distances = [1 - SequenceMatcher(None, own, _tree_text(other)).ratio() for other in examples]
    return fmean(distances) if distances else 0.0


def _or_zero(measure: Callable[[], float]) -> float:
    try:
        return measure()
    except (RecursionError, ValueError):  # valid Python that a measuring library cannot read
        return 0.0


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
