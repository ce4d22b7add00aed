"""Rows from tables: CSV, TSV and parquet."""

import ast
import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from azr.data.files import MAX_LINE_CHARACTERS, Line, read_text
from azr.errors import UserError
from azr_sandbox.syntax import parse_expression

DELIMITERS = {".csv": ",", ".tsv": "\t"}
_EXCEL_HINT = re.compile(r"\Asep=[,;\t](?=\n)")
_COMMA_NUMBER = re.compile(r"\s*[-+]?\d[\d.]*,\d+(E[-+]?\d+)?\s*%?\s*", re.IGNORECASE)
_STRING = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


class Cell(str):
    """Text from a CSV file, where a list can only be written as text."""


class CommaNumber(Cell):
    """A cell such as `0,5` in a file with semicolons, where the comma has several meanings."""

    @property
    def doubt(self) -> str:
        point, listed = self.replace(".", "").replace(",", "."), self.replace(",", ", ")
        return (
            f"is {self!r:.40}, whose comma may be a decimal mark. Write {point:.40} if so, or else "
            f"{self.replace(',', ''):.40} or the list {listed!r:.40}"
        )


def read_delimited(path: Path, usual: str) -> Iterator[Line]:
    """Read a CSV or TSV file. Cells stay text, so `025` keeps its zero. Empty ones are missing."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    text = _EXCEL_HINT.sub("", read_text(path))
    delimiter, is_spaced = _layout(text, usual)
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=is_spaced, strict=True
    )
    names: list[str] = []
    number = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                if names:
                    yield _row(number, names, cells, delimiter)
                else:
                    names = _header(cells, f"{path}, line {number}")
            number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {number}: a cell's quotes are broken ({error}).") from None


def unpacked(value: Any, of_any_type: bool) -> Any:
    """Parse a cell that holds a list or a mapping, in JSON or as pandas writes it.

    Unless `of_any_type`, a list of numbers stays text, since `[1, 2]` may be an interval.
    """
    if not (isinstance(value, Cell) and value.lstrip().startswith(("[", "{"))):
        return value
    try:
        content = json.loads(value)
    except (ValueError, RecursionError):
        content = value
        with suppress(ValueError, TypeError, RecursionError):
            content = ast.literal_eval(parse_expression(value))
    if not isinstance(content, list):
        return content if isinstance(content, dict) else value
    if all(isinstance(item, str) for item in content):
        if len(_STRING.findall(value)) > len(content):  # Python would join them into one
            raise ValueError("is a list without commas, as numpy prints one. Save it as JSON")
        return content
    return content if of_any_type or all(isinstance(item, dict) for item in content) else value


def read_parquet(path: Path) -> Any:
    import pyarrow
    import pyarrow.parquet

    try:
        return pyarrow.parquet.read_table(path)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is a damaged parquet file: {error}") from None


def parquet_bytes(path: Path) -> int:
    """Return the size of a parquet file's columns without compression, or 0 if it is damaged."""
    import pyarrow
    import pyarrow.parquet

    with suppress(pyarrow.ArrowException, OSError):  # reading it will say why
        metadata = pyarrow.parquet.read_metadata(path)
        return sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    return 0


@dataclass(frozen=True, eq=False)
class TableRow(Mapping[str, Any]):
    """A row of an Arrow table. Fields are read on demand, as some sets hold gigabytes of tests."""

    table: Any
    index: int

    def __getitem__(self, name: str) -> Any:
        return _as_written(self.table.column(name)[self.index])

    def __iter__(self) -> Iterator[str]:
        return iter(self.table.column_names)

    def __len__(self) -> int:
        return len(self.table.column_names)


def _as_written(scalar: Any) -> Any:
    """Convert an Arrow value to Python, so that a float32 of 2.1 is 2.1 and not 2.0999999."""
    import numpy
    from pyarrow import types

    if not scalar.is_valid or "float" not in str(scalar.type):  # Arrow calls a float64 "double"
        return scalar.as_py()
    if types.is_floating(scalar.type):
        return float(str(numpy.dtype(f"float{scalar.type.bit_width}").type(scalar.as_py())))
    if types.is_struct(scalar.type):
        return {name: _as_written(part) for name, part in scalar.items()}
    is_list = types.is_list(scalar.type) or types.is_large_list(scalar.type)
    return list(map(_as_written, scalar)) if is_list else scalar.as_py()


def _layout(text: str, usual: str) -> tuple[str, bool]:
    """Return the delimiter that the header has most often, and whether a space follows each."""
    header = re.search(r"^.*\w.*", text, re.MULTILINE)
    unquoted = re.sub('"[^"]*"', "", header[0]) if header else ""
    delimiter = max((usual, ",", ";", "\t"), key=unquoted.count)
    return delimiter, 0 < unquoted.count(delimiter) == unquoted.count(f"{delimiter} ")


def _header(cells: list[str], place: str) -> list[str]:
    names = [cell.strip() for cell in cells]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise UserError(f"{place}: two columns are called {twice!r:.40}.")
    return names


def _row(number: int, names: list[str], cells: list[str], delimiter: str) -> Line:
    if any(map(str.strip, cells[len(names) :])):
        problem = (
            f"it has {len(cells)} cells, but the header has {len(names)}. The first line must "
            "name the columns, and a cell that holds the delimiter needs quotes"
        )
        return Line(number, {}, problem)
    fields = {
        name: _cell(text, delimiter) for name, text in zip(names, cells, strict=False) if text
    }
    return Line(number, dict.fromkeys(names) | fields)


def _cell(text: str, delimiter: str) -> Cell:
    # Spreadsheets write semicolons in the countries whose decimal mark is a comma.
    return CommaNumber(text) if delimiter == ";" and _COMMA_NUMBER.fullmatch(text) else Cell(text)
