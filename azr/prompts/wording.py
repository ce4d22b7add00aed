"""A user's own wording for a role and kind, from the file in `prompt.wording`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import yaml

from azr.data.files import read_text
from azr.errors import UserError
from azr.prompts.question import Question

T = TypeVar("T")
Wording = Mapping[str, str]  # by name, such as `solve/code_o`

_FIELD = re.compile(r"\{(\{\w+\})\}|\{([a-z_]+)\}")  # doubled braces stand for themselves
_LAYOUT = "must hold `propose:` or `solve:`, and under it a text for each kind, such as `code_o: |`"


def read_wording(file: str | None) -> dict[str, str]:
    if file is None:
        return {}
    try:
        roles = yaml.safe_load(read_text(file))
    except yaml.YAMLError as error:
        raise UserError(
            f"prompt.wording: {file} is not YAML: {' '.join(str(error).split())}"
        ) from None
    is_laid_out = isinstance(roles, dict) and all(isinstance(k, dict) for k in roles.values())
    if not (is_laid_out and roles and roles.keys() <= {"propose", "solve"}):
        raise UserError(f"prompt.wording: {file} {_LAYOUT}.")
    wording = {f"{role}/{kind}": text for role in roles for kind, text in roles[role].items()}
    for name, text in wording.items():
        if not (isinstance(text, str) and text.strip()):
            raise UserError(f"prompt.wording: {name} in {file} is no text. Put `|` before it.")
    return wording


def reworded(question: Question[T], wording: Wording, is_plain: bool) -> Question[T]:
    """Put the user's text in the question's place, if there is one for its role and kind."""
    if (template := wording.get(question.name)) is None:
        return question
    worded, plain = question.instruction, question.completion
    fields = {"task": plain.text if is_plain else worded.text, **question.fields}

    def fill(match: re.Match[str]) -> str:
        if not match[1] and match[2] not in fields:
            known = ", ".join(f"{{{name}}}" for name in fields)
            raise UserError(f"prompt.wording: {question.name} has no {match[0]}. It has {known}.")
        return match[1] or fields[match[2]]

    text = _FIELD.sub(fill, template).rstrip("\n")
    if not is_plain:
        return replace(question, instruction=replace(worded, text=text))
    if not text.endswith(plain.lead):  # the reply is read as what follows these words
        text += f"\n\n{plain.lead}"
    return replace(question, completion=replace(plain, text=text))
