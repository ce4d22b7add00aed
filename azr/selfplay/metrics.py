"""A step of self-play in numbers. `docs/metrics.md` says what each one means."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from azr.episode import Metrics
from azr.selfplay.buffer import Buffer
from azr.selfplay.proposing import Proposal
from azr.selfplay.solving import Posed
from azr.tasks.player import Attempt
from azr.tasks.shape import size_of
from azr.tasks.styles import Style, ThinkStyle
from azr.tasks.task import Task
from azr_sandbox.replies.layout import answer_block


def describe(
    group: str, attempt: Attempt, task: Task | None, reward: float | None, style: Style
) -> dict[str, Any]:
    """One reply, as `samples/` holds it."""
    role, kind, *_ = group.split("/")
    parts = ("program", "inputs", "outputs", "message", "step")
    sample: dict[str, Any] = {
        "role": role,
        "kind": kind,
        "group": group,
        "reward": reward,
        "reply": attempt.reply.text,
        "tokens": len(attempt.reply.tokens),
        "task": task and {part: getattr(task, part) for part in parts},
    }
    if isinstance(style, ThinkStyle):
        reply = attempt.reply
        sample["written_for_it"] = [
            style.encoder.decode(reply.tokens[span.start : span.stop]) for span in reply.given
        ]
        sample["unaided"] = not reply.given and answer_block(reply.text) is not None
    return sample | attempt.verdict.to_dict()


def measure(
    samples: Sequence[dict[str, Any]],
    proposals: Sequence[Proposal],
    posed: Sequence[Posed],
    buffers: Sequence[Buffer],
) -> Metrics:
    metrics: Metrics = {
        "sandbox/faults": sum(s["verdict"] == "error" for s in samples)
        + sum(a.verdict.verdict == "error" for one in posed for a in one.estimates)
        + sum(one.lost_variants for one in posed),
        "solve/labels": sum(len(one.labels) for one in posed),
    }
    for buffer in buffers:
        kind = buffer.kind.name
        for role, success in (("propose", "valid"), ("solve", "correct")):
            scored = [
                s
                for s in samples
                if (s["role"], s["kind"]) == (role, kind) and s["reward"] is not None
            ]
            if scored:
                metrics[f"{role}/{kind}/{success}"] = fmean(s["verdict"] == success for s in scored)
                metrics[f"{role}/{kind}/reward"] = fmean(s["reward"] for s in scored)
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
        for term in measured[0] if measured else ():
            metrics[f"propose/{kind}/{term}"] = fmean(raw[term] for raw in measured)
        if composites := sum(task.own_part is not None for task in new):
            metrics[f"propose/{kind}/composite"] = composites
    if judged := [s["guessable"] for s in samples if s.get("solve_rate") is not None]:
        metrics["propose/guessable"] = fmean(judged)
    metrics |= _signal(samples, posed)
    metrics |= _exploration([p for p in proposals if p.buffer.kind.writes_programs])
    causes = Counter(p.refusal or p.attempt.verdict.cause for p in proposals if not p.is_new)
    return metrics | {f"rejected/{cause}": count for cause, count in causes.items()}


def _signal(samples: Sequence[dict[str, Any]], posed: Sequence[Posed]) -> Metrics:
    """Whether the replies give RL anything to learn from."""
    answers = [sample for sample in samples if sample["role"] == "solve"]
    proposals = [sample for sample in samples if sample["role"] == "propose"]
    metrics: Metrics = {}
    if answers:
        metrics["solve/graded"] = fmean(s["verdict"] in ("correct", "wrong") for s in answers)
        metrics["solve/mixed_groups"] = sum(0 < (one.solve_rate or 0) < 1 for one in posed)
    for name, replies in (("frame", samples), ("propose", proposals), ("solve", answers)):
        if replies and "unaided" in replies[0]:
            metrics[f"{name}/unaided"] = fmean(sample["unaided"] for sample in replies)
    return metrics


def _exploration(proposals: Sequence[Proposal]) -> Metrics:
    """Over the kinds whose proposer writes a program."""
    metrics: Metrics = {}
    if proposals:
        metrics["propose/novelty"] = fmean(p.is_new for p in proposals)
    if valid := [p for p in proposals if p.task]:
        metrics["propose/trivial"] = fmean(p.is_trivial for p in valid)
    if new := [p.task for p in proposals if p.task and p.is_new]:
        metrics["propose/program_size"] = fmean(size_of(task.program) for task in new)
    return metrics
