"""A user's own questions: plain rows, or verl's. `docs/datasets.md` gives the fields."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

from azr.config.validate import nearest
from azr.data.records import Record
from azr.errors import UserError
from azr.graders.code import Tests
from azr.graders.exact import exact_key, squad_key
from azr.graders.gym import gym_judge
from azr.graders.math_answers import has_box, last_boxes, read_math
from azr.graders.options import accepted_answers, with_options
from azr.graders.problem import Graders, Judge, Problem
from azr.plugins import is_import_path, load_plugin
from azr.prompts.question import Completion, Instruction, Question
from azr_sandbox.literals import read_value
from azr_sandbox.replies.layout import conclusion, with_reasoning
from azr_sandbox.replies.programs import read_function
from azr_sandbox.syntax import ParseError

_PROMPT_FIELDS = ("question", "problem", "prompt", "messages")
_BACKGROUND_FIELDS = ("body", "passage", "context")
_ANSWER_FIELDS = ("answer", "reward_model.ground_truth.target", "reward_model.ground_truth")
_WORKING_FIELDS = ("solution", "response", "completion", "extra_info.answer", "answer")
_REQUESTS = {
    "math": "\n\nReason step by step, and write the final answer in \\boxed{}.",
    "code": "\n\nGive the whole solution in a `python` block.",
    "reasoning_gym": "\n\nGive the final answer alone, or else write it in \\boxed{}.",
}
_NEXT_QUESTION = ("\nQuestion:", "\n\n\n")
_MAX_MARKUP = 4000  # the characters by which a matching answer may be longer than the gold


def question_problems(
    records: Sequence[Record], grader: str, key: str, prompt_field: str | None = None
) -> list[Problem]:
    """Turn rows into problems. `grader`, from the config key `key`, is for rows that name none."""
    own = find_grader(grader, key)
    # A user's function may need no answers, but then no row has one.
    answered = any(record.get(*_ANSWER_FIELDS) is not None for record in records)
    records = records if own else _with_chosen_options(records, grader, prompt_field)
    problems = []
    for record in records:
        name = None if own else _grader_name(record, grader)
        if own and answered:
            record.require(*_ANSWER_FIELDS)
        question = _question(record, prompt_field, name)
        judge = own_judge(own, grader, record) if own else GRADERS[name or grader](record)
        kind = None if record.get("data_source") is None else record.text("data_source")
        problem = Problem(record.id, record.place, question, judge, kind, is_users=bool(own))
        if name in ("exact", "squad"):
            problem = replace(problem, answers=tuple(_text_golds(record)))
        if name == "math":
            golds = () if record.get("options", "choices") else _math_golds(record)
            problem = replace(problem, survives_cut=has_box, math_golds=golds)
        problems.append(problem)
    return problems


def demonstration(record: Record, prompt_field: str | None, response_field: str | None) -> Problem:
    """Read a question and its worked answer, which may be the last turn of a conversation."""
    match record.messages(prompt_field or "messages"):
        case [*earlier, {"role": "assistant"} as last] if not response_field:
            solution = with_reasoning(_message(record, last)["content"], last)
            question = _conversation(record, earlier)
        case _:
            reasoning = {"reasoning": record.get("reasoning_content")}
            solution = with_reasoning(worked_answer(record, response_field), reasoning)
            question = _question(record, prompt_field, "math" if "\\boxed" in solution else None)
    if not solution.strip():
        raise record.error("its response is empty")
    return Problem(record.id, record.place, question, lambda *_: None, solution=solution)


def worked_answer(record: Record, field: str | None) -> str:
    return record.text(*([field] if field else _WORKING_FIELDS))


def find_grader(grader: str, key: str) -> Callable[..., object] | None:
    """Load the user's grading function, or return None for a built-in grader."""
    if grader in GRADERS:
        return None
    if not is_import_path(grader):
        raise UserError(f"{key}: there is no grader {grader!r}. {nearest(grader, GRADERS)}")
    return load_plugin(grader, key)


def worded(text: str, grader: str | None) -> Question[str]:
    return Question(
        Instruction(text + _REQUESTS.get(grader or "", ""), str),
        Completion(f"Question: {text}\nAnswer:", _NEXT_QUESTION, str),
    )


def math_judge(golds: Sequence[str], tolerance: float = 0.0) -> Judge:
    def judge(response: str, graders: Graders) -> bool | None:
        if response.strip() in golds:  # a bare answer, which may look like prose
            return True
        if (answer := read_math(response)) is None:
            return None
        verdicts = [graders.math.equal(gold, answer, tolerance) for gold in golds]
        return any(verdicts) or verdicts[0]

    return judge


def tests_judge(tests: Tests, stub: str = "") -> Judge:
    def judge(response: str, graders: Graders) -> bool | None:
        program = read_function(response, tests.function, stub)
        return None if program is None else graders.code.passes(program, tests)

    return judge


def final_math(answer: str) -> str:
    """Extract the final value from a gold answer, since some sets give the whole working."""
    if "####" in answer:
        return re.sub(r"(?<=\d),(?=\d{3}\b)", "", answer.rpartition("####")[2].strip())
    return last_boxes(answer) or answer


def answers_of(record: Record) -> list[str]:
    record.require(*_ANSWER_FIELDS)
    answers = record.texts(next(name for name in _ANSWER_FIELDS if record.get(name) is not None))
    if not answers or not all(map(str.strip, answers)):
        raise record.error("its answer is empty")
    return answers


