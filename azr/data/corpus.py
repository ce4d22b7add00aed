"""A user's corpus of code or text, cut into passages that are short enough for a prompt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from azr.data.files import read_text
from azr.data.records import ENDINGS, read_file, unpacked_bytes
from azr.errors import UserError

_KEY = "selfplay.proposer.corpus"
_PASSAGE_CHARACTERS = 600
_MAX_BYTES = 256 << 20
# As many whole words as fit in a passage, or else the start of a word that is longer.
_PIECE = re.compile(rf"\S(?:.{{0,{_PASSAGE_CHARACTERS - 2}}}\S)?(?!\S)|\S{{{_PASSAGE_CHARACTERS}}}")


class Passage(NamedTuple):
    """A piece of the corpus, with its file and first line."""

    place: str
    text: str


@dataclass
class Corpus:
    """The passages of a corpus, and the files of its folder that held none."""

    passages: list[Passage] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # why, for each file


def read_corpus(source: str) -> Corpus:
    root, corpus = Path(source).expanduser(), Corpus()
    if not root.exists():
        raise UserError(f"{_KEY}: there is no file or folder {root}.")
    files = _visible_files(root) if root.is_dir() else [root]
    room = _MAX_BYTES
    for file in files:
        if (room := room - unpacked_bytes(file, room)) < 0:
            raise UserError(
                f"{_KEY}: {root} is larger than {_MAX_BYTES >> 20} MiB, unpacked. Take a sample."
            )
    for file in files:
        try:
            name = file.relative_to(root) if root.is_dir() else file.name
            corpus.passages += list(_passages_of(file, str(name)))
        except UserError as error:
            corpus.unread.append(str(error))
    if not corpus.passages:
        raise UserError(f"{_KEY}: {root} holds no text. {''.join(corpus.unread[:1])}".strip())
    return corpus


def _visible_files(folder: Path) -> list[Path]:
    def is_hidden(file: Path) -> bool:
        return any(part.startswith((".", "__pycache__")) for part in file.relative_to(folder).parts)

    return sorted(file for file in folder.rglob("*") if file.is_file() and not is_hidden(file))


def _passages_of(file: Path, name: str) -> Iterator[Passage]:
    if file.name.lower().endswith(ENDINGS):
        for record in read_file(file):
            for _, text in _cut(record.text("text", "contents", "content", "code")):
                yield Passage(f"{name}:{record.line}", text)
    elif "\0" in (whole := read_text(file)):
        raise UserError(f"{file} is not text.")
    else:
        yield from (Passage(f"{name}:{line}", text) for line, text in _cut(whole))


def _cut(text: str) -> Iterator[tuple[int, str]]:
    """Yield each passage with its first line. One that is half full ends at a new paragraph."""
    first, passage = 0, ""
    for number, line in enumerate(text.split("\n"), 1):
        is_long = len(line) > _PASSAGE_CHARACTERS
        for piece in _PIECE.findall(line) if is_long else [line.rstrip()]:
            starts_paragraph = passage.endswith("\n\n") and piece[:1].strip()
            room = (
                _PASSAGE_CHARACTERS // 2 if starts_paragraph else _PASSAGE_CHARACTERS - len(piece)
            )
            if passage and len(passage) > room:
                yield first, passage.rstrip()
                passage = ""
            if passage or piece:
                first = first if passage else number
                passage += f"{piece}\n"
    if passage:
        yield first, passage.rstrip()
