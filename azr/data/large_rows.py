"""Rows of a JSON Lines file of gigabytes. Their long texts stay on disk until they are needed."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from azr.data.files import parse_lines
from azr.errors import UserError

_LONGEST_KEPT = 1 << 16  # characters
_ON_DISK = object()


@dataclass(frozen=True, eq=False)
class LargeRow(Mapping[str, Any]):
    """A row that knows where its line starts."""

    path: Path
    offset: int
    kept: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        if self.kept[name] is not _ON_DISK:
            return self.kept[name]
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return json.loads(file.readline())[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.kept)

    def __len__(self) -> int:
        return len(self.kept)


def read_large_rows(path: Path) -> Iterator[LargeRow]:
    with path.open("rb") as file:
        for number, data in enumerate(file, 1):
            for line in parse_lines([data.decode()]):
                if line.problem:
                    raise UserError(f"{path}, line {number}: {line.problem}.")
                kept = {
                    name: _ON_DISK if _is_long(value) else value
                    for name, value in line.fields.items()
                }
                yield LargeRow(path, file.tell() - len(data), kept)


def _is_long(value: object) -> bool:
    return isinstance(value, str) and len(value) > _LONGEST_KEPT
