"""A Python interpreter, on the sandbox. Each call is a script of its own."""

import ast
import textwrap

from azr.envs.tools.tool import Tool
from azr_sandbox import Limits
from azr_sandbox.rows import Verifier
from azr_sandbox.scripts import Script
from azr_sandbox.syntax import ParseError, parse_program

_BREACHES = {"cpu": "it ran too long", "blocked": "it ran too long", "output": "it wrote too much"}


class Interpreter(Tool):
    """The `python` tool, which runs the model's code in the sandbox and returns what it prints."""

    name, reply_tag = "python", "output"
    purpose = "run Python and see what it prints"

    def __init__(self, verifier: Verifier, limits: Limits) -> None:
        self._verifier, self._limits = verifier, limits

    def call(self, request: str) -> str:
        try:
            code = _printing_last_value(textwrap.dedent(request).strip())
        except ParseError as error:
            return f"SyntaxError: {error}"
        result = self._verifier.run_script(Script(code), self._limits)
        printed = result.stdout.strip()
        if result.breach:
            return f"{printed}\nStopped: {_BREACHES.get(result.breach, result.breach)}.".strip()
        if result.code:  # the rest of a traceback names a folder that differs from run to run
            last = result.stderr.strip().rpartition("\n")[2]
            return f"{printed}\n{last or f'It ended with status {result.code}.'}".strip()
        return printed or "It printed nothing."


def _printing_last_value(code: str) -> str:
    """Make the code print the value of its last expression, as a notebook does."""
    match parse_program(code).body:
        case [*_, ast.Expr() as last] if last.col_offset == 0:
            earlier = code.split("\n")[: last.lineno - 1]
            value = ast.get_source_segment(code, last)
            return "\n".join([*earlier, f"_ = ({value}\n)\nif _ is not None: print(repr(_))"])
    return code
