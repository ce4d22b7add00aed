"""The proposer's intrinsic rewards: terms for a task itself, beside its learnability."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from azr.config.schema import IntrinsicConfig
from azr.config.validate import nearest
from azr.errors import PluginError, UserError
from azr.plugins import Plugin, is_import_path, load_plugin
from azr.selfplay.archive import Archive
from azr.selfplay.played import Proposal
from azr.tasks.kind import DomainKind
from azr.tasks.registry import TERMS
from azr.tasks.task import Task
from azr.tasks.term import Term

_KEY = "selfplay.intrinsic.terms"
_USUAL_CAP = 0.5


class IntrinsicRewards:
    """Measures the terms that are turned on, and combines them with a task's learnability."""

    def __init__(self, config: IntrinsicConfig, archive: Archive) -> None:
        self._config, self._archive = config, archive
        self._terms = [_load(name, config) for name in config.terms]

    def measure(self, proposal: Proposal) -> dict[str, float]:
        if proposal.task is None:
            return {}
        kind, examples = (
            self._archive.buffers[proposal.kind].kind,
            proposal.commission.brief.examples,
        )
        raw = {term.name: term.measure(kind, proposal.task, examples) for term in self._terms}
        return {name: value for name, value in raw.items() if value is not None}

    def combine(self, learnability: float, raw: Mapping[str, float]) -> float:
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

    def note(self, kind: str, task: Task) -> None:
        for term in self._terms:
            term.note(self._archive.buffers[kind].kind, task)

    def state_dict(self) -> dict[str, Any]:
        return {key: value for term in self._terms for key, value in term.state_dict().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for term in self._terms:
            term.load_state_dict(state)


class _OwnTerm(Term):
    """A user's function of a task and its proposer's examples."""

    def __init__(self, name: str, config: IntrinsicConfig) -> None:
        super().__init__(name, config)
        self._own = Plugin(name, _KEY)

    def measure(self, kind: DomainKind, task: Task, examples: Sequence[Task]) -> float:
        subject = f"on the program {task.program!r:.300}"
        try:
            value = self._own(task, examples)
        except PluginError as error:
            raise PluginError(f"{error} {subject}") from error.__cause__
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise self._own.error(f"returned {value!r:.80}, not a finite number, {subject}")
        return float(value)


def _load(name: str, config: IntrinsicConfig) -> Term:
    if is_import_path(name):
        return _OwnTerm(name, config)
    if name not in TERMS:
        raise UserError(f"{_KEY}: there is no term {name!r}. {nearest(name, TERMS)}")
    return load_plugin(TERMS[name], _KEY, Term)(name, config)