def own_judge(function: Callable[..., Any], name: str, record: Record) -> Judge:
    """Wrap a user's grading function. If it fails the run stops, since a zero would be learned."""

    def judge(response: str, graders: Graders) -> float:
        extra_info = record.select((), lists=("extra_info",)).get("extra_info")
        try:
            result = function(
                data_source=record.get("data_source"),
                solution_str=response,
                ground_truth=record.get("reward_model.ground_truth", "answer"),
                extra_info=extra_info or dict(record.fields),
            )
        except Exception as error:
            raised = f"{type(error).__name__}: {error}"
            raise record.error(
                f"{name} raised {raised} on the response {response!r:.200}"
            ) from error
        score = result.get("score") if isinstance(result, Mapping) else result
        score = score.item() if getattr(score, "ndim", None) == 0 else score  # type: ignore[union-attr]
        if not (isinstance(score, Real) and math.isfinite(score)):
            raise record.error(
                f"{name} returned {result!r:.80}, not a finite score, on the response "
                f"{response!r:.200}"
            )
        return float(score)

    return judge


def _grader_name(record: Record, usual: str) -> str:
    name = str(record.get("grader") or usual)
    if name not in GRADERS:
        raise record.error(f"there is no grader {name!r:.40}. {nearest(name, GRADERS)[:-1]}")
    return name


def _with_chosen_options(records: Sequence[Record], grader: str, field: str | None) -> list[Record]:
    """Give each multiple-choice row, as its answers, the ways to name its right option."""
    rows = {
        place: (record, answers_of(record))
        for place, record in enumerate(records)
        if record.get("options", "choices")
        and _grader_name(record, grader) in ("math", "exact", "squad")
        and _turns(record, field) is None
    }
    accepted = dict(zip(rows, accepted_answers(list(rows.values())), strict=True))
    return [
        replace(record, fields={**record.fields, "answer": accepted[place]})
        if place in accepted
        else record
        for place, record in enumerate(records)
    ]


def _turns(record: Record, field: str | None) -> list[object] | None:
    values = map(record.messages, [field] if field else _PROMPT_FIELDS)
    return next((value for value in values if isinstance(value, list)), None)


def _question(record: Record, field: str | None, grader: str | None) -> Question[str]:
    if (turns := _turns(record, field)) is not None:
        return _conversation(record, turns)
    if not (text := record.text(*([field] if field else _PROMPT_FIELDS))).strip():
        raise record.error("its question is empty")
    for background in () if field else map(record.get, _BACKGROUND_FIELDS):
        if isinstance(background, str) and background.strip() not in text:
            text = f"{background.strip()}\n{text}"
    return worded(with_options(text, record), grader)


def _math(record: Record) -> Judge:
    return math_judge(_math_golds(record))


def _math_golds(record: Record) -> tuple[str, ...]:
    return tuple(map(final_math, answers_of(record)))


def _matching(key: Callable[[str], str], record: Record) -> Judge:
    def key_of(text: str) -> str:
        """Normalize a text, but keep one that the key would empty, such as the choice "A"."""
        return key(text) or text.strip().lower()

    golds = set(map(key_of, _text_golds(record)))
    longest = max(map(len, answers_of(record))) + _MAX_MARKUP

    def judge(response: str, graders: Graders) -> bool:
        text = conclusion(response)
        answer = (last_boxes(text) or text).strip()
        return len(answer) <= longest and key_of(answer) in golds

    return judge


def _text_golds(record: Record) -> list[str]:
    """Return the acceptable answers. Many sets store a list of them as one text."""
    golds = answers_of(record)
    with suppress(ParseError):
        listed = read_value(golds[0]) if len(golds) == 1 and golds[0].startswith("[") else None
        if isinstance(listed, list) and all(isinstance(one, str) and one.strip() for one in listed):
            return [*listed, *golds]
    return golds


def _code(record: Record) -> Judge:
    field = "tests" if record.get("tests") is not None else None
    source = "\n".join(record.texts(field) if field else answers_of(record))
    return tests_judge(Tests(source, record.text("entry_point", "extra_info.entry_point")))


def _conversation(record: Record, turns: list[object]) -> Question[str]:
    """Make a question from chat messages. They are the user's own wording, so nothing is added."""
    messages = [_message(record, turn) for turn in turns]
    if not messages or messages[-1]["role"] != "user":
        raise record.error("the last message must be the user's")
    if not messages[-1]["content"].strip():
        raise record.error("its question is empty")
    question = worded(messages[-1]["content"], None)
    script = "\n".join(message["content"] for message in messages)
    return Question(
        replace(question.instruction, earlier=tuple(messages[:-1])),
        replace(question.completion, text=script),
    )


def _message(record: Record, turn: object) -> dict[str, str]:
    """Read a chat message, whose content is text or, as in OpenAI's layout, a list of parts."""
    match turn:
        case {"tool_calls": [_, *_]}:
            raise record.error("a message has tool_calls; only text is read")
        case {"role": str(role), "content": str(content)}:
            return {"role": role, "content": content}
        case {"role": str(role), "content": [*parts]}:
            return {"role": role, "content": "".join(_text_of(record, part) for part in parts)}
    raise record.error("each message needs a role and a content, both text")


def _text_of(record: Record, part: object) -> str:
    match part:
        case str(text) | {"text": str(text)}:
            return text
        case {"type": str(kind)} if kind != "text":
            raise record.error(f"a message has a part of the type {kind!r:.40}; only text is read")
    raise record.error("each part of a message needs a text")


GRADERS: dict[str, Callable[[Record], Judge]] = {
    "math": _math,
    "exact": partial(_matching, exact_key),
    "squad": partial(_matching, squad_key),
    "code": _code,
    "reasoning_gym": gym_judge,
}
