"""Tells what an endpoint's reply is: an answer, a failure, or the refusal of a part of the request.

Servers agree on the layout of an answer, and on little else.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from azr_sandbox.replies.layout import with_reasoning

# Finish reasons. Any other is taken for a failure, since servers keep adding their own.
_ENDED = re.compile(
    r"stop(ped|_sequence)?|eos(_token)?|end(_turn)?|completed?|finish(ed)?|normal"
    r"|tool_(calls|use)|function_call",
    re.IGNORECASE,
)
_CUT_OFF = re.compile(r"(model_)?length|max_\w*tokens|\w*context\w*|repetition", re.IGNORECASE)
_FILTERED = re.compile(
    r"\w*filter.*|safety|sensitive|recitation|prohibited_content|refusal", re.IGNORECASE
)

# What a request can do without, the least missed first.
_DISPENSABLE = ("top_p", "seed", "stop", "temperature")
_LIMITS = ("max_tokens", "max_completion_tokens")
_UNKNOWN = re.compile(
    r"unsupported|(not|n't) (be )?(support|allow|permit|accept)|unknown|unrecogni|unexpected"
    r"|forbidden|deprecated|instead",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"too (large|long|big|high)|context|exceed|at most|less than|maximum|range", re.IGNORECASE
)


def failure_in(reply: Any) -> str | None:
    """Say what went wrong on the server, if a reply with status 200 holds no answer."""
    match reply:
        case {"error": error} if error:
            return message_of(error)
        case {"choices": [{"error": error}, *_]} if error:
            return message_of(error)
        case {"object": "error"}:
            return message_of(reply)
        case {"choices": [] | None}:
            return "its reply has no choices"
        case {"choices": [dict(), *_]} if is_failure(answer := answer_in(reply)):
            return f"its reply ended with the finish reason {answer['finish']!r:.60}"
    return None


def answer_in(reply: Mapping[str, Any]) -> dict[str, Any]:
    """Return `text`, `finish` and `tokens`, and `reasoning` if that came apart from the text."""
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    message = choice.get("message") or {"content": choice.get("text")}
    content = message.get("content") or message.get("refusal") or ""
    parts = content if isinstance(content, list) else [content]
    thoughts = [part for part in parts if _is_thought(part)]
    answer = {
        "text": _text_of([part for part in parts if not _is_thought(part)]),
        "finish": choice.get("finish_reason"),
        "tokens": usage.get("completion_tokens") or 1,
    }
    fields = ("reasoning_content", "reasoning", "thinking", "reasoning_details")
    reasoning = next(filter(None, map(_text_of, [*map(message.get, fields), thoughts])), "")
    # Hosted models count their reasoning, but do not show it.
    if reasoning or (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"):
        answer["reasoning"] = reasoning
    return answer


def is_failure(answer: Mapping[str, Any]) -> bool:
    if not (finish := answer["finish"]):  # some servers never give one
        return not answer["text"]
    return not any(kind.fullmatch(str(finish)) for kind in (_ENDED, _CUT_OFF, _FILTERED))


def is_cut_off(answer: Mapping[str, Any]) -> bool:
    return bool(_CUT_OFF.fullmatch(str(answer["finish"])))


def is_filtered(answer: Mapping[str, Any]) -> bool:
    return bool(_FILTERED.fullmatch(str(answer["finish"])))


def whole_text(content: str, reasoning: str | None, stop: Collection[str]) -> str:
    """Put a reply together as a local model would have written it, reasoning first."""
    is_thinking = "</answer>" in stop  # the think style, whose prompt has opened the reasoning
    if reasoning is not None and "</think>" not in content:
        # A model that reasons about our format names the tag, which would end its reasoning there.
        content = with_reasoning(content, {"reasoning": reasoning.replace("</think>", "[/think]")})
        if is_thinking and "</think>" not in content:
            content = f"</think>{content}"
    return content.lstrip().removeprefix("<think>") if is_thinking else content


def message_of(error: Any) -> str:
    """Flatten an error of any layout into a line, without its echo of the request."""
    if isinstance(error, Mapping):
        keys = [key for key in error if key not in ("input", "body", "object", "url")]
        error = [error[key] for key in sorted(keys, key=lambda key: key != "message")]
    if isinstance(error, list):
        return "; ".join(filter(None, map(message_of, error)))
    return "" if error is None else " ".join(str(error).split())


def refused_parameter(message: str, sent: Collection[str]) -> str | None:
    """Return the parameter that a refusal names, unless what it refuses is the length."""
    named = [name for name in (*_DISPENSABLE, *_LIMITS) if re.search(rf"\b{name}\b", message)]
    # Under its other name, a limit that is only too high might be ignored and not refused.
    has_number = re.search(r"\d", message)
    is_unknown = not _TOO_LONG.search(message) and (_UNKNOWN.search(message) or not has_number)
    return next((n for n in named if n in sent and (n in _DISPENSABLE or is_unknown)), None)


def _is_thought(part: Any) -> bool:
    kinds = ("thinking", "reasoning", "redacted_thinking")
    return isinstance(part, Mapping) and part.get("type") in kinds


def _text_of(part: Any) -> str:
    if isinstance(part, list):
        return "".join(map(_text_of, part))
    if isinstance(part, Mapping):
        return _text_of([part.get(key) for key in ("text", "thinking", "reasoning", "summary")])
    return part if isinstance(part, str) else ""
