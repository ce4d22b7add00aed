"""The report of a long run in Chromium, against that of the one step that it is padded from."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

sys.path.append(str(Path(__file__).resolve().parents[2]))

import azr
from azr.data.files import read_lines, write_lines
from azr.runs.report.page import write_report
from azr.runs.stored import StoredRun

_BUFFER = "buffers/code_o.jsonl"
_ROUNDS = 5


def find_chromium() -> str | None:
    names = (os.getenv("AZR_BROWSER", "chromium"), "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def new_page(chromium: str) -> Iterator[Page]:
    with sync_playwright() as playwright:
        # No name resolves, so that the browser's own services cannot call out.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags).new_page()


def _pad(run: StoredRun, steps: int, tasks: int) -> None:
    metrics, rows = run.metrics()[-1], islice(cycle(run.log("tasks.jsonl")), tasks)
    write_lines(run.path / "metrics.jsonl", (metrics | {"step": n + 1} for n in range(steps)))
    write_lines(
        run.path / "tasks.jsonl",
        (row | {"step": 1 + n * steps // tasks} for n, row in enumerate(rows)),
    )
    programs = islice(cycle(line.fields for line in read_lines(run.path / _BUFFER)), tasks)
    families = (
        row | {"id": str(n), "parent": str(n // 2) if n else None} for n, row in enumerate(programs)
    )
    write_lines(run.path / _BUFFER, list(families))
    for other in set(run.path.glob("buffers/*")) - {run.path / _BUFFER}:
        other.unlink()


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_ROUNDS):
        began = time.monotonic()
        work()
        times.append(time.monotonic() - began)
    return round(median(times), 3)


def _measure(run: StoredRun, page: Page) -> dict[str, float]:
    file, texts = run.path / "report.html", cycle(("return", "x["))

    def open_page() -> None:
        page.goto(file.as_uri())
        page.locator("#learning .main-svg").first.wait_for()

    return {
        "seconds_to_write": _seconds(lambda: write_report([run], file)),
        "megabytes": round(file.stat().st_size / 1e6, 1),
        "seconds_to_open": _seconds(open_page),
        "seconds_to_filter": _seconds(lambda: page.fill("[name=text]", next(texts))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--tasks", type=int, default=200_000)
    options = parser.parse_args()
    if not (chromium := find_chromium()):
        parser.error("no Chromium is installed. AZR_BROWSER may name one.")
    with tempfile.TemporaryDirectory() as folder:
        azr.train(["experiment=smoke", "run.steps=1", "eval.benchmarks=[]", f"run.dir={folder}"])
        run = StoredRun(Path(folder))
        with new_page(chromium) as page:
            short = _measure(run, page)
            _pad(run, options.steps, options.tasks)
            long = _measure(run, page)
    print(f"{'':20}{'one step':>10}{'long':>10}{'ratio':>10}")
    for name in long:
        print(f"{name:20}{short[name]:10}{long[name]:10}{long[name] / short[name]:10.1f}")
    print(json.dumps({"one_step": short, "long": long}))


if __name__ == "__main__":
    main()
