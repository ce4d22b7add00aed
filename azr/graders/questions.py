"""A user's own questions: plain rows, or verl's. `docs/datasets.md` gives the fields."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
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
from azr.graders.problem import Graders, Judge, Problem
from azr.plugins import is_import_path, load_plugin
from azr.prompts.question import Completion, Instruction, Question
from azr_sandbox.replies.layout import conclusion
from azr_sandbox.replies.programs import read_function

_PROMPT_FIELDS = ("question", "problem", "prompt", "messages")
_ANSWER_FIELDS = ("answer", "reward_model.ground_truth.target", "reward_model.ground_truth")
_WORKING_FIELDS = ("solution", "response", "completion", "extra_info.answer", "answer")
_REQUESTS = {
    "math": "\n\nReason step by step, and write the final answer in \\boxed{}.",
    "code": "\n\nGive the whole solution in a `python` block.",
    "reasoning_gym": "\n\nGive the final answer alone, or else write it in \\boxed{}.",
}
_NEXT_QUESTION = ("\nQuestion:", "\n\n\n")


def question_problems(
    records: Sequence[Record], grader: str, key: str, prompt_field: str | None = None
) -> list[Problem]:
    """Turn rows into problems. `grader`, from the config key `key`, is for rows that name none."""
    own = find_grader(grader, key)
    # A user's function may need no answers, but then no row has one.
    answered = any(record.get(*_ANSWER_FIELDS) is not None for record in records)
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
            problem = replace(problem, answers=tuple(answers_of(record)))
        if name == "math":
            problem = replace(problem, survives_cut=has_box, math_golds=_math_golds(record))
        problems.append(problem)
    return problems


def demonstration(record: Record, prompt_field: str | None, response_field: str | None) -> Problem:
    """Read a question and its worked answer, which may be the last turn of a conversation."""
    match record.messages(prompt_field or "messages"):
        case [*earlier, {"role": "assistant"} as last] if not response_field:
            solution = _message(record, last)["content"]
            question = _conversation(record, earlier)
        case _:
            solution = worked_answer(record, response_field)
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


def _question(record: Record, field: str | None, grader: str | None) -> Question[str]:
    fields = [field] if field else _PROMPT_FIELDS
    turns = next((value for value in map(record.messages, fields) if isinstance(value, list)), None)
    if turns is not None:
        return _conversation(record, turns)
    if not record.text(*fields).strip():
        raise record.error("its question is empty")
    return worded(record.text(*fields), grader)


def _math(record: Record) -> Judge:
    return math_judge(_math_golds(record))


def _math_golds(record: Record) -> tuple[str, ...]:
    return tuple(map(final_math, answers_of(record)))


def _matching(key: Callable[[str], str], record: Record) -> Judge:
    def key_of(text: str) -> str:
        """Normalize a text, but keep one that the key would empty, such as the choice "A"."""
        return key(text) or text.strip().lower()

    golds = set(map(key_of, answers_of(record)))

    def judge(response: str, graders: Graders) -> bool:
        text = conclusion(response)
        return key_of(last_boxes(text) or text) in golds

    return judge


def _code(record: Record) -> Judge:
    field = "tests" if record.get("tests") is not None else None
    source = "\n".join(record.texts(field) if field else answers_of(record))
    function = record.text("entry_point", "extra_info.entry_point")
    if re.search(r"^def check\(", source, re.MULTILINE) and not re.search("^check", source, re.M):
        source += f"\ncheck({function})"
    return tests_judge(Tests(source, function))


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
