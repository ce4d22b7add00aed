"""Multiple-choice rows: their options belong in the question, and the answer names one of them."""

import re
import string
from collections.abc import Callable, Mapping, Sequence

from azr.data.records import Record, as_text

Options = dict[str, str]  # the texts, by label
Reading = Callable[[str, Options], str | None]  # from an answer to the label that it means

_LABELLED = re.compile(r"\(?([A-Za-z]) ?[.:)] ?(.+)", re.DOTALL)


def with_options(question: str, record: Record) -> str:
    """Return the question, followed by the row's options unless it lists them already."""
    if isinstance(listed := _listed(record), str):
        return question if listed in question else f"{question}\n{listed}"
    patterns = (rf"{re.escape(label)}\W+{re.escape(text)}" for label, text in listed.items())
    if all(re.search(pattern, question) for pattern in patterns):
        return question
    return "\n".join([question, *(f"{label}. {text}" for label, text in listed.items())])


def accepted_answers(rows: Sequence[tuple[Record, list[str]]]) -> list[list[str]]:
    """For each row and its answers, return the label and the text of the option that they mean.

    An answer is a label, an option's text or an index. One reading must fit all rows, since a row
    alone does not show whether 2 is the option `2` or the third one.
    """
    listed = [_listed(record) for record, _ in rows]
    options = [own if isinstance(own, dict) else {} for own in listed]
    readings: list[Reading] = [_by_label, _by_text, _by_index]
    if all(type(record.get("answer")) is int for record, _ in rows):
        readings = [_by_label, _by_index, _by_text]
    for (record, answers), own in zip(rows, options, strict=True):
        readings = [r for r in readings if not own or all(r(answer, own) for answer in answers)]
        if not readings:
            raise record.error(
                f"its answer {answers[0]!r:.40} names none of its options. In all rows, give the "
                "option's letter, or in all its text, or in all its index from 0"
            )
    return [
        [name for answer in answers for name in _names(readings[0](answer, own) or answer, own)]
        for (_, answers), own in zip(rows, options, strict=True)
    ]


def _names(label: str, options: Options) -> list[str]:
    if label not in options:
        return [label]
    text = options[label]
    names = [label, f"{label}. {text}"]
    return names if text.upper() in options else [*names, text]


def _by_label(answer: str, options: Options) -> str | None:
    return next((label for label in options if label.upper() == answer.strip("(). ").upper()), None)


def _by_text(answer: str, options: Options) -> str | None:
    return next((label for label, text in options.items() if text == answer.strip()), None)


def _by_index(answer: str, options: Options) -> str | None:
    return {str(index): label for index, label in enumerate(options)}.get(answer)


def _listed(record: Record) -> Options | str:
    """Return a row's options, or the text in which it has set them out itself."""
    fields = record.select((), lists=("options", "choices"))
    match fields.get("options") or fields.get("choices") or {}:
        case str(text):
            return text
        case {"label": [*labels], "text": [*texts]} if len(labels) == len(texts):
            pairs = list(zip(labels, texts, strict=True))
        case Mapping() as by_label:
            pairs = [(label, text) for label, text in by_label.items() if text is not None]
        case [*entries] if all(isinstance(entry, Mapping) for entry in entries):
            pairs = [(entry.get("label"), entry.get("text")) for entry in entries]
        case [*texts] if len(texts) <= len(string.ascii_uppercase):
            pairs = list(zip(string.ascii_uppercase, texts, strict=False))
            own = [_LABELLED.fullmatch(str(text)) for text in texts]
            if [match and match[1].upper() for match in own] == [label for label, _ in pairs]:
                pairs = [(match[1].upper(), match[2]) for match in own if match]
        case _:
            pairs = [(None, None)]
    if not all(isinstance(part, str | int | float) for pair in pairs for part in pair):
        raise record.error("its options must be a list of up to 26 texts, or texts by their labels")
    return {as_text(label): as_text(text).strip() for label, text in pairs}
