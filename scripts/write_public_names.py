"""Print the names that this checkout's user docs show, as JSON, for `tests/public_names/`.

Members are matched as words, so read the result: one may share its name with something else.
"""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import azr
import azr_sandbox
from azr.cli import COMMANDS
from azr.config.schema import Config, EvalCommandConfig, SeedConfig
from azr_sandbox.service import cli as sandbox_cli

# azr makes a Setup for the user, and only these members of it are public.
_SETUP_MEMBERS = ("options", "request", "sandbox")
_FOR_DEVELOPERS = ("architecture.md", "reading-the-code.md")


def shown_names(checkout: Path) -> dict[str, list[str] | None]:
    """Keep what the README, the docs and the examples show. They list every flag and key.

    A class that they never call has None for its parameters.
    """
    files = [checkout / "README.md", *checkout.glob("docs/*.md"), *checkout.glob("examples/*.py")]
    pages = [_code_in(file) for file in files if file.name not in _FOR_DEVELOPERS]
    shown: dict[str, list[str] | None] = {}
    for path, parameters in exported_names().items():
        if " " in path:
            shown[path] = parameters
            continue
        _, name, *member = path.split(".")
        code = "\n".join(page for page in pages if re.search(rf"\b{name}\b", page))
        if code and (not member or _shows_member(code, name, *member)):
            is_only_received = not member and name[0].isupper() and f"{name}(" not in code
            shown[path] = None if is_only_received else _shown_parameters(parameters, code)
    return shown


def _code_in(file: Path) -> str:
    """Return a page's code, and its lines that introduce a class, whose prose may list members."""
    text = file.read_text().partition("\n## Keys\n")[0]
    if file.suffix == ".py":
        return text
    code = re.findall(r"(?s)```.*?```|`[^`]+`", text)
    return "\n".join([*code, *re.findall(r"`azr\w*\.[A-Z].*", text)])


def _shows_member(code: str, name: str, member: str) -> bool:
    """`task.inputs` shows a member of `Task`, and of no other class."""
    others = {other.lower() for other in (*azr.__all__, *azr_sandbox.__all__) if other != name}
    receivers = re.findall(rf"(?:(\w+)\.)?\b{member}\b", code)
    return any(receiver.lower() not in others for receiver in receivers)


def _shown_parameters(parameters: list[str], code: str) -> list[str]:
    """Leave out the optional ones at the end that are never named."""
    kept = list(parameters)
    while kept and kept[-1].endswith("=") and not re.search(rf"\b{kept[-1][:-1]}\b", code):
        kept.pop()
    return kept


def exported_names() -> dict[str, list[str]]:
    """Map each name to its parameters, each command to its flags, and each config to its keys."""
    names = dict(_python_names())
    for command, module in COMMANDS.items():
        parser = argparse.ArgumentParser()
        module.add_arguments(parser)
        names[f"azr {command}"] = _flags(parser.format_help())
    with contextlib.redirect_stdout(io.StringIO()) as usage, contextlib.suppress(SystemExit):
        sandbox_cli.main(["serve", "--help"])
    names["azr-sandbox serve"] = _flags(usage.getvalue())
    for command, schema in {"train": Config, "eval": EvalCommandConfig, "seed": SeedConfig}.items():
        names[f"keys of {command}"] = list(_keys(schema()))
    return names


def _python_names() -> Iterator[tuple[str, list[str]]]:
    for package in (azr, azr_sandbox):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            yield path, [] if value is azr.Setup else _parameters(value)
            for member in _members(value):
                yield f"{path}.{member}", _parameters(getattr(value, member, None))


def _members(value: Any) -> list[str]:
    if value is azr.Setup:
        return list(_SETUP_MEMBERS)
    ours = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("azr")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return sorted(name for name in names if not name.startswith("_"))


def _parameters(value: Any) -> list[str]:
    """List them in order. One that may be left out ends in `=`."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):  # it is not callable, or it is built in
        return []
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [
        p.name if p.default is p.empty and p.kind not in variadic else f"{p.name}="
        for p in parameters
    ]


def _flags(usage: str) -> list[str]:
    return sorted(set(re.findall(r"(?<=\[)--?[a-z][\w-]*|(?<=\n  )--?[a-z][\w-]*", usage)))


def _keys(section: Any, prefix: str = "") -> Iterator[str]:
    for field in dataclasses.fields(section):
        value = getattr(section, field.name)
        if dataclasses.is_dataclass(value):
            yield from _keys(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name


if __name__ == "__main__":
    names = shown_names(Path(azr.__file__).parents[1])
    lines = (f" {json.dumps(name)}: {json.dumps(parts)}" for name, parts in names.items())
    print("{\n" + ",\n".join(lines) + "\n}")
