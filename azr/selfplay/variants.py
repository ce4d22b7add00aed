"""A task's program on other inputs, made by changing the constants of its own. No model takes part.

They show whether a trivial rule solves the task, and give further labels for the price of a run.
"""

import ast
import asyncio
import copy
import string
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random

from azr.episode import derive_seed
from azr.selfplay.buffer import Buffer
from azr.tasks.kind import TaskKind
from azr.tasks.task import RejectedError, Task
from azr_sandbox.literals import read_arguments, read_value
from azr_sandbox.rows import Verifier
from azr_sandbox.syntax import ParseError, parse_argument_list, parse_program
from azr_sandbox.values import same

_DONORS = 200
_TRIES = 3  # for each variant that is wanted
_LONGEST_TEXT = 16  # unless the original is longer
_LEAST_EVIDENCE = 3  # variants, before an output counts as constant


class Varier:
    """For one step. Inputs borrow text from their program, and from the buffers' own inputs."""

    def __init__(self, buffers: Sequence[Buffer], verifier: Verifier, seed: int) -> None:
        self._verifier, self._seed = verifier, seed
        tasks = [task for buffer in buffers for task in buffer]
        donors = Random(seed).sample(tasks, min(len(tasks), _DONORS))
        self._borrowed = _texts(parse_argument_list(donor.inputs[0]) for donor in donors)

    async def variants(self, kind: TaskKind, task: Task, count: int) -> list[Task]:
        """Up to `count` valid tasks. A task of several pairs has none."""
        if not (count and kind.writes_programs):
            return []
        return await asyncio.to_thread(self._find, kind, task, count)

    def _find(self, kind: TaskKind, task: Task, count: int) -> list[Task]:
        random = Random(derive_seed(self._seed, kind.name, task.program, task.inputs))
        own, found, tried = _texts([parse_program(task.program)]), list[Task](), set(task.inputs)
        for _ in range(_TRIES * count):
            given = changed(task.inputs[0], own, self._borrowed, random)
            if given not in tried and len(found) < count:
                tried.add(given)
                with suppress(RejectedError):
                    draft = replace(task, inputs=(given,), outputs=())
                    found.append(kind.verify(draft, self._verifier))
        return found


def is_trivial(task: Task, variants: Sequence[Task]) -> bool:
    """Whether the output is an argument, or nearly any input gives it."""
    if len(task.inputs) > 1:
        return task.is_constant
    alike = sum(variant.outputs == task.outputs for variant in variants)
    if alike >= max(_LEAST_EVIDENCE, 0.75 * len(variants)):
        return True
    try:
        (arguments, keywords), output = read_arguments(task.inputs[0]), read_value(task.outputs[0])
    except ParseError:
        return False
    return any(same(argument, output) for argument in (*arguments, *keywords.values()))


def changed(arguments: str, own: Sequence[str], borrowed: Sequence[str], random: Random) -> str:
    """The same argument list with other contents, each of the same type."""
    try:
        call = _Changer(own, borrowed, random).visit(parse_argument_list(arguments))
        return ast.unparse(call)[2:-1]
    except (RecursionError, ValueError):
        return arguments


class _Changer(ast.NodeTransformer):
    def __init__(self, own: Sequence[str], borrowed: Sequence[str], random: Random) -> None:
        self._own, self._borrowed, self._random = own, borrowed, random

    def visit_List(self, node: ast.List) -> ast.AST:
        if node.elts:
            size = max(1, len(node.elts) + self._random.randint(-1, 1))
            node.elts = [copy.deepcopy(self._random.choice(node.elts)) for _ in range(size)]
        return self.generic_visit(node)

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        """A program may ask for its keys, so most of them stay."""
        node.values = list(map(self.visit, node.values))
        node.keys = [self.visit(k) if k and self._random.random() < 0.3 else k for k in node.keys]
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        match value := node.value:
            case bool():
                return ast.Constant(self._random.random() < 0.5)
            case int():
                return ast.Constant(self._random.randint(0, value + 4))
            case str():
                return ast.Constant(self._text(value)[: max(len(value), _LONGEST_TEXT)])
        return node

    def _text(self, text: str) -> str:
        random = self._random
        if len(text) == 1:
            return random.choice(random.choice([*self._own, text, string.ascii_lowercase]))
        if self._borrowed and random.random() < 0.8:
            text = random.choice(self._borrowed)
        at = random.randint(0, len(text))
        inserted = random.choice(self._own or string.ascii_lowercase)
        edits = (text, text[:at] + inserted + text[at:], text[: at + 1], text.title())
        return random.choices(edits, (4, 3, 2, 1))[0]


def _texts(trees: Iterable[ast.AST]) -> list[str]:
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [
        n.value for n in nodes if isinstance(n.value, str) and 0 < len(n.value) <= _LONGEST_TEXT
    ]
