"""Reads users' text and JSON Lines files, and writes ours. All such access goes through here."""

import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from azr.errors import UserError

MAX_UNZIPPED_BYTES = 1 << 32
MAX_LINE_CHARACTERS = 1 << 29  # some benchmarks' rows hold a hundred megabytes of tests
MAX_DEPTH = 100

FORMATS = "Rows are read from JSON Lines, a JSON array, parquet, or a .csv or .tsv file."
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, as Excel's .xlsx is too",
    b"\xd0\xcf\x11\xe0": "an Excel file",
    b"ARROW1": "an Arrow file",
    b"\xff\xff\xff\xff": "an Arrow file",
    b"PAR1": "parquet, which cannot be read from a pipe or inside gzip, or as text",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh9": "compressed with bzip2",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}
_BLOCK_BYTES = 1 << 24
_SPACE = re.compile(r"\s*")
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"


@dataclass(frozen=True)
class Line:
    """One line of a data file: its fields, or why it could not be parsed."""

    number: int
    fields: dict[str, Any]
    problem: str | None = None  # why the line is not a JSON object


def read_text(path: str | Path) -> str:
    """Read a file's text in any locale, with `\\n` for each line end. `-` is standard input."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else Path(path).expanduser().read_bytes()
        data = _unzipped(data, path) if data.startswith(b"\x1f\x8b") else data
        for start, what in _OTHER_FORMATS.items():
            if data.startswith(start):
                raise UserError(f"{path} is {what}. {FORMATS}")
        text = data.decode(json.detect_encoding(data))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is a damaged gzip file: {error}.") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        number = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise UserError(
            f"{path}, line {number}: not {error.encoding.upper()} text. Save it as UTF-8."
        ) from None
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def read_lines(path: str | Path) -> Iterator[Line]:
    """Yield every line that is not blank, even broken ones. A JSON array's items count as lines."""
    text = read_text(path)
    if re.match(r"\s*\[\s*(\{|\]\s*$)", text):
        yield from _items(text, path)
        return
    # Not splitlines(): JSON strings may hold the other characters that it splits on.
    yield from parse_lines(text.split("\n"))


def parse_lines(lines: Iterable[str]) -> Iterator[Line]:
    for number, line in enumerate(lines, 1):
        if (line := line.lstrip("\ufeff")).strip():  # joined files each bring their BOM
            yield _parse(number, line)


def read_json(path: Path) -> dict[str, Any]:
    line = _parse(1, read_text(path), json.JSONDecoder())
    if line.problem:
        raise UserError(f"{path} is damaged: {line.problem}.")
    return line.fields


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(record, indent=2) + "\n")


def to_line(row: Mapping[str, Any]) -> str:
    return json.dumps(row) + "\n"


def write_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    write_whole(path, map(to_line, rows))


def append_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    _write_to_disk(path, "a", "".join(map(to_line, rows)))


def write_whole(path: Path, text: bytes | str | Iterable[str]) -> None:
    """Replace a file in one step, so that a reader never sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        _write_to_disk(partial, "w", text)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_to_disk(path: Path, mode: str, text: bytes | str | Iterable[str]) -> None:
    with path.open(mode, encoding="utf-8") as file:
        if isinstance(text, bytes):
            file.buffer.write(text)  # type: ignore[attr-defined]
        else:
            file.writelines([text] if isinstance(text, str) else text)
        file.flush()
        os.fsync(file.fileno())


def _unzipped(data: bytes, path: str | Path) -> bytes:
    """Decompress gzip data. Its size is checked first, so that a huge file takes no memory."""
    if _gzip_size(io.BytesIO(data), MAX_UNZIPPED_BYTES) > MAX_UNZIPPED_BYTES:
        raise UserError(f"{path} unpacks to more than 4 GiB. Unpack it yourself.")
    return gzip.decompress(data)


def unzipped_bytes(path: Path, limit: int) -> int:
    """Return a file's size, unpacked if it is gzip. Counting stops once it is past `limit`."""
    with suppress(OSError, EOFError, zlib.error):  # it is not gzip, or reading it will say why
        return _gzip_size(path, limit)
    return path.stat().st_size


def _gzip_size(file: Path | io.BytesIO, limit: int) -> int:
    with gzip.open(file) as stream:
        while stream.tell() <= limit and stream.read(_BLOCK_BYTES):
            pass
        return stream.tell()


def _with_distinct_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields and fields[name] != value:
            raise KeyError(name)
        fields[name] = value
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_with_distinct_names)
_FAILURES = (KeyError, RecursionError, ValueError)


def _items(text: str, path: str | Path) -> Iterator[Line]:
    """Yield a JSON array's items, each with the line it starts on. A broken array yields none."""
    lines, number, counted, at = list[Line](), 1, 0, text.index("[")
    while text[at : at + 1] != "]":
        start = at = _after_space(text, at + 1)
        number, counted = number + text.count("\n", counted, start), start
        if not lines and text[at : at + 1] == "]":
            break
        try:
            item, at = _DECODER.raw_decode(text, start)
            at = _after_space(text, at)
            if text[at : at + 1] not in (",", "]"):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
        except _FAILURES as error:
            number = getattr(error, "lineno", number)
            raise UserError(f"{path}, line {number}: {_explain(error)}.") from None
        lines.append(_checked(number, item))
    if text[at + 1 :].strip():
        number = text.count("\n", 0, _after_space(text, at + 1)) + 1
        raise UserError(f"{path}, line {number}: more follows the array of rows.")
    yield from lines


def _after_space(text: str, at: int) -> int:
    return _SPACE.match(text, at).end()  # type: ignore[union-attr]


def _parse(number: int, line: str, decoder: json.JSONDecoder = _DECODER) -> Line:
    if len(line) > MAX_LINE_CHARACTERS:
        return Line(number, {}, f"longer than {MAX_LINE_CHARACTERS:,} characters")
    try:
        return _checked(number, decoder.decode(line))
    except _FAILURES as error:
        return Line(number, {}, _explain(error))


def _checked(number: int, fields: Any) -> Line:
    if not isinstance(fields, dict):
        return Line(number, {}, "not a JSON object")
    level: list[Any] = [fields]
    for _ in range(MAX_DEPTH):
        parts: list[Any] = []
        for container in level:
            parts += container.values() if type(container) is dict else container
        level = [part for part in parts if type(part) in (dict, list)]
        if not level:
            return Line(number, fields)
    return Line(number, {}, _TOO_DEEP)


def _explain(error: Exception) -> str:
    match error:
        case json.JSONDecodeError(msg=cause, colno=column):
            return f"not valid JSON ({cause.removesuffix(' at')} at column {column})"
        case KeyError():
            return f"the field {error.args[0]!r:.60} has two values"
        case RecursionError():
            return _TOO_DEEP
    return "it holds a number with too many digits"
