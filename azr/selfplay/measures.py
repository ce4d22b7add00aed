"""Raw measures of a proposed program, for the intrinsic rewards."""

import ast
import json
from collections.abc import Sequence
from difflib import SequenceMatcher
from statistics import fmean

from azr_sandbox.syntax import parse_program


def complexity(program: str) -> float:
    """Cognitive complexity, of which 15 is much."""
    from complexipy import code_complexity

    return code_complexity(program).complexity / 15


def halstead(program: str) -> float:
    """Effort, the most branching block, and volume, each capped."""
    from radon.complexity import cc_visit_ast
    from radon.metrics import h_visit_ast

    tree = parse_program(program)
    totals = h_visit_ast(tree).total
    branching = max((block.complexity for block in cc_visit_ast(tree)), default=1)
    parts = ((0.5, totals.effort / 10_000), (0.3, branching / 10), (0.2, totals.volume / 500))
    return round(sum(weight * min(part, 1) for weight, part in parts), 3)


def edit_distance(program: str, examples: Sequence[str]) -> float:
    """The mean distance of its syntax tree from those of the examples that it was shown."""
    own = _tree_text(program)
    distances = [1 - SequenceMatcher(None, own, _tree_text(other)).ratio() for other in examples]
    return fmean(distances) if distances else 0.0


def _tree_text(program: str) -> str:
    def plain(node: object) -> object:
        if isinstance(node, ast.AST):
            fields = {name: plain(part) for name, part in ast.iter_fields(node) if name != "ctx"}
            return {"type": type(node).__name__, **fields}
        return list(map(plain, node)) if isinstance(node, list) else node

    return json.dumps(plain(parse_program(program)), sort_keys=True, indent=2, default=repr)
