"""What a program's syntax tree tells us before it runs."""

import ast

from azr_sandbox.worker.imports import is_allowed

# Through any of these, a result can depend on the hash seed or on memory addresses.
_HASH_DEPENDENT_NAMES = frozenset(
    "eval exec frozenset getattr globals hash id literal_eval object set vars WeakSet".split()  # noqa: SIM905
)
_ITERATORS = ("enumerate", "filter", "iter", "map", "reversed", "zip")
_SET_OPERATORS = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Sub)


def imported_modules(tree: ast.AST) -> list[str]:
    """Every module that an import statement names, at any depth."""
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append("." * node.level + (node.module or ""))
    return modules


def import_statements(tree: ast.AST) -> list[str]:
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    return list(dict.fromkeys(map(ast.unparse, nodes)))


def forbidden_use(*trees: ast.AST) -> str | None:
    """Why the code may not run, if its text shows it. The worker enforces the rest."""
    for tree in trees:
        for module in imported_modules(tree):
            if not is_allowed(module):
                return f"importing {module} is not allowed"
    # numpy reads the clock in C, where the worker cannot stop it.
    if any("numpy" in module for module in imported_modules(trees[0])):
        nodes = [node for tree in trees for node in ast.walk(tree)]
        texts = [
            str(n.value).lower()
            for n in nodes
            if isinstance(n, ast.Constant) and isinstance(n.value, str)
        ]
        texts += [node.attr for node in nodes if isinstance(node, ast.Attribute)]
        texts += [node.name for node in nodes if isinstance(node, ast.alias)]
        if {"now", "today"} & set(texts) and any(t.startswith(("datetime64", "m8")) for t in texts):
            return "reading the clock is not allowed"
    return None


def may_depend_on_hashing(*trees: ast.AST) -> bool:
    """Whether the code could iterate over a set, or see a hash or an address."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names = attributes | {node.id for node in nodes if isinstance(node, ast.Name)}
    combines_dict_views = bool(attributes & {"keys", "items"}) and any(
        isinstance(node, (*_SET_OPERATORS, ast.Import, ast.ImportFrom)) for node in nodes
    )
    return (
        combines_dict_views
        or any(isinstance(node, ast.Set | ast.SetComp) for node in nodes)
        or _may_write_an_address(nodes)
        or any(name in _HASH_DEPENDENT_NAMES or name.startswith("__") for name in names)
    )


def _may_write_an_address(nodes: list[ast.AST]) -> bool:
    """Whether a function, an iterator or an instance is turned into text."""
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    classes = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
    for node in nodes:
        match node:
            case (
                ast.Call(ast.Name("str" | "repr" | "ascii" | "format"), [shown, *_])
                | ast.Call(ast.Attribute(attr="format"), [shown, *_])
                | ast.BinOp(ast.Constant(str()), ast.Mod(), shown)
                | ast.FormattedValue(shown)
            ):
                called = getattr(getattr(shown, "func", None), "id", None)
                if (
                    isinstance(shown, ast.Lambda | ast.GeneratorExp | ast.Attribute)
                    or getattr(shown, "id", None) in defined
                    or called in {*_ITERATORS, *classes}
                ):
                    return True
    return False
