"""What a program's syntax tree tells us before it runs."""

import ast

from azr_sandbox.syntax import parse_program
from azr_sandbox.worker.imports import is_allowed

# Through any of these, a result can depend on the hash seed or on memory addresses.
_HASH_DEPENDENT_NAMES = frozenset(
    "eval exec frozenset getattr globals hash id literal_eval object set vars WeakSet".split()  # noqa: SIM905
)
_DIGESTS = {"hashlib", "hmac", "hash", "__hash__", "crc32", "crc_hqx", "adler32"}
# With none of these, a program can change nothing but its own names and values.
_REFLECTION = frozenset(
    "breakpoint compile delattr eval exec getattr globals hash id locals setattr vars".split()  # noqa: SIM905
)
_INNER_ATTRIBUTES = ("_", "ag_", "cr_", "f_", "gi_", "tb_")
_STATELESS_IMPORTS = (
    "math", "itertools", "collections.Counter", "collections.OrderedDict",
    "collections.defaultdict", "collections.deque",
)  # fmt: skip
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


def without_idle_imports(program: str) -> str:
    """Drop each import that is not allowed and that nothing uses. Raises ParseError."""
    tree = parse_program(program)
    if all(map(is_allowed, imported_modules(tree))):
        return program
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | {"*"}

    class Remover(ast.NodeTransformer):
        def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.stmt:
            node.names = [
                alias
                for alias in node.names
                if (alias.asname or alias.name.partition(".")[0]) in used
                or is_allowed(getattr(node, "module", None) or alias.name)
            ]
            return node if node.names else ast.Pass()

        def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
            return self.visit_Import(node)

    try:
        return ast.unparse(Remover().visit(tree))
    except (RecursionError, ValueError):
        return program


def computes_a_digest(tree: ast.AST) -> bool:
    """Whether the code calls on a hash or a checksum, whose result no reader can work out."""
    nodes = list(ast.walk(tree))
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names |= {node.name for node in nodes if isinstance(node, ast.alias)}
    names |= {getattr(node.func, "id", "") for node in nodes if isinstance(node, ast.Call)}
    return bool(_DIGESTS & {*names, *imported_modules(tree)})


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
    """Whether the code could iterate over a set, or see a hash or an `id`."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names = attributes | {node.id for node in nodes if isinstance(node, ast.Name)}
    combines_dict_views = bool(attributes & {"keys", "items"}) and any(
        isinstance(node, (*_SET_OPERATORS, ast.Import, ast.ImportFrom)) for node in nodes
    )
    return (
        combines_dict_views
        or any(isinstance(node, ast.Set | ast.SetComp) for node in nodes)
        or any(name in _HASH_DEPENDENT_NAMES or name.startswith("__") for name in names)
    )


def keeps_no_state(tree: ast.AST) -> bool:
    """Whether a run of the program surely leaves nothing that a later one in its process sees."""
    for node in ast.walk(tree):
        match node:
            case ast.Name(name) if name in _REFLECTION or name.startswith("__"):
                return False
            case ast.Attribute(_, name, context):
                if name.startswith(_INNER_ATTRIBUTES) or not isinstance(context, ast.Load):
                    return False
            case ast.Import(aliases):
                if any(alias.name not in _STATELESS_IMPORTS for alias in aliases):
                    return False
            case ast.ImportFrom(module, aliases):
                names = (f"{module}.{alias.name}" for alias in aliases)
                if any(n not in _STATELESS_IMPORTS and not _is_public_part(n) for n in names):
                    return False
            case ast.MatchClass():  # its patterns read attributes too
                return False
    return True


def _is_public_part(name: str) -> bool:
    module, _, part = name.rpartition(".")
    return module in _STATELESS_IMPORTS and not part.startswith("_")
