"""`azr.json` in a trained model's folder, which tells an evaluation how it was prompted."""

from pathlib import Path
from typing import Any

from azr.errors import UserError
from azr.jsonl import read_json, write_json

NOTE, NOTE_FORMAT = "azr.json", 1


def write_note(folder: Path, prompt: dict[str, Any]) -> None:
    write_json(folder / NOTE, {"format": NOTE_FORMAT, "prompt": prompt})


def read_prompt(note: Path, scratch: Path) -> dict[str, Any]:
    """Values for `prompt.*`, from a note or a `run.json`. A template is written into `scratch`."""
    if not note.exists():
        return {}
    record = read_json(note)
    if note.name == NOTE and record.get("format", 0) > NOTE_FORMAT:
        raise UserError(f"{note} was written by a newer azr. Upgrade to use this model.")
    prompt = {key: record.get("prompt", {}).get(key) for key in ("style", "chat", "template")}
    prompt["template_args"] = record.get("prompt", {}).get("template_args", {})
    if prompt["template"]:
        (scratch / "template.txt").write_text(prompt["template"], encoding="utf-8")
        prompt["template"] = str(scratch / "template.txt")
    return prompt if prompt["style"] else {}
