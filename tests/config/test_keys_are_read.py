"""Every key is read by some code, as an attribute of its own section."""

import ast
import re
from collections import defaultdict
from dataclasses import fields, is_dataclass
from functools import cache, reduce

import pytest

from azr.config.schema import EvalCommandConfig, SeedConfig
from azr.config.validate import options
from tests.helpers import ROOT

SCHEMAS = (SeedConfig(), EvalCommandConfig())


def classes_of(section):
    return {base.__name__ for base in type(section).__mro__[:-1]}


def sections_in(config):
    for field in fields(config):
        if is_dataclass(section := getattr(config, field.name)):
            yield field.name, section
            yield from sections_in(section)


def bindings(tree):
    """Yield each target of an assignment with its value, taking tuples apart."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign):
            for target in node.targets:
                if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                    yield from zip(target.elts, node.value.elts, strict=False)
                else:
                    yield target, node.value


def name_of(node):
    """The last name in `a.b.c`, or that of a parameter."""
    return next((getattr(node, key) for key in ("attr", "id", "arg") if hasattr(node, key)), None)


def reads_in(tree):
    """Yield each attribute that a file reads, with each config class that it may be read from."""
    holds = defaultdict(set)  # by name
    for name, section in (pair for schema in SCHEMAS for pair in sections_in(schema)):
        holds[name] |= classes_of(section)
    for node in ast.walk(tree):
        if annotation := getattr(node, "annotation", None):
            name = name_of(getattr(node, "target", node))
            holds[name] |= {*re.findall(r"\w*Config", ast.unparse(annotation))}
    for target, value in [*bindings(tree)] * 2:  # twice, for a name that is taken from another
        holds[name_of(target)] |= holds[name_of(value)] if name_of(value) else set()
    methods = [(tree, set())]
    methods += [(node, {node.name}) for node in tree.body if isinstance(node, ast.ClassDef)]
    for scope, own in methods:
        for node in ast.walk(scope):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                name = name_of(node.value)
                yield from ((each, node.attr) for each in (own if name == "self" else holds[name]))


@cache
def reads():
    """Checking a key, or translating it from another tool's, is no use of it."""
    files = [f for f in (ROOT / "azr").rglob("*.py") if not {"validate.py", "verl"} & {*f.parts}]
    return {read for file in files for read in reads_in(ast.parse(file.read_text()))}


def is_read(schema, key):
    *path, name = key.split(".")
    return any((each, name) in reads() for each in classes_of(reduce(getattr, path, schema)))


def test_every_option_is_read_somewhere():
    unread = {key for each in SCHEMAS for key, _, _ in options(each) if not is_read(each, key)}
    assert not unread


@pytest.mark.parametrize(
    "key",
    [
        *("learner.steps", "run.lr", "model.samples", "sampler.seed", "sandbox.max_tokens"),
        *("selfplay.solver.prompts", "selfplay.labels.tasks", "selfplay.proposer.kinds"),
    ],
)
def test_an_invented_key_is_not_read_although_another_section_has_its_name(key):
    assert not is_read(SCHEMAS[0], key)
