"""Rewrite the table of keys in docs/configuration.md from the schema."""

import json
from pathlib import Path

from azr.config.checks import options
from azr.config.schema import Config

PAGE = Path(__file__).resolve().parents[1] / "docs" / "configuration.md"
HEADER = "| Key | Default | Meaning |\n|---|---|---|\n"


def table() -> str:
    rows = []
    for key, field, value in options(Config()):
        choices = ", ".join(f"`{choice}`" for choice in field.metadata.get("choices", ()))
        meaning = field.metadata["doc"] + (f" From: {choices}." if choices else "")
        default = json.dumps(value).replace('"', "")
        rows.append(f"| `{key}` | `{default}` | {meaning} |\n")
    return HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(HEADER)[0] + table())
