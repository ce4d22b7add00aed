"""Responses that were made elsewhere: rows `{id, responses}`."""

from pathlib import Path

from azr.data.records import Record, read_file
from azr.errors import UserError
from azr.evaluation.benchmarks import BenchmarkSetup, expand, first_problems, load_problems
from azr.evaluation.evaluator import Responses
from azr.evaluation.folder import EvalFolder
from azr.graders.problem import Problem


class SavedResponses:
    """Serves responses from a file. `benchmarks` holds the problems that they answer."""

    def __init__(self, setup: BenchmarkSetup, source: Path) -> None:
        config = setup.config
        self._responses: dict[tuple[str, str], Responses] = {}
        self.benchmarks: dict[str, list[Problem]] = {}
        for name in expand(config.benchmarks, config.data, ""):
            records = read_file(EvalFolder(source).file(name) if source.is_dir() else source)
            problems = load_problems(name, setup)
            self._match(name, records, problems)
            answered = [problem for problem in problems if (name, problem.id) in self._responses]
            self.benchmarks[name] = first_problems(name, answered, config.limit)

    async def __call__(self, benchmark: str, problem: Problem) -> Responses:
        return self._responses[benchmark, problem.id]

    def _match(self, name: str, records: list[Record], problems: list[Problem]) -> None:
        ids = {p.alias: p.id for p in problems} | {p.id: p.id for p in problems}
        places: dict[str, str] = {}
        for record in records:
            given = record.text("id", "task_id", "unique_id")
            if (id := ids.get(given)) is None:
                raise record.error(
                    f"{name} has no problem {given!r:.60}; its ids look like {problems[0].id!r}"
                )
            if places.setdefault(id, record.place) != record.place:
                raise UserError(
                    f"{record.place}: the id {given} is also that of {places[id]}. "
                    "Put all of a problem's responses in one row."
                )
            self._responses[name, id] = _responses(record)


def _responses(record: Record) -> Responses:
    is_single = record.get("responses") is None and record.get("response") is not None
    responses = [record.text("response")] if is_single else record.texts("responses")
    cut_off = record.select((), lists=("cut_off",)).get("cut_off")
    if not responses:
        raise record.error("the list of responses is empty")
    if isinstance(cut_off, list) and len(cut_off) == len(responses):
        return responses, [bool(cut) for cut in cut_off]
    return responses, None
