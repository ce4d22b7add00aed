import ast
from itertools import islice
from random import Random
from statistics import fmean

from azr.domains.python.generator import generate_program, generate_tasks
from tests.helpers import kinds


def programs(operations, count=300):
    random = Random(0)
    return [generate_program(random, operations).program for _ in range(count)]


def test_the_grammar_covers_branches_loops_and_each_type():
    nodes = {type(node) for program in programs(3) for node in ast.walk(ast.parse(program))}
    assert nodes >= {ast.If, ast.For, ast.While, ast.List, ast.DictComp, ast.BinOp, ast.Slice}


def test_difficulty_makes_programs_longer_and_a_seed_repeats_them():
    lengths = [fmean(map(len, programs(operations))) for operations in (1, 3, 12)]
    assert 1.5 * lengths[0] < lengths[1] < lengths[2] / 2
    assert programs(2, 20) == programs(2, 20)


def test_no_trivial_rule_solves_a_task(sandbox):
    code_o, code_f = kinds(["code_o", "code_f"], inputs=4)
    for task in islice(generate_tasks(code_o, sandbox, Random(0), range(1, 4)), 60):
        assert task.outputs[0] not in (task.inputs[0], "''", "[]", "{}")
    for task in islice(generate_tasks(code_f, sandbox, Random(0), range(1, 4)), 15):
        assert len(set(task.inputs)) == 4
        assert len(set(task.outputs)) > 2
