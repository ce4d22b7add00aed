"""The proposer's intrinsic rewards: terms for a task itself, beside its learnability."""

import math
from collections.abc import Callable, Sequence
from numbers import Real

from azr.config.checks import nearest
from azr.config.schema import IntrinsicConfig
from azr.errors import UserError
from azr.plugins import is_import_path, load_plugin
from azr.selfplay import measures
from azr.selfplay.diversity import AnswerCounts
from azr.tasks.kind import TaskKind
from azr.tasks.task import Task

_BUILT_IN = (
    "complexity", "halstead", "edit_distance", "diversity", "input_diversity", "output_diversity"
)  # fmt: skip
_KEY = "selfplay.intrinsic.terms"
_USUAL_CAP = 0.5


class Intrinsic:
    def __init__(self, config: IntrinsicConfig, staleness: int = 0) -> None:
        self._config = config
        self.counts = AnswerCounts(staleness)
        self._own: dict[str, Callable[[Task, Sequence[Task]], float]] = {}
        for term in config.terms:
            if is_import_path(term):
                self._own[term] = load_plugin(term, _KEY)
            elif term not in _BUILT_IN:
                raise UserError(f"{_KEY}: there is no term {term!r}. {nearest(term, _BUILT_IN)}")

    def measure(self, kind: TaskKind, task: Task, examples: Sequence[Task]) -> dict[str, float]:
        """The raw terms that apply to this kind. The cheap ones are measured even when off."""
        hierarchical = self._config.hierarchical
        raw = {
            term: self.counts.surprise(pool, task, hierarchical) for term, pool in kind.surprises
        }
        if kind.writes_programs:
            program, shown = self._program(task), list(map(self._program, examples))
            raw["complexity"] = _or_zero(lambda: measures.complexity(program))
            raw["halstead"] = _or_zero(lambda: measures.halstead(program))
            if "edit_distance" in self._config.terms:
                raw["edit_distance"] = _or_zero(lambda: measures.edit_distance(program, shown))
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
        for _, pool in kind.surprises:
            self.counts.add(pool, task)

    def _program(self, task: Task) -> str:
        return task.own_part if self._config.own_part and task.own_part else task.program

    def _call(self, term: str, task: Task, examples: Sequence[Task]) -> float:
        try:
            value = self._own[term](task, examples)
        except Exception as error:
            outcome = f"raised {type(error).__name__}: {error}"
        else:
            if isinstance(value, Real) and math.isfinite(value):
                return float(value)
            outcome = f"returned {value!r:.80}, not a finite number,"
        raise UserError(f"{_KEY}: {term} {outcome} on the program {task.program!r:.300}")


def _or_zero(measure: Callable[[], float]) -> float:
    try:
        return measure()
    except (RecursionError, ValueError):  # valid Python that a measuring library cannot read
        return 0.0
