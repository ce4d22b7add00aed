"""A step's replies as rows for `samples/`, which people read."""

from collections.abc import Iterator, Sequence
from typing import Any

from azr.config.schema import SelfPlayConfig
from azr.prompts.endpoint import EndpointReply
from azr.prompts.question import Question
from azr.prompts.styles import Style, ThinkStyle
from azr.selfplay.played import PROPOSE, Played, group_of
from azr.selfplay.rewards import answer_reward
from azr.tasks.kind import DomainKind
from azr.tasks.task import Task
from azr.types import Reply
from azr_sandbox.replies.layout import answer_block

Row = dict[str, Any]


def sample_rows(played: Played, rules: SelfPlayConfig) -> Iterator[Row]:
    for proposal in played.proposals:
        grade = proposal.sample.grade
        yield {
            "role": PROPOSE,
            "kind": proposal.kind,
            "group": proposal.commission.group,
            "reward": proposal.reward,
            **grade.notes,
            **grade.verdict.to_dict(),
            "shared_ids": [entry.task.id for entry in proposal.new_entries[1:]],
            "refusal": proposal.refusal,
            "new": proposal.is_new,
            "solve_rate": proposal.solve_rate,
            "guess_rate": proposal.guess_rate,
            "guessable": proposal.is_guessable,
            "intrinsic": proposal.intrinsic,
        }
    for attempt in played.attempts:
        for role, samples in attempt.by_role.items():
            for sample in samples:
                reward = answer_reward(sample, rules)
                yield {
                    "role": role,
                    "kind": attempt.entry.kind,
                    "group": group_of(role, attempt.assignment.group),
                    "reward": reward,
                    **sample.grade.notes,
                    **sample.grade.verdict.to_dict(),
                    "correct": None if reward is None else sample.grade.credit >= 1,
                }


def notes_on(
    style: Style,
    kind: DomainKind,
    question: Question[Any],
    replies: Sequence[Reply],
    tasks: Sequence[Task | None],
    is_answer: bool,
) -> Iterator[Row]:
    """Yield the part of each reply's row that needs the tokenizer or the kind."""
    prompt = style.encoder.decode(style.encode(question))
    described = {task: _describe(kind, task) for task in set(tasks) if task}
    for reply, task in zip(replies, tasks, strict=True):
        row: Row = {"task_id": task and task.id, "prompt": prompt, "reply": reply.text}
        row |= {"tokens": len(reply.tokens), "task": task and described[task]}
        if is_answer:
            row["response"] = style.response(question, reply.text)
        if question.hint:
            row["hint"] = question.hint
        if isinstance(style, ThinkStyle):
            given = (reply.tokens[span.start : span.stop] for span in reply.given)
            row["written_for_it"] = list(map(style.encoder.decode, given))
            row["unaided"] = not reply.given and answer_block(reply.text) is not None
        if isinstance(reply, EndpointReply) and reply.sent:
            row["sent"] = dict(reply.sent)
        yield row


def _describe(kind: DomainKind, task: Task) -> Row:
    parts = ("program", "inputs", "outputs", "message", "step", "source")
    row = {part: getattr(task, part) for part in parts}
    if text := kind.describe(task):
        return row | {"data": task.data, "text": text}
    return row | {"data": task.data} if task.data else row
