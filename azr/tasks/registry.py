"""The task kinds, by name."""

from collections.abc import Iterable

from azr.config.checks import nearest
from azr.config.schema import ProposerConfig
from azr.errors import UserError
from azr.tasks.code_f import FunctionInduction
from azr.tasks.code_i import InputPrediction
from azr.tasks.code_o import OutputPrediction
from azr.tasks.kind import TaskKind

KINDS: dict[str, type[TaskKind]] = {
    kind.name: kind for kind in (InputPrediction, OutputPrediction, FunctionInduction)
}


def make_kinds(names: Iterable[str], config: ProposerConfig) -> list[TaskKind]:
    kinds = []
    for name in names:
        if name not in KINDS:
            raise UserError(f"selfplay.kinds: there is no kind {name!r}. {nearest(name, KINDS)}")
        kinds.append(KINDS[name](config))
    return kinds
