"""Rows of a data set, from a file or the Hub. Each knows where it came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from azr.errors import UserError
from azr.hub import explain_hub_failure, quieten_retries
from azr.jsonl import read_lines

_ID_FIELDS = ("id", "task_id", "unique_id")


@dataclass(frozen=True)
class Record:
    fields: Mapping[str, Any]
    number: int  # from 0
    place: str

    @property
    def id(self) -> str:
        own = self.get(*_ID_FIELDS)
        return str(self.number) if own is None else as_text(own)

    def get(self, *names: str) -> Any:
        """The first of these fields that is there. A dot goes into a nested one."""
        for name in names:
            value: Any = self.fields
            for part in name.split("."):
                value = value.get(part) if isinstance(value, Mapping) else None
            if value is not None:
                return value
        return None

    def require(self, *names: str) -> Any:
        if (value := self.get(*names)) is None:
            present = ", ".join(name for name in self.fields if self.get(name) is not None)
            raise self.error(f"the field {' or '.join(names)} is missing; it has {present:.300}")
        return value

    def text(self, *names: str) -> str:
        value = self.require(*names)
        if not isinstance(value, str | int | float):
            raise self.error(f"the field {' or '.join(names)} must be text")
        return as_text(value)

    def texts(self, name: str) -> list[str]:
        values = self.require(name)
        values = values if isinstance(values, list) else [values]
        if not all(isinstance(value, str | int | float) for value in values):
            raise self.error(f"the field {name} must be a list of texts")
        return list(map(as_text, values))

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}.")


@dataclass(frozen=True)
class HubSet:
    name: str
    split: str = "test"
    subset: str | None = None
    files: tuple[str, ...] = ()  # JSON Lines, for a set whose own loader is a script


def as_text(value: object) -> str:
    """Spreadsheets and parquet turn 36 into 36.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def read_file(path: str | Path) -> list[Record]:
    """Parquet, or JSON Lines as `azr.jsonl` reads them."""
    path = Path(path).expanduser()
    records = _read_parquet(path) if _is_parquet(path) else list(_read_json(path))
    if not records:
        raise UserError(f"{path} holds no rows.")
    return records


def read_hub(source: HubSet, remedy: str) -> list[Record]:
    import datasets
    from huggingface_hub import hf_hub_download

    quieten_retries()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # it would report each load
    try:
        if source.files:
            paths = [hf_hub_download(source.name, f, repo_type="dataset") for f in source.files]
            rows = datasets.load_dataset("json", data_files=paths, split="train")
        else:
            rows = datasets.load_dataset(source.name, source.subset, split=source.split)
    except Exception as error:  # it has no common base for its many failures
        cause = explain_hub_failure(error, "data set") or str(error).strip().partition("\n")[0]
        raise UserError(f"Cannot load {source.name}: {cause} {remedy}") from None
    return _from_table(rows.data, source.name)


def _read_json(path: str | Path) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path)):
        record = Record(line.fields, number, f"{path}, line {line.number}")
        if line.problem:
            raise record.error(line.problem)
        yield record


def _is_parquet(path: str | Path) -> bool:
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(4) == b"PAR1"


def _read_parquet(path: str | Path) -> list[Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        return _from_table(pyarrow.parquet.read_table(path), str(path))
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is a damaged parquet file: {error}") from None


def _from_table(table: Any, source: str) -> list[Record]:
    return [Record(_TableRow(table, n), n, f"{source}, row {n}") for n in range(table.num_rows)]


@dataclass(frozen=True, eq=False)
class _TableRow(Mapping[str, Any]):
    """Reads a field when asked, since some sets hold gigabytes of tests."""

    table: Any
    index: int

    def __getitem__(self, name: str) -> Any:
        return self.table.column(name)[self.index].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(self.table.column_names)

    def __len__(self) -> int:
        return len(self.table.column_names)
