"""Rewrite the tables of keys in docs/configuration.md from the schema."""

import json
from pathlib import Path

from azr.config.schema import Config, EvalCommandConfig
from azr.config.validate import options

PAGE = Path(__file__).resolve().parents[1] / "docs" / "configuration.md"
HEADER = "| Key | Default | Meaning |\n|---|---|---|\n"
EVAL_HEADING = """
## Keys of `azr eval`

`azr eval` takes the keys below. It also takes the `model.*`, `prompt.*`, `sampler.*`, `tools.*` and
`sandbox.*` keys of the table above, except `sampler.temperature`, `sampler.top_p` and
`prompt.max_tokens`, which apply only to training.

"""


def tables() -> str:
    return _table(Config(), nested=True) + EVAL_HEADING + _table(EvalCommandConfig(), nested=False)


def _table(config: object, nested: bool) -> str:
    rows = []
    for key, field, value in options(config):
        choices = ", ".join(f"`{choice}`" for choice in field.metadata.get("choices", ()))
        meaning = field.metadata["doc"] + (f" Choices: {choices}." if choices else "")
        default = json.dumps(value).replace('"', "")
        if nested or "." not in key:
            rows.append(f"| `{key}` | `{default}` | {meaning} |\n")
    return HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(HEADER)[0] + tables())
