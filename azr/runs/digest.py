"""A step's samples in brief, for the report and the trackers: a row for each task."""

from collections import Counter
from statistics import fmean
from typing import Any

_ANSWERS = 4
_PROGRAM_CHARACTERS, _ANSWER_CHARACTERS = 2000, 300
_PROMPT_CHARACTERS = 6000


def digest(step: int, samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a row for each answered task, with its commonest answers and a right one first."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for sample in samples:
        if isinstance(sample.get("correct"), bool) and "group" in sample:
            groups.setdefault(f"{sample.get('environment')}:{sample['group']}", []).append(sample)
    proposals = {
        id: sample
        for sample in reversed(samples)
        if sample.get("role") == "propose" and sample.get("task_id")
        for id in (sample["task_id"], *sample.get("shared_ids", ()))
    }
    return [
        {"step": step}
        | _task(group[0])
        | _prompts(group[0], proposals)
        | _answers(group)
        | _traces(group)
        for group in groups.values()
    ]


def _prompts(sample: dict[str, Any], proposals: dict[str, dict[str, Any]]) -> dict[str, str]:
    """Return a task's id and its prompt, with the proposer's if this step proposed it."""
    found = {"task_id": sample.get("task_id"), "prompt": sample.get("prompt")}
    found["proposer_prompt"] = proposals.get(str(found["task_id"]), {}).get("prompt")
    return {name: _clipped(text, _PROMPT_CHARACTERS) for name, text in found.items() if text}


def _task(sample: dict[str, Any]) -> dict[str, Any]:
    kind = str(sample.get("kind") or sample.get("environment"))
    if not isinstance(task := sample.get("task"), dict):
        return {"kind": kind, "question": _clipped(sample.get("question", ""), _PROGRAM_CHARACTERS)}
    origin = {"kind": kind, "proposed": task["step"], "source": task.get("source")}
    if "text" in task:  # it is not Python
        return origin | {"question": _clipped(task["text"], _PROGRAM_CHARACTERS)}
    pairs = zip(task["inputs"], task["outputs"], strict=True)
    return origin | {
        "program": _clipped(task["program"], _PROGRAM_CHARACTERS),
        "pairs": [[_clipped(part, _ANSWER_CHARACTERS) for part in pair] for pair in pairs],
    }


def _answers(group: list[dict[str, Any]]) -> dict[str, Any]:
    counts = Counter((s["correct"], str(s.get("response", s.get("reply", "")))) for s in group)
    ranked = [answer for answer, _ in counts.most_common()]
    right = [answer for answer in ranked if answer[0]][:1]
    shown = list(dict.fromkeys(right + ranked))[:_ANSWERS]
    return {
        "solve_rate": round(fmean(sample["correct"] for sample in group), 3),
        # The end of a reply holds its answer.
        "answers": [
            {"text": _clipped(text.strip()[::-1], _ANSWER_CHARACTERS)[::-1], "correct": correct}
            | {"count": counts[correct, text]}
            for correct, text in shown
        ],
    }


def _traces(group: list[dict[str, Any]]) -> dict[str, Any]:
    """Return a wrong trace with the right one, if the group has such a pair."""
    for sample in group:
        if sample.get("right_trace") and not sample["correct"]:
            pair = {
                "wrong": sample.get("hint", "") + sample["reply"],
                "right": sample["right_trace"],
            }
            return {
                "traces": {k: _clipped(v.strip(), _PROGRAM_CHARACTERS) for k, v in pair.items()}
            }
    return {}


def _clipped(text: object, length: int) -> str:
    return str(text) if len(str(text)) <= length else f"{str(text)[: length - 1]}…"
