"""The one way in for users' JSON Lines files, and the one way out for ours."""

import gzip
import json
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from azr.errors import UserError


@dataclass(frozen=True)
class Line:
    number: int
    fields: dict[str, Any]
    problem: str | None = None  # why the line is not a JSON object


def read_text(path: str | Path) -> str:
    """A file's text, whatever the locale. `-` is standard input."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        return data.decode(json.detect_encoding(data))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is a damaged gzip file: {error}.") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        number = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {number}: not UTF-8 text. Save it as UTF-8.") from None


def read_lines(path: str | Path) -> Iterator[Line]:
    """Every line that is not blank, broken ones too. A JSON array's items count as lines."""
    text = read_text(path)
    if items := _array_of_objects(text):
        yield from (Line(number, fields) for number, fields in enumerate(items, 1))
        return
    # Not splitlines(): JSON strings may hold the other characters that it splits on.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield _parse(number, line)


def read_json(path: Path) -> dict[str, Any]:
    line = _parse(1, read_text(path))
    if line.problem:
        raise UserError(f"{path} is damaged: {line.problem}.")
    return line.fields


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(record, indent=2) + "\n")


def to_line(row: Mapping[str, Any]) -> str:
    return json.dumps(row) + "\n"


def write_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    write_whole(path, "".join(map(to_line, rows)))


def write_whole(path: Path, text: str) -> None:
    """Replace a file in one step, so that a reader never sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def _array_of_objects(text: str) -> list[dict[str, Any]]:
    try:
        items = json.loads(text) if text[:1000].lstrip().startswith("[") else []
    except (RecursionError, ValueError):
        return []
    return items if all(isinstance(item, dict) for item in items) else []


def _parse(number: int, line: str) -> Line:
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        return Line(
            number, {}, f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        )
    except (RecursionError, ValueError):
        return Line(number, {}, "JSON that is nested too deeply or holds too long a number")
    if not isinstance(fields, dict):
        return Line(number, {}, "not a JSON object")
    return Line(number, fields)
