"""Runs tests in any of the usual layouts, so that each check that they hold can fail."""

import ast
import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

Names = dict[str, Any]


class Unanswered(BaseException):
    """The tests made a call that the solution has not been asked yet."""


def run(source: str, function: str, names: Names) -> str | None:
    """Run the tests among these names. Return the name of the first failure, or None."""
    random.seed(0)  # so that every round makes the same calls
    module = sys.modules["__main__"] = type(sys)("__main__")  # where unittest looks for tests
    vars(module).update(names, __name__="__main__")
    sys.argv = ["tests"]
    tree = _Asserting().visit(ast.parse(source))
    tree.body += _missing_calls(tree, function)
    for step in _steps(ast.fix_missing_locations(tree), function, vars(module)):
        try:
            if _is_false(step()):
                return "AssertionError"
        except Unanswered:
            continue  # the next step may show more calls
        except SystemExit as ending:
            if ending.code:
                return "SystemExit"
        except Exception as error:
            return type(error).__name__
    return None


def _steps(tree: ast.Module, function: str, names: Names) -> Iterator[Callable[[], object]]:
    """Yield each statement, and then each of unittest's cases, whose runner raises nothing."""
    for statement in tree.body:
        match statement:
            case ast.Expr(value) if getattr(getattr(value, "func", None), "id", "") != function:
                yield partial(eval, _compiled(ast.Expression(value), "eval"), names)
            case _:
                yield partial(exec, _compiled(ast.Module([statement], []), "exec"), names)
    if unittest := sys.modules.get("unittest"):
        for case in (names.get(s.name) for s in tree.body if isinstance(s, ast.ClassDef)):
            if isinstance(case, type) and issubclass(case, unittest.TestCase):
                yield partial(_passes, unittest, case)


def _missing_calls(tree: ast.Module, function: str) -> list[ast.stmt]:
    """Return a call of `check`, and of each test as pytest would find it, that nothing calls."""
    mentioned = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    calls = []
    for statement in tree.body:
        if getattr(statement, "name", None) in mentioned:
            continue
        match statement:
            case ast.FunctionDef("check", ast.arguments(args=[_, *_])):
                calls.append(f"check({function})")
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) if _is_test(name):
                calls.append(_call(statement, "", function))
            case ast.ClassDef(name, bases=[]) if name.startswith("Test"):
                tests = (s for s in statement.body if _is_test(getattr(s, "name", "")))
                calls += (_call(test, f"{name}().", function) for test in tests)
    return ast.parse("\n".join(calls)).body


def _is_test(name: str) -> bool:
    return name == "check" or name.startswith("test")


def _call(test: Any, owner: str, function: str) -> str:
    """Return the call of a test. Raises TypeError if only a test framework could call it."""
    first = 1 if owner else 0  # a method's first parameter is `self`
    parameters = test.args.args[first : len(test.args.args) - len(test.args.defaults)]
    needed = [parameter.arg for parameter in parameters]
    if isinstance(test, ast.AsyncFunctionDef) or needed not in ([], ["candidate"], [function]):
        raise TypeError(f"nothing calls {test.name}, and it cannot be called without a framework")
    return f"{owner}{test.name}({function if needed else ''})"


class _Asserting(ast.NodeTransformer):
    """Turns a comparison whose result is thrown away into an assertion."""

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        return ast.Assert(node.value) if isinstance(node.value, ast.Compare) else node


def _passes(unittest: Any, case: type) -> bool:
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(case).run(result)
    return bool(result.wasSuccessful())


def _is_false(value: object) -> bool:
    return type(value).__name__ in ("bool", "bool_") and not value  # numpy has its own


def _compiled(tree: Any, mode: str) -> Any:
    return compile(tree, "<tests>", mode, dont_inherit=True)
