"""A step of self-play in numbers. `docs/metrics.md` says what each one means."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from azr.selfplay.archive import Archive, Entry
from azr.selfplay.played import PROPOSE, REFUSED, SOLVE, Played, Proposal
from azr.selfplay.samples import Row
from azr.types import Metrics


def step_metrics(played: Played, rows: Sequence[Row], archive: Archive) -> Metrics:
    values: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        for name, value in _of_reply(row):
            values[name].append(value)
    for proposal in played.proposals:
        if not archive.buffers[proposal.kind].kind.borrows_programs:
            for name, value in _of_program(proposal):
                values[name].append(value)
    for attempt in played.attempts:
        if attempt.likelihood is not None:
            values[f"{SOLVE}/{attempt.entry.kind}/likelihood"].append(attempt.likelihood)
    means = {name: fmean(each) for name, each in values.items()}
    return means | _counts(played, rows)


def archive_metrics(archive: Archive, new: Sequence[Entry]) -> Metrics:
    metrics: Metrics = {}
    for kind, buffer in archive.buffers.items():
        tasks = [entry.task for entry in new if entry.kind == kind]
        metrics[f"{PROPOSE}/{kind}/new"] = len(tasks)
        if composites := sum(task.own_part is not None for task in tasks):
            metrics[f"{PROPOSE}/{kind}/composite"] = composites
        metrics[f"buffer/{kind}/tasks"] = len(buffer)
        metrics[f"buffer/{kind}/shapes"] = len(buffer.shapes)
    return metrics


def _of_reply(row: Row) -> Iterator[tuple[str, float]]:
    role, prefix = row["role"], f"{row['role']}/{row['kind']}"
    if row["verdict"] != "error":
        success = "valid" if role == PROPOSE else "correct"
        yield f"{prefix}/{success}", row["verdict"] == success
        yield f"{prefix}/tokens", row["tokens"]
        yield f"{prefix}/cut_off", row.get("cause") == "cut_off"
    if row["reward"] is not None:
        yield f"{prefix}/reward", row["reward"]
    yield from ((f"{prefix}/{term}", raw) for term, raw in row.get("intrinsic", {}).items())
    yield from ((f"{prefix}/{name}", figure) for name, figure in row.get("figures", {}).items())
    if row.get("on_topic") is not None:
        yield "propose/on_topic", row["on_topic"]
    if row.get("solve_rate") is not None:
        yield "propose/guessable", row["guessable"]
    if role == SOLVE:
        yield "solve/graded", row["verdict"] in ("correct", "wrong")
    if "unaided" in row:
        yield "frame/unaided", row["unaided"]
        yield f"{role}/unaided", row["unaided"]


def _of_program(proposal: Proposal) -> Iterator[tuple[str, float]]:
    yield "propose/novelty", proposal.is_new
    if proposal.task:
        yield "propose/trivial", bool(proposal.entry and proposal.entry.profile.is_trivial)
    if proposal.is_new:
        yield "propose/grown", proposal.commission.brief.base is not None
    if proposal.entry and proposal.is_new and proposal.entry.profile.size:
        yield "propose/program_size", proposal.entry.profile.size


def _counts(played: Played, rows: Sequence[Row]) -> Metrics:
    attempts = [*played.attempts, *played.hindsight]
    labels = [attempt.labels for attempt in attempts if attempt.labels]
    faults = sum(row["verdict"] == "error" and row.get("cause") != REFUSED for row in rows)
    faults += sum(s.grade.verdict.verdict == "error" for a in attempts for s in a.estimates)
    counts: Metrics = {
        "sandbox/faults": faults + sum(each.has_fault for each in labels),
        "solve/labels": sum(len(each.made) + len(each.direct) for each in labels),
        "solve/hindsight": len(played.hindsight),
    }
    if any(attempt.answers for attempt in attempts):
        counts["solve/mixed_groups"] = sum(0 < (a.sampled_rate or 0) < 1 for a in attempts)
    refused = [proposal for proposal in played.proposals if not proposal.is_new]
    causes = Counter(p.refusal or p.sample.grade.verdict.cause for p in refused)
    return counts | {f"rejected/{cause}": count for cause, count in causes.items()}
