"""Responses that were made elsewhere: rows `{id, responses}`."""

from pathlib import Path

from azr.data.records import Record, read_file
from azr.errors import UserError
from azr.evaluation.benchmarks import BenchmarkSetup, expand, first_problems, load_problems
from azr.evaluation.evaluator import Responses
from azr.evaluation.folder import EvalFolder
from azr.graders.problem import Problem
from azr.types import Progress


class SavedResponses:
    """Serves responses from a file. `benchmarks` holds the problems that they answer."""

    def __init__(self, setup: BenchmarkSetup, source: Path) -> None:
        config, self._source = setup.config, source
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

    def is_void(self, benchmark: str, problem: Problem) -> bool:
        return True  # the file has them all

    def make_room_in(self, folder: EvalFolder, progress: Progress) -> None:
        """Refuse a folder that has another file's scores. Keep those of this file as it was."""
        is_edited = False
        for name, problems in self.benchmarks.items():
            if self._source.resolve() in (folder.path.resolve(), folder.file(name).resolve()):
                raise UserError(f"output={folder.path} would overwrite the responses.")
            settings = folder.results().get(name, {}).get("settings") or folder.settings() or {}
            held = {row["id"]: row["responses"] for row in folder.stored_rows(name)}
            new = {problem.id: self._responses[name, problem.id].texts for problem in problems}
            if "responses" not in settings or not held or held == new:
                continue
            if settings["responses"] != str(self._source.resolve()):
                raise UserError(
                    f"output={folder.path} holds the scores of responses={settings['responses']} "
                    f"on {name}. Choose another folder."
                )
            is_edited |= any(new.get(id) != texts for id, texts in held.items())
        if is_edited:
            progress.warn(
                f"The responses are not those that were scored in {folder.path} before. "
                f"The earlier scores are now in {folder.set_aside()}."
            )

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
    is_single = record.get("responses") is None and "response" in map(str.lower, record.fields)
    if is_single:  # a table writes an empty response as an empty cell
        responses = ["" if record.get("response") is None else record.text("response")]
    else:
        responses = record.texts("responses")
    cut_off = record.select((), lists=("cut_off",)).get("cut_off")
    if not responses:
        raise record.error("the list of responses is empty")
    if isinstance(cut_off, list) and len(cut_off) == len(responses):
        return Responses(responses, [bool(cut) for cut in cut_off])
    return Responses(responses)
