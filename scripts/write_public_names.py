"""Print everything that a release promises to keep, as JSON, for `tests/public_names/`."""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
import re
from collections.abc import Iterator
from typing import Any

import azr
import azr_sandbox
from azr.cli import COMMANDS
from azr.config.schema import Config, EvalCommandConfig, SeedConfig
from azr_sandbox.service import cli as sandbox_cli

# azr makes a Setup for the user, and only these members of it are public.
_SETUP_MEMBERS = ("options", "request", "sandbox")


def public_names() -> dict[str, list[str]]:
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
    lines = (f" {json.dumps(name)}: {json.dumps(parts)}" for name, parts in public_names().items())
    print("{\n" + ",\n".join(lines) + "\n}")
