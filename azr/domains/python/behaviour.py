"""A program's profile, from a study of what it does on many inputs."""

import ast
import json
from collections.abc import Sequence
from dataclasses import replace

from azr.domains.python.shape import shape_of, size_of
from azr.tasks.profile import Profile
from azr.tasks.task import Task
from azr.types import derive_seed
from azr_sandbox.literals import read_arguments, read_value
from azr_sandbox.probes import type_of
from azr_sandbox.programs import computes_a_digest
from azr_sandbox.study import Findings
from azr_sandbox.syntax import ParseError, parse_program
from azr_sandbox.values import fingerprint, same

_LEAST_EVIDENCE = 3  # inputs, before an output counts as constant


def profile_of(task: Task, findings: Findings, own: str | None, others: Sequence[str]) -> Profile:
    """`own` and `others` stand for the outputs of the task's input and of the others that ran."""
    tree, core = parse_program(task.program), findings.core or task.program
    try:
        shape = shape_of(core)
    except ParseError:  # a program can put what it likes in a study's report
        core, shape = task.program, shape_of(task.program)
    return Profile(
        shape,
        _behaviour(task, findings, core),
        size_of(core),
        is_lean=shape == shape_of(task.program),
        family=_family(task),
        is_trivial=_is_trivial(task, tree, findings, own, others),
        is_noise=computes_a_digest(tree),
    )


def signature_in(behaviour: str) -> str:
    """Return the part of a behaviour that only the outcomes of the shared inputs decide."""
    return behaviour.partition("-")[0]


def is_constant(outputs: Sequence[str]) -> bool:
    """Whether several inputs all give one output."""
    return len(outputs) > 1 and len(set(map(_value_of, outputs))) == 1


def returns_an_argument(given: str, output: str) -> bool:
    try:
        (arguments, keywords), value = read_arguments(given), read_value(output)
    except ParseError:
        return False
    return any(same(argument, value) for argument in (*arguments, *keywords.values()))


def _behaviour(task: Task, findings: Findings, core: str) -> str:
    """Return a text that is equal for programs that do the same, in tasks that ask the same."""
    if findings.signature is None:
        return ""
    more: list[object] = []
    if not findings.is_told_apart:  # they may differ on rare inputs, which their constants name
        values = (n.value for n in ast.walk(parse_program(core)) if isinstance(n, ast.Constant))
        more.append(sorted({hex(v) if type(v) is int else repr(v) for v in values}))
    if task.data or task.message:
        more.append(json.dumps([task.message, task.data], sort_keys=True))
    return f"{findings.signature}-{derive_seed(*more):014x}" if more else findings.signature


def _family(task: Task) -> str:
    """A behaviour can depend on the input, if only some inputs reach a part of the program."""
    try:
        arguments, keywords = read_arguments(task.inputs[0])
        types = [repr(type_of(value)) for value in (*arguments, *keywords.values())]
    except ValueError:  # it is no literal, or holds a number that is too long
        return ""
    return replace(task, inputs=tuple(types)).id


def _is_trivial(
    task: Task, tree: ast.Module, findings: Findings, own: str | None, others: Sequence[str]
) -> bool:
    """Whether the program gives back an argument, or one constant, for every input."""
    if not task.inputs[0].strip():  # with no argument, all the work is in the program
        return _returns_a_literal(tree)
    raised = sum(trial.outcome.startswith("!") for trial in findings.others)
    if findings.ignores_input or (raised >= _LEAST_EVIDENCE and set(others) <= {own}):
        return True
    if len(others) < _LEAST_EVIDENCE:
        return bool(task.outputs) and returns_an_argument(task.inputs[0], task.outputs[0])
    returned = [trial for trial in (findings.own, *findings.others) if trial.returned]
    is_echo = len(returned) > len(others) and all(trial.is_echo for trial in returned)
    return is_echo or set(others) == {own}


def _returns_a_literal(tree: ast.Module) -> bool:
    """Whether the program's result can be read off it, since it computes nothing."""
    work = (ast.BinOp, ast.BoolOp, ast.Compare, ast.Call, ast.Subscript, ast.JoinedStr)
    steps = (ast.AugAssign, ast.comprehension, ast.For, ast.While, ast.If, ast.IfExp)
    return not any(isinstance(node, (*work, *steps)) for node in ast.walk(tree))


def _value_of(output: str) -> object:
    try:
        return fingerprint(read_value(output))
    except ParseError:
        return output
