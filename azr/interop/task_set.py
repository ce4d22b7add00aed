"""A run's tasks for other trainers: their prompts, and the score of a raw reply. No torch."""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

from azr.config.schema import PromptConfig, SelfPlayConfig
from azr.errors import RejectedError, UserError
from azr.prompts.endpoint import content_of, endpoint_prompts
from azr.prompts.styles import Style
from azr.tasks.kind import DomainKind
from azr.tasks.questions import ask_solver
from azr.tasks.registry import KINDS, make_kinds
from azr.tasks.seeds import read_sound_seeds, seed_files
from azr.tasks.task import Task
from azr_sandbox import SandboxError, Verifier
from azr_sandbox.rewards import shared_sandbox, text_of

STYLES = ("direct", "think", "plain")
_COLUMNS = ("kind", "program", "inputs", "outputs", "message", "data", "style")


class TaskSet:
    """Gives the prompts for stored tasks, and scores raw replies to them as training does.

        tasks = azr.TaskSet("runs/quick-default")
        row = tasks.prompts()[0]
        print(row["prompt"], tasks.score(row, "```input\\nf('abc')\\n```"))

    `source` is a run, a seed file or a folder of them. Scoring needs none. `style` is `direct`,
    `think` or `plain`. Name any kinds of your own in `kinds`, as in `selfplay.kinds`, and give them
    their `options`. Without `sandbox`, each process starts one and reuses it.
    """

    def __init__(
        self,
        source: str | Path | None = None,
        style: str = "direct",
        kinds: Sequence[str] = (),
        options: Mapping[str, str] | None = None,
        sandbox: Verifier | None = None,
    ) -> None:
        self._source, self._style, self._sandbox = source, _style(style), sandbox
        names = list(dict.fromkeys([*KINDS, *kinds]))
        self._kinds = {kind.name: kind for kind in make_kinds(SelfPlayConfig(names), options)}

    def prompts(self) -> list[dict[str, Any]]:
        """Return a row for each task. Its `prompt` is chat messages, or text in the plain style."""
        return [self.row(kind, task) for kind, task in self._tasks()]

    def row(self, kind: str, task: Task) -> dict[str, Any]:
        """Return one task's row, with the same columns for every kind."""
        prompt = content_of(self._style.encode(ask_solver(self._kind(kind), task)))
        return {"prompt": prompt, "style": self._style.name} | columns_of(kind, task)

    def score(self, row: Mapping[str, Any], reply: str) -> float:
        """Return 1.0 if the reply to this row is right, and 0.0 if not.

        A failure of the sandbox raises SandboxError, and is never a zero. A kind that scores a
        group of answers together gets this one as a group of its own.
        """
        kind, task = self._kind(row["kind"]), _task_of(row)
        style, question = _style(row.get("style") or self._style.name), ask_solver(kind, task)
        for stop in style.stop(question):  # another trainer's sampler may have gone on
            before, found, _ = reply.partition(stop)
            reply = before + found
        try:
            answer = style.read(question, reply)
            ((verdict, credit),) = kind.score(task, [answer], self._sandbox or shared_sandbox())
        except RejectedError as rejection:
            verdict, credit = rejection.verdict, 0.0
        if verdict.verdict == "error":
            raise (SandboxError if verdict.cause == "sandbox" else ValueError)(verdict.reason)
        return credit

    def trl_reward(self, completions: Sequence[Any], **columns: Any) -> list[float]:
        """Score a batch for TRL, which passes the data set's columns as keywords."""

        def score(index: int) -> float:
            row = {name: columns[name][index] for name in _COLUMNS if name in columns}
            return self.score(row, text_of(completions[index]))

        with ThreadPoolExecutor((self._sandbox or shared_sandbox()).workers) as threads:
            return list(threads.map(score, range(len(completions))))

    def can_grade(self, kind: str, task: Task) -> bool:
        """Whether a reply to this task can be scored alone, as it cannot if a vote decides."""
        return not self.knows(kind) or self._kinds[kind].can_grade(task)

    def knows(self, kind: str) -> bool:
        """Whether this is a built-in kind, or one of those in `kinds`."""
        return kind in self._kinds

    def _kind(self, name: str) -> DomainKind:
        if not self.knows(name):
            raise UserError(f"There is no task kind {name!r}. Name its class in `kinds`.")
        return self._kinds[name]

    def _tasks(self) -> Iterator[tuple[str, Task]]:
        if self._source is None:
            raise UserError("This TaskSet has no source: give it a run, or a seed file.")
        path = Path(self._source).expanduser()
        if not path.exists():
            raise UserError(f"There is no run or seed file at {path}.")
        for file in seed_files([str(path / "buffers" if (path / "run.json").exists() else path)]):
            for seed in read_sound_seeds(file, list(self._kinds.values())):
                if not (seed.written and (all(seed.written.outputs) or seed.written.data)):
                    raise UserError(
                        f"{file}, line {seed.line} has no output. `azr check --output` adds it."
                    )
                yield from (pair for pair in seed.meant.items() if self.can_grade(*pair))


def columns_of(kind: str, task: Task) -> dict[str, Any]:
    """Return a task as a table's row. `data` is JSON text, since its layout differs by task."""
    return {
        "task_id": task.id,
        "kind": kind,
        "step": task.step,
        "program": task.program,
        "inputs": list(task.inputs),
        "outputs": list(task.outputs),
        "message": task.message,
        "data": json.dumps(task.data) if task.data else None,
    }


def _task_of(row: Mapping[str, Any]) -> Task:
    # A row that went through pandas has arrays for lists, and NaN for None.
    fields = {name: list(row[name]) for name in ("inputs", "outputs") if row.get(name) is not None}
    texts = {name: value for name, value in row.items() if isinstance(value, str | Mapping)}
    return Task.from_row(texts | fields)


@lru_cache
def _style(name: str) -> Style:
    if name not in STYLES:
        raise UserError(f"The style must be one of {', '.join(STYLES)}, not {name!r}.")
    return endpoint_prompts(PromptConfig(style=name)).style
