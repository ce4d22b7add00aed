"""The task kinds, by name."""

import re
from collections.abc import Mapping

from azr.config.schema import SelfPlayConfig
from azr.config.validate import nearest
from azr.errors import UserError
from azr.plugins import is_import_path, load_plugin
from azr.tasks.code_e import ErrorPrediction
from azr.tasks.code_f import FunctionInduction
from azr.tasks.code_i import InputPrediction
from azr.tasks.code_o import OutputPrediction
from azr.tasks.kind import KindConfig, TaskKind

KINDS: dict[str, type[TaskKind]] = {
    kind.name: kind
    for kind in (InputPrediction, OutputPrediction, ErrorPrediction, FunctionInduction)
}
# These are written on the public API, and are loaded as a user's own would be.
DOMAIN_KINDS = {
    "sql_rows": "azr.domains.sql:RowPrediction",
    "sql_query": "azr.domains.sql:QueryInduction",
}


def make_kinds(
    config: SelfPlayConfig, options: Mapping[str, str] | None = None, seed: int = 0
) -> list[TaskKind]:
    told = KindConfig(**vars(config), options=options or {}, seed=seed)
    kinds = [_find(name)(told) for name in config.kinds]
    if len({kind.name for kind in kinds}) < len(kinds):
        raise UserError("selfplay.kinds: two kinds have one name. Give each class its own `name`.")
    return kinds


def _find(name: str) -> type[TaskKind]:
    if name in KINDS:
        return KINDS[name]
    name = DOMAIN_KINDS.get(name, name)
    if not is_import_path(name):
        hint = nearest(name, [*KINDS, *DOMAIN_KINDS])
        raise UserError(f"selfplay.kinds: there is no kind {name!r}. {hint}")
    kind: type[TaskKind] = load_plugin(name, "selfplay.kinds", TaskKind)
    named = re.fullmatch(r"\w+", getattr(kind, "name", "")) and hasattr(kind, "builds_on")
    if not named or kind.__abstractmethods__:
        missing = ", ".join(sorted(kind.__abstractmethods__)) or "a one-word name, and builds_on"
        raise UserError(f"selfplay.kinds: {name} must define {missing}.")
    return kind
