"""Rows of a data set, from a file or the Hub. Each knows where it came from."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from azr.data.files import FORMATS, read_lines, unzipped_bytes
from azr.data.hub import explain_hub_failure, first_cause, quieten_retries
from azr.data.large_rows import read_large_rows
from azr.data.tables import (
    DELIMITERS,
    CommaNumber,
    TableRow,
    parquet_bytes,
    read_delimited,
    read_parquet,
    unpacked,
)
from azr.errors import UserError

ENDINGS = (
    *(f"{end}{zipped}" for end in (".jsonl", ".json", *DELIMITERS) for zipped in ("", ".gz")),
    ".parquet",
)
_ID_FIELDS = ("id", "task_id", "unique_id")
_SCALARS = (str, int, float, Decimal)


@dataclass(frozen=True)
class Record:
    """One row of a data set, with its place in the source for error messages."""

    fields: Mapping[str, Any]
    number: int  # from 0
    place: str
    line: int = 0  # in a text file; else its row, from 1
    problem: str | None = None  # why the line could not be read as a row

    @property
    def id(self) -> str:
        own = self.get(*_ID_FIELDS)
        return str(self.number) if own is None else as_text(own)

    def get(self, *names: str) -> Any:
        """Return the first of these fields that is set, ignoring case. `a.b` is a nested field."""
        for name in names:
            value = self._field(self.fields, name)
            if value is None and "." in name:
                value = self.fields
                for part in name.split("."):
                    value = self._field(self._unpacked(value, name), part)
            if isinstance(value, CommaNumber):
                raise self.error(f"the field {name} {value.doubt}")
            if value is not None:
                return value
        return None

    def require(self, *names: str) -> Any:
        if (value := self.get(*names)) is None:
            present = ", ".join(n for n in self.fields if self._field(self.fields, n) is not None)
            raise self.error(f"the field {' or '.join(names)} is missing; it has {present:.300}")
        return value

    def text(self, *names: str) -> str:
        value = self.require(*names)
        if not isinstance(value, _SCALARS):
            raise self.error(f"the field {' or '.join(names)} must be text")
        return as_text(value)

    def texts(self, name: str) -> list[str]:
        values = self._unpacked(self.require(name), name)
        values = values if isinstance(values, list) else [values]
        if not all(isinstance(value, _SCALARS) and not _is_nan(value) for value in values):
            raise self.error(f"the field {name} must be a list of texts")
        return list(map(as_text, values))

    def messages(self, name: str) -> Any:
        """Return a field that holds either text or a conversation, which is a list of messages."""
        value = self._unpacked(self.get(name), name)
        is_conversation = isinstance(value, list) and any(isinstance(v, dict) for v in value)
        return value if is_conversation else self.get(name)

    def select(self, texts: tuple[str, ...], lists: tuple[str, ...]) -> dict[str, Any]:
        """Return those of the named fields that the row has, under exactly these names."""
        chosen = {name: self.get(name) for name in texts}
        chosen |= {name: self._unpacked(self.get(name), name, of_any_type=True) for name in lists}
        return {name: value for name, value in chosen.items() if value is not None}

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}.")

    def _field(self, fields: object, name: str) -> Any:
        if not isinstance(fields, Mapping):
            return None
        keys = [key for key in fields if key == name]
        keys = keys or [key for key in fields if _folded(key) == _folded(name)]
        if len(keys) > 1:
            raise self.error(f"both {keys[0]!r:.40} and {keys[1]!r:.40} could be the field {name}")
        value = fields[keys[0]] if keys else None
        return None if _is_nan(value) else value

    def _unpacked(self, value: Any, name: str, of_any_type: bool = False) -> Any:
        try:
            return unpacked(value, of_any_type)
        except ValueError as error:
            raise self.error(f"the field {name} {error}") from None


@dataclass(frozen=True)
class HubSet:
    """The address of a data set on the Hub."""

    name: str
    split: str = "test"
    subset: str | None = None
    files: tuple[str, ...] = ()  # JSON Lines, for a set whose own loader is a script


def as_text(value: object) -> str:
    """Convert a value to text. 36.0 becomes "36", since spreadsheets and parquet add the ".0"."""
    if isinstance(value, float) and value.is_integer():
        return f"{Decimal(repr(value)).to_integral_value():f}"
    return str(value)


def read_file(path: str | Path) -> list[Record]:
    """Read a file's rows. Raises UserError at the first broken line, or if there are none."""
    records = read_records(path)
    for record in records:
        if record.problem:
            raise record.error(record.problem)
    if not records:
        raise UserError(f"{path} holds no rows.")
    return records


def read_records(path: str | Path) -> list[Record]:
    """Read a file in any supported format, keeping broken lines. `-` is standard input."""
    path = Path(path).expanduser()
    if _is_parquet(path):
        return _numbered(_rows_of(read_parquet(path)), str(path))
    delimiter = DELIMITERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    lines = list(read_delimited(path, delimiter) if delimiter else read_lines(path))
    source = "standard input" if str(path) == "-" else path
    if lines and all("not valid JSON" in (line.problem or "") for line in lines):
        raise UserError(f"{source}, line {lines[0].number}: {lines[0].problem}. {FORMATS}")
    return [
        Record(line.fields, number, f"{source}, line {line.number}", line.number, line.problem)
        for number, line in enumerate(lines)
    ]


def read_hub(source: HubSet, remedy: str) -> list[Record]:
    quieten_retries()
    try:
        rows = _rows_of_files(source) if source.files else _rows_of_split(source)
    except Exception as error:  # it has no common base for its many failures
        cause = explain_hub_failure(error, "data set") or first_cause(error)
        raise UserError(f"Cannot load {source.name}: {cause} {remedy}") from None
    return _numbered(rows, source.name)


def _rows_of_files(source: HubSet) -> list[Mapping[str, Any]]:
    from huggingface_hub import hf_hub_download

    paths = (hf_hub_download(source.name, file, repo_type="dataset") for file in source.files)
    return [row for path in paths for row in read_large_rows(Path(path))]


def _rows_of_split(source: HubSet) -> list[Mapping[str, Any]]:
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # it would report each load
    return _rows_of(datasets.load_dataset(source.name, source.subset, split=source.split).data)


def unpacked_bytes(path: Path, limit: int) -> int:
    """Return a file's size without its compression. Counting may stop once it is past `limit`."""
    return parquet_bytes(path) if _is_parquet(path) else unzipped_bytes(path, limit)


def _is_parquet(path: Path) -> bool:
    try:
        with path.open("rb") if path.is_file() else io.BytesIO() as file:
            return file.read(4) == b"PAR1"
    except OSError:  # reading it as text will say why
        return False


def _rows_of(table: Any) -> list[Mapping[str, Any]]:
    return [TableRow(table, number) for number in range(table.num_rows)]


def _numbered(rows: list[Mapping[str, Any]], source: str) -> list[Record]:
    return [Record(row, n, f"{source}, row {n}", n + 1) for n, row in enumerate(rows)]


def _folded(name: object) -> str:
    return str(name).strip().casefold().replace(" ", "_")


def _is_nan(value: object) -> bool:
    """Whether the value is NaN, which is how pandas writes an empty cell."""
    return isinstance(value, float) and math.isnan(value)
