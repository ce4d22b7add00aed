"""A user's own questions: plain rows, or verl's. `docs/datasets.md` gives the fields."""

import re
import string
from collections.abc import Callable
from dataclasses import replace

from azr.config.checks import nearest
from azr.problems.code import Tests
from azr.problems.math_answers import last_boxes, read_math
from azr.problems.problem import Graders, Judge, Problem
from azr.problems.records import Record
from azr.problems.responses import conclusion, read_function
from azr.tasks.question import Completion, Instruction, Question

_PROMPT_FIELDS = ("question", "problem", "prompt")
_ANSWER_FIELDS = ("answer", "reward_model.ground_truth.target", "reward_model.ground_truth")
_WORKING_FIELDS = ("solution", "response", "completion", "extra_info.answer")
_REQUESTS = {
    "math": "\n\nReason step by step, and write the final answer in \\boxed{}.",
    "code": "\n\nGive the whole solution in a `python` block.",
}
_NEXT_QUESTION = ("\nQuestion:", "\n\n\n")


def question_problem(
    record: Record, grader: str | Judge, prompt_field: str | None = None
) -> Problem:
    """A row's own `grader` field wins over a grader that is given by name."""
    name = (record.get("grader") or grader) if isinstance(grader, str) else None
    if name is not None and name not in GRADERS:
        raise record.error(f"there is no grader {name!r:.40}. {nearest(str(name), GRADERS)[:-1]}")
    judge = GRADERS[name or grader](record) if isinstance(grader, str) else grader
    fields = [prompt_field] if prompt_field else _PROMPT_FIELDS
    prompt = next((p for p in map(record.get, fields) if isinstance(p, list)), None)
    if prompt is None:
        question = worded(record.text(*fields), name)
    else:
        question = _conversation(record, prompt)
    working = record.get(*_WORKING_FIELDS)
    return Problem(
        record.id,
        record.place,
        question,
        judge,
        kind=record.get("data_source"),
        solution=working if isinstance(working, str) else None,
    )


def worded(text: str, grader: str | None) -> Question[str]:
    return Question(
        Instruction(text + _REQUESTS.get(grader or "", ""), str),
        Completion(f"Question: {text}\nAnswer:", _NEXT_QUESTION, str),
    )


def math_judge(golds: list[str], tolerance: float = 0.0) -> Judge:
    def judge(response: str, graders: Graders) -> bool | None:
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
    """Some sets give the whole working as their answer."""
    if "####" in answer:
        return re.sub(r"(?<=\d),(?=\d{3}\b)", "", answer.rpartition("####")[2].strip())
    return last_boxes(answer) or answer


def normalised(text: str) -> str:
    """As open-domain QA compares answers: no case, punctuation, articles or extra spaces."""
    text = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", text).split())


def answers_of(record: Record) -> list[str]:
    record.require(*_ANSWER_FIELDS)
    answers = record.texts(next(name for name in _ANSWER_FIELDS if record.get(name) is not None))
    if not answers or not all(map(str.strip, answers)):
        raise record.error("its answer is empty")
    return answers


def _math(record: Record) -> Judge:
    return math_judge([final_math(answer) for answer in answers_of(record)])


def _exact(record: Record) -> Judge:
    # Some answers are nothing but what `normalised` removes, such as the choice "A".
    def key(text: str) -> str:
        return normalised(text) or text.strip().lower()

    golds = set(map(key, answers_of(record)))
    return lambda response, _: key(last_boxes(text := conclusion(response)) or text) in golds


def _code(record: Record) -> Judge:
    field = "tests" if record.get("tests") is not None else None
    source = "\n".join(record.texts(field) if field else answers_of(record))
    function = record.text("entry_point", "extra_info.entry_point")
    if re.search(r"^def check\(", source, re.MULTILINE) and not re.search("^check", source, re.M):
        source += f"\ncheck({function})"
    return tests_judge(Tests(source, function))


def _conversation(record: Record, turns: list[object]) -> Question[str]:
    """Messages are the user's own wording, so nothing is added to them."""
    messages = []
    for turn in turns:
        match turn:
            case {"role": str(role), "content": str(content)}:
                messages.append({"role": role, "content": content})
            case _:
                raise record.error("each message needs a role and a content, both text")
    if not messages or messages[-1]["role"] != "user":
        raise record.error("the last message must be the user's")
    question = worded(messages[-1]["content"], None)
    script = "\n".join(message["content"] for message in messages)
    return Question(
        replace(question.think, earlier=tuple(messages[:-1])), replace(question.plain, text=script)
    )


GRADERS: dict[str, Callable[[Record], Judge]] = {"math": _math, "exact": _exact, "code": _code}
