"""A verifier for one piece of work, which asks the sandbox nothing twice."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from azr_sandbox import Verdict, Verifier
from azr_sandbox.rows import Row
from azr_sandbox.study import Findings, Study


def remembering(verifier: Verifier, verdicts: dict[Row, Verdict] | None = None) -> Verifier:
    """Let kinds verify one draft at a time, and still have the sandbox run many in one call.

    It reads and adds to `verdicts`, which can carry them on to another process.
    """
    return cast(Verifier, _Remembering(verifier, {} if verdicts is None else verdicts))


class _Remembering:
    def __init__(self, verifier: Verifier, verdicts: dict[Row, Verdict]) -> None:
        self._verifier, self._verdicts = verifier, verdicts
        self._findings: dict[tuple[str, str], tuple[Study, Findings]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._verifier, name)

    def grade(self, row: Row | Mapping[str, Any]) -> Verdict:
        row = row if isinstance(row, Row) else Row.from_mapping(row)
        if row not in self._verdicts or self._verdicts[row].verdict == "error":
            self._verdicts[row] = self._verifier.grade(row)
        return self._verdicts[row]

    def validate(self, program: str, inputs: Sequence[str], enough: int) -> dict[str, Verdict]:
        known = {given: self._verdicts.get(Row("run", program, (given,))) for given in inputs}
        verdicts = {given: verdict for given, verdict in known.items() if verdict}
        if len(verdicts) < len(known):
            verdicts = self._verifier.validate(program, inputs, enough)
            self._note(program, verdicts)
        return verdicts

    def study(self, study: Study) -> Findings:
        """Answer from an earlier study of the same call, unless that one found out less."""
        earlier, findings = self._findings.get((study.program, study.input), (study, None))
        is_less = earlier.profile < study.profile or len(earlier.others) < len(study.others)
        if findings is None or is_less:
            findings = self._verifier.study(study)
            self._findings[study.program, study.input] = study, findings
            self._note(study.program, findings.verdicts)
        return findings

    def _note(self, program: str, verdicts: Mapping[str, Verdict]) -> None:
        self._verdicts |= {Row("run", program, (given,)): v for given, v in verdicts.items()}
