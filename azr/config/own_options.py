"""Finds the `options.NAME` keys that a user's kinds and environments read.

They may read one at any step, and a typo should show before the first. So the names are taken from
their source, and from that of the user's other modules that they import.
"""

import ast
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

_OURS = ("azr", "azr_sandbox")


@dataclass
class OptionUse:
    """How some source code uses `options`."""

    names: set[str] = field(default_factory=set)  # as in `options["a"]` and `options.get("a")`
    is_open: bool = False  # it also passes them on, loops over them or computes their names
    words: set[str] = field(default_factory=set)  # its texts, parameters and fields

    def add(self, tree: ast.AST) -> None:
        parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        for node in parents:
            match node:
                case ast.Attribute(attr="options", ctx=ast.Load()):
                    if name := _name_read(parents[node], parents.get(parents[node])):
                        self.names.add(name)
                    else:
                        self.is_open = True
                case ast.Call(func=ast.Name("getattr"), args=[_, ast.Constant("options"), *_]):
                    self.is_open = True
                case ast.Constant(str(word)) | ast.arg(word) | ast.AnnAssign(ast.Name(word)):
                    self.words.add(word)


def option_use(plugins: Iterable[type]) -> OptionUse:
    use, files = OptionUse(), list[Path]()
    for cls in {base for plugin in plugins for base in plugin.__mro__}:
        if _is_foreign(cls.__module__):
            continue
        file = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
        if file.suffix == ".py" and file.is_file():
            files.append(file)
        else:  # a notebook's, whose other cells cannot be seen
            use.is_open = True
            for _, method in inspect.getmembers(cls, inspect.isfunction):
                with suppress(OSError, SyntaxError):
                    use.add(ast.parse(textwrap.dedent(inspect.getsource(method))))
    for file in files:  # which grows
        with suppress(OSError, SyntaxError):
            use.add(tree := ast.parse(file.read_bytes()))
            files += {*_imported_files(tree, file)} - {*files}
    return use


def _name_read(parent: ast.AST, grandparent: ast.AST | None) -> str | None:
    match parent, grandparent:
        case ast.Subscript(slice=ast.Constant(str(name))), _:
            return name
        case ast.Compare(ast.Constant(str(name)), [ast.In() | ast.NotIn()]), _:
            return name
        case ast.Attribute(attr="get" | "pop"), ast.Call(args=[ast.Constant(str(name)), *_]):
            return name
    return None


def _is_foreign(module: str) -> bool:
    return module.partition(".")[0] in (*_OURS, *sys.stdlib_module_names)


def _imported_files(tree: ast.AST, file: Path) -> Iterator[Path]:
    """Yield the modules that a file imports from its own package, or from outside any library."""
    package = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    libraries = [sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")]
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        names, level = [alias.name for alias in node.names], getattr(node, "level", 0)
        if module := getattr(node, "module", None):
            names = [module, *(f"{module}.{name}" for name in names)]
        for name in names:
            if level:
                roots = list(file.parents[level - 1 : level])
            elif _is_foreign(name):
                continue
            elif file.is_relative_to(package / name.partition(".")[0]):
                roots = [package]
            else:
                roots = [Path(root) for root in sys.path if not root.startswith(tuple(libraries))]
            for stem in (root.joinpath(*name.split(".")).absolute() for root in roots):
                yield from filter(Path.is_file, (Path(f"{stem}.py"), stem / "__init__.py"))
