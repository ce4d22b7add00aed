"""Running a program on inputs, and deciding which of them make a task."""

import ast
from collections.abc import Iterator, Sequence

from azr_sandbox import addresses
from azr_sandbox.execution import Calls, Failed, Limits, Returned, execute
from azr_sandbox.literals import are_literal_arguments
from azr_sandbox.pool import Pool
from azr_sandbox.programs import forbidden_use, keeps_no_state, may_depend_on_hashing
from azr_sandbox.syntax import ParseError, parse_argument_list, parse_program
from azr_sandbox.values import same
from azr_sandbox.verdict import Verdict

# Each further seed halves the chance of missing the order of a two-element set.
HASH_SEEDS = 16

_ADDRESS = "it turns an address into text, and that differs between runs"


class Program:
    """Sources that together define `f`, read once and then run on any inputs within `limits`.

    Its methods raise SandboxError if the sandbox itself fails.
    """

    def __init__(self, pool: Pool, sources: Sequence[str], limits: Limits) -> None:
        self._pool, self._sources, self._limits = pool, tuple(sources), limits
        self._trees: list[ast.Module] = []
        self._failure: Failed | None = None
        try:
            self._trees = [parse_program(source) for source in sources]
        except ParseError as error:
            self._failure = Failed("syntax", f"the program does not parse: {error}")
        self._keeps_no_state = all(map(keeps_no_state, self._trees))

    def run(self, inputs: Sequence[str]) -> Iterator[Returned | Failed]:
        """Yield the result of each input."""
        refusals = [self.refusal(given) for given in inputs]
        results = self._execute([i for i, r in zip(inputs, refusals, strict=True) if r is None])
        return (refusal or next(results) for refusal in refusals)

    def refusal(self, given: str) -> Failed | None:
        """Return why the program may not be run on this input, if their text shows it."""
        if self._failure or (self._keeps_no_state and are_literal_arguments(given)):
            return self._failure
        try:
            reason = forbidden_use(*self._trees, parse_argument_list(given))
        except ParseError as error:
            return Failed("syntax", f"the input does not parse: {error}")
        return Failed("forbidden", reason) if reason else None

    def validate(self, inputs: Sequence[str], enough: int) -> dict[str, Verdict]:
        """Judge the inputs in turn, until `enough` are valid or one runs out of time."""
        inputs = list(dict.fromkeys(inputs))
        results = zip(inputs, self.run(inputs), strict=True)
        verdicts: dict[str, Verdict] = {}
        while enough > 0 and len(verdicts) < len(inputs):
            returned: dict[str, Returned] = {}
            for given, result in results:
                if isinstance(result, Failed):
                    verdicts[given] = Verdict("invalid", result.reason, result.cause)
                    if result.cause == "timeout":  # each further input could take as long
                        enough = len(returned)
                else:
                    returned[given] = result
                if len(returned) == enough:
                    break
            verdicts |= self._confirm(returned)
            enough -= sum(verdicts[given].verdict == "valid" for given in returned)
        return {given: verdicts[given] for given in inputs if given in verdicts}

    def label_error(self, given: str) -> Verdict:
        """Judge an error task, whose output is the name of its exception, or NoError."""
        (first,) = self.run([given])
        if isinstance(first, Failed) and not first.exception:
            return Verdict("invalid", first.reason, first.cause)
        if not _error_label(first).isidentifier():
            return Verdict("invalid", "the exception's class has no plain name", "not_plain")
        for hash_seed in self._other_hash_seeds([given]):
            if _error_label(next(self._execute([given], hash_seed))) != _error_label(first):
                return Verdict("invalid", "the outcome differs between runs", "nondeterministic")
        return Verdict("valid", "ends in the same way each time", None, _error_label(first))

    def _confirm(self, returned: dict[str, Returned]) -> dict[str, Verdict]:
        """Run the inputs again in other processes, where they must give the same results."""
        verdicts = {
            given: Verdict("invalid", _ADDRESS, "nondeterministic")
            for given in self._showing_an_address(list(returned))
        }
        for hash_seed in self._other_hash_seeds(list(returned)):
            left = [given for given in returned if given not in verdicts]
            for given, again in zip(left, self._execute(left, hash_seed), strict=True):
                if isinstance(again, Failed) and again.cause == "timeout":
                    verdicts[given] = Verdict("invalid", again.reason, again.cause)
                elif not _returns(again, returned[given].value):
                    reason = "the result differs between runs"
                    verdicts[given] = Verdict("invalid", reason, "nondeterministic")
        for given, result in returned.items():
            if given not in verdicts:
                literal = given if are_literal_arguments(given) else self._literal_stand_in(result)
                reason = "runs, and gives the same result each time"
                verdicts[given] = Verdict("valid", reason, None, result.text, literal)
        return verdicts

    def _showing_an_address(self, inputs: list[str]) -> list[str]:
        inputs = [given for given in inputs if addresses.SIGN not in given]
        if not inputs or (sources := addresses.watched("\n".join(self._sources))) is None:
            return []
        results = execute(
            self._pool, Calls(sources, tuple(inputs), self._may_share(inputs)), self._limits
        )
        return [
            given
            for given, result in zip(inputs, results, strict=True)
            if isinstance(result, Failed) and result.exception == addresses.EXCEPTION
        ]

    def _other_hash_seeds(self, inputs: list[str]) -> range:
        hashing_matters = may_depend_on_hashing(*self._trees, *map(parse_argument_list, inputs))
        return range(1, HASH_SEEDS if hashing_matters else 2)

    def _literal_stand_in(self, result: Returned) -> str | None:
        """Return the input as a literal, if the program gives the same result for it.

        It may not, because a literal loses aliasing and subclasses.
        """
        literal = result.literal_input
        if not (literal and are_literal_arguments(literal)):
            return None
        return literal if _returns(next(self.run([literal])), result.value) else None

    def _execute(self, inputs: Sequence[str], hash_seed: int = 0) -> Iterator[Returned | Failed]:
        calls = Calls(self._sources, tuple(inputs), self._may_share(inputs))
        return execute(self._pool, calls, self._limits, hash_seed)

    def _may_share(self, inputs: Sequence[str]) -> bool:
        return self._keeps_no_state and all(map(are_literal_arguments, inputs))


def _error_label(result: Returned | Failed) -> str:
    return "NoError" if isinstance(result, Returned) else result.exception or ""


def _returns(result: Returned | Failed, expected: object) -> bool:
    return isinstance(result, Returned) and same(result.value, expected)
