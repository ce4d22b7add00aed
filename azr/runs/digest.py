"""A step's samples in brief, for the report and the trackers: a row for each task."""

import json
from collections import Counter
from statistics import fmean
from typing import Any

from azr.plugins import is_import_path

_ANSWERS, _OWN_GROUPS = 4, 64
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
    return _of_own_environments(step, samples) + [
        {"step": step}
        | _task(group[0])
        | _prompts(group[0], proposals)
        | _answers(group)
        | _traces(group)
        for group in groups.values()
    ]


def _of_own_environments(step: int, samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A user's rows may hold anything. Those with one group, or else one prompt, go together."""
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for number, sample in enumerate(samples):
        is_graded = isinstance(sample.get("correct"), bool) and "group" in sample
        if is_import_path(name := str(sample.get("environment"))) and not is_graded:
            key = sample.get("group", sample.get("prompt", number))
            groups.setdefault((name.rpartition(":")[2], str(key)), []).append(sample)
    return [
        {"step": step, "kind": name, "answers": list(map(_own_answer, group[:_ANSWERS]))}
        | {"question": _clipped(group[0].get("prompt", ""), _PROGRAM_CHARACTERS)}
        for (name, _), group in list(groups.items())[:_OWN_GROUPS]
    ]


def _own_answer(sample: dict[str, Any]) -> dict[str, Any]:
    reward, shown = sample.get("reward"), ("step", "environment", "group", "prompt", "reward")
    rest = {name: value for name, value in sample.items() if name not in shown}
    text = (
        rest["reply"]
        if rest.keys() == {"reply"}
        else json.dumps(rest, ensure_ascii=False, default=str)
    )
    mark = f"{reward:.3g}" if isinstance(reward, int | float) else None
    return {"text": _clipped(text, _ANSWER_CHARACTERS), "reward": mark}


def _prompts(sample: dict[str, Any], proposals: dict[str, dict[str, Any]]) -> dict[str, str]:
    """Return a task's id and its prompt, with the proposer's if this step proposed it."""
    found = {"task_id": sample.get("task_id"), "prompt": sample.get("prompt")}
    found["proposer_prompt"] = proposals.get(str(found["task_id"]), {}).get("prompt")
    return {name: _clipped(text, _PROMPT_CHARACTERS) for name, text in found.items() if text}


def _task(sample: dict[str, Any]) -> dict[str, Any]:
    kind = str(sample.get("kind") or sample.get("environment"))
    if not isinstance(task := sample.get("task"), dict):
        return {
            "kind": kind,
            "question": _clipped(
                sample.get("question", sample.get("prompt", "")), _PROGRAM_CHARACTERS
            ),
        }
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
