"""Putting the page together. All that comes from a run goes in as data, never as markup."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from string import Template

from azr.episode import Progress
from azr.jsonl import write_whole
from azr.report.content import describe
from azr.runs.stored import StoredRun

_HERE = Path(__file__).parent


def write_report(runs: Sequence[StoredRun], output: Path) -> None:
    charting = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    scripts = [_read(file) for file in (charting, _HERE / "charts.js", _HERE / "tasks.js")]
    data = json.dumps(list(map(describe, runs)), separators=(",", ":"))
    page = Template(_read(_HERE / "page.html")).substitute(
        allowed_scripts=" ".join(map(_source_hash, scripts)),
        style=_read(_HERE / "page.css"),
        data=data.replace("<", "\\u003c"),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )
    write_whole(output, page)


def refresh_report(run: StoredRun, progress: Progress) -> None:
    """During training, which must go on whatever becomes of the page."""
    try:
        write_report([run], run.path / "report.html")
    except Exception as error:
        progress.warn(f"report.html was not written: {error}")


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def _source_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
