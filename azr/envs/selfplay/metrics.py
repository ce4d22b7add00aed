"""A step of self-play in numbers. `docs/metrics.md` says what each one means."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.proposal import Proposal
from azr.envs.selfplay.sampling import REFUSED, GradedSample
from azr.envs.selfplay.solver import SolverGroup
from azr.prompts.endpoint import EndpointReply
from azr.prompts.styles import Style, ThinkStyle
from azr.tasks.domain import DomainKind
from azr.tasks.kind import PYTHON, TaskKind
from azr.domains.python.shape import size_of
from azr.tasks.task import Task
from azr.types import Metrics
from azr_sandbox.replies.layout import answer_block


def describe_proposal(proposal: Proposal, style: Style) -> dict[str, Any]:
    """Return a proposal's row for `samples/`."""
    row = {"role": "propose", "kind": proposal.buffer.kind.name, "group": proposal.group}
    row |= _describe(proposal.buffer.kind, proposal.sample, proposal.task, proposal.reward, style)
    return row | {
        "shared_ids": [task.id for task in proposal.shared.values()],
        "refusal": proposal.refusal,
        "new": proposal.is_new,
        "solve_rate": proposal.solve_rate,
        "guess_rate": proposal.guess_rate,
        "guessable": proposal.is_guessable,
        "intrinsic": proposal.intrinsic,
    }


def describe_answer(
    group: SolverGroup, sample: GradedSample, reward: float | None, style: Style
) -> dict[str, Any]:
    """Return an answer's row for `samples/`."""
    row: dict[str, Any] = {"role": "solve", "kind": group.buffer.kind.name, "group": group.name}
    row |= _describe(group.buffer.kind, sample, group.task, reward, style)
    row["correct"] = None if reward is None else sample.credit >= 1
    row["response"] = style.response(group.question, sample.reply.text)
    if group.question.hint:
        row["hint"] = group.question.hint
    return row


def _describe(
    kind: TaskKind, sample: GradedSample, task: Task | None, reward: float | None, style: Style
) -> dict[str, Any]:
    parts = ("program", "inputs", "outputs", "message", "step", "source")
    row: dict[str, Any] = {
        "reward": reward,
        "task_id": task and task.id,
        "prompt": style.encoder.decode(sample.prompt),
        "reply": sample.reply.text,
        "tokens": len(sample.reply.tokens),
        "task": task and {part: getattr(task, part) for part in parts},
    }
    if task and isinstance(kind, DomainKind):
        row["task"] |= {"data": task.data, "text": kind.describe(task)}
    if isinstance(style, ThinkStyle):
        reply = sample.reply
        row["written_for_it"] = [
            style.encoder.decode(reply.tokens[span.start : span.stop]) for span in reply.given
        ]
        row["unaided"] = not reply.given and answer_block(reply.text) is not None
    if isinstance(sample.reply, EndpointReply) and sample.reply.sent:
        row["sent"] = dict(sample.reply.sent)
    return row | sample.verdict.to_dict()


def step_metrics(
    samples: Sequence[dict[str, Any]],
    proposals: Sequence[Proposal],
    groups: Sequence[SolverGroup],
    buffers: Sequence[Buffer],
) -> Metrics:
    metrics: Metrics = {
        "sandbox/faults": sum(
            s["verdict"] == "error" and s.get("cause") != REFUSED for s in samples
        )
        + sum(a.verdict.verdict == "error" for group in groups for a in group.estimates)
        + sum(group.lost_variants for group in groups),
        "solve/labels": sum(len(group.labels) for group in groups),
        "solve/hindsight": sum(group.is_hindsight for group in groups),
    }
    for buffer in buffers:
        kind = buffer.kind.name
        for role, success in (("propose", "valid"), ("solve", "correct")):
            scored = [
                s
                for s in samples
                if (s["role"], s["kind"]) == (role, kind) and s["verdict"] != "error"
            ]
            if scored:
                metrics[f"{role}/{kind}/{success}"] = fmean(s["verdict"] == success for s in scored)
                if rewards := [s["reward"] for s in scored if s["reward"] is not None]:
                    metrics[f"{role}/{kind}/reward"] = fmean(rewards)
                metrics[f"{role}/{kind}/tokens"] = fmean(s["tokens"] for s in scored)
                metrics[f"{role}/{kind}/cut_off"] = fmean(
                    s.get("cause") == "cut_off" for s in scored
                )
        new = [p.task for p in proposals if p.buffer is buffer and p.task and p.is_new]
        new += [p.shared[buffer] for p in proposals if buffer in p.shared]
        metrics[f"propose/{kind}/new"] = len(new)
        metrics[f"buffer/{kind}/tasks"] = len(buffer)
        metrics[f"buffer/{kind}/shapes"] = buffer.distinct_shapes
        measured = [s["intrinsic"] for s in samples if s["kind"] == kind and s.get("intrinsic")]
        if measured:
            for term in measured[0]:
                metrics[f"propose/{kind}/{term}"] = fmean(raw[term] for raw in measured)
        if composites := sum(task.own_part is not None for task in new):
            metrics[f"propose/{kind}/composite"] = composites
    if judged := [s["guessable"] for s in samples if s.get("solve_rate") is not None]:
        metrics["propose/guessable"] = fmean(judged)
    metrics |= _signal(samples, groups)
    metrics |= _exploration([p for p in proposals if p.buffer.kind.writes_programs])
    causes = Counter(p.refusal or p.sample.verdict.cause for p in proposals if not p.is_new)
    return metrics | {f"rejected/{cause}": count for cause, count in causes.items()}


def _signal(samples: Sequence[dict[str, Any]], groups: Sequence[SolverGroup]) -> Metrics:
    """Measure whether the replies give RL anything to learn from."""
    answers = [sample for sample in samples if sample["role"] == "solve"]
    proposals = [sample for sample in samples if sample["role"] == "propose"]
    metrics: Metrics = {}
    if answers:
        metrics["solve/graded"] = fmean(s["verdict"] in ("correct", "wrong") for s in answers)
        metrics["solve/mixed_groups"] = sum(0 < (group.solve_rate or 0) < 1 for group in groups)
    for name, replies in (("frame", samples), ("propose", proposals), ("solve", answers)):
        if framed := [reply["unaided"] for reply in replies if "unaided" in reply]:
            metrics[f"{name}/unaided"] = fmean(framed)  # the two roles may differ in style
    return metrics


def _exploration(proposals: Sequence[Proposal]) -> Metrics:
    """Measure how new, how trivial and how large the proposed programs are."""
    metrics: Metrics = {}
    if proposals:
        metrics["propose/novelty"] = fmean(p.is_new for p in proposals)
    if valid := [p for p in proposals if p.task]:
        metrics["propose/trivial"] = fmean(p.is_trivial for p in valid)
    python = [p for p in proposals if p.buffer.kind.domain == PYTHON]
    if new := [p.task for p in python if p.task and p.is_new]:
        metrics["propose/program_size"] = fmean(size_of(task.program) for task in new)
    return metrics
