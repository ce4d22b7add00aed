"""The built-in kinds and reward terms, by name. They are loaded as a user's own would be."""

import re
from collections.abc import Mapping, Sequence

from azr.config.schema import SelfPlayConfig
from azr.config.validate import nearest
from azr.errors import UserError
from azr.plugins import is_import_path, load_plugin
from azr.tasks.kind import DomainKind

KINDS = {
    "code_i": "azr.domains.python.code_i:InputPrediction",
    "code_o": "azr.domains.python.code_o:OutputPrediction",
    "code_e": "azr.domains.python.code_e:ErrorPrediction",
    "code_f": "azr.domains.python.code_f:FunctionInduction",
    "sql_rows": "azr.domains.sql:RowPrediction",
    "sql_query": "azr.domains.sql:QueryInduction",
    "library_result": "azr.domains.library.kinds:ResultPrediction",
    "library_call": "azr.domains.library.kinds:CallWriting",
    "write": "azr.domains.python.write:Writing",
    "repair": "azr.domains.python.repair:Repair",
    "math": "azr.domains.math.kind:Mathematics",
}
LIBRARY_KINDS = ("library_result", "library_call")
TERMS = {
    "complexity": "azr.domains.python.terms:Complexity",
    "halstead": "azr.domains.python.terms:Halstead",
    "edit_distance": "azr.domains.python.terms:EditDistance",
    "diversity": "azr.domains.python.terms:Diversity",
    "input_diversity": "azr.domains.python.terms:Diversity",
    "output_diversity": "azr.domains.python.terms:Diversity",
}


def make_kinds(
    config: SelfPlayConfig,
    options: Mapping[str, str] | None = None,
    seed: int = 0,
    words: Sequence[str] = (),
) -> list[DomainKind]:
    kinds = [find_kind(name)(config, options, seed, words) for name in config.kinds]
    if len({kind.name for kind in kinds}) < len(kinds):
        raise UserError("selfplay.kinds: two kinds have one name. Give each class its own `name`.")
    return kinds


def find_kind(name: str) -> type[DomainKind]:
    if name not in KINDS and not is_import_path(name):
        raise UserError(f"selfplay.kinds: there is no kind {name!r}. {nearest(name, KINDS)}")
    kind: type[DomainKind] = load_plugin(KINDS.get(name, name), "selfplay.kinds", DomainKind)
    if missing := ", ".join(sorted(kind.__abstractmethods__)):
        raise UserError(f"selfplay.kinds: {name} must define {missing}.")
    if not all(re.fullmatch(r"\w+", word) for word in (getattr(kind, "name", ""), *kind.roles)):
        raise UserError(f"selfplay.kinds: {name} must define a one-word name, as must its roles.")
    if taken := {"propose", "solve"}.intersection(kind.roles):
        raise UserError(f"selfplay.kinds: {name} cannot add the role {min(taken)}, which exists.")
    return kind
