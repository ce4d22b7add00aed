import csv
import json
import re
from random import Random

import pytest

from azr.cli import main
from azr.config.schema import Config
from azr.runs.report.figures import wrapped
from tests.helpers import takes_linear_time, write_rows


@pytest.fixture
def sweep(tmp_path):
    """Two arms by two seeds. The second seed trains on twice the tokens a step."""
    for lr in (1, 2):
        for seed in (0, 1):
            config, folder = Config(), tmp_path / f"sweep/{lr}-{seed}"
            config.learner.lr, config.run.seed, config.run.steps = lr / 10, seed, 2
            folder.mkdir(parents=True)
            (folder / "config.yaml").write_text(config.to_yaml())
            record = {"format": 1, "bundled_at": "/opt/azr", "prompt": {}}
            (folder / "run.json").write_text(json.dumps(record))
            timings = {"perf/learning_seconds": 30, "perf/step_seconds": 30}
            costs = timings | {"learner/trained_tokens": 100 * (1 + seed)}
            rows = [{"step": n, "mine/score": lr * n + seed} | costs for n in (1, 2)]
            write_rows(folder / "metrics.jsonl", rows)
    return tmp_path / "sweep"


def compare(sweep, *arguments):
    return main(["compare", str(sweep), "--metric", "mine/score", *map(str, arguments)])


@pytest.mark.parametrize(
    ("axis", "last"),
    [("steps", (2, 4.5, 4, 5)), ("minutes", (1, 4.5, 4, 5)), ("tokens", (200, 3.5, 3, 4))],
)
def test_a_metrics_curve_over_seeds_is_exported(sweep, tmp_path, axis, last):
    file = tmp_path / "curve.csv"
    assert compare(sweep, "--against", axis, "--csv", file, "--names", "low, =high") == 0
    *_, row = csv.DictReader(file.read_text().splitlines())
    assert (row["arm"], row["seeds"]) == ("'=high", "2")
    assert tuple(float(row[name]) for name in (axis, "mean", "low", "high")) == last


@pytest.mark.parametrize("text", ['{"format": 2, "runs": []}', '{"format": 1, "runs": 3}', "{"])
def test_a_damaged_order_of_a_sweep_is_named(sweep, tmp_path, capsys, text):
    (sweep / "sweep.json").write_text(text)
    assert compare(sweep, "--csv", tmp_path / "curve.csv") == 2
    assert "sweep.json is damaged" in capsys.readouterr().err


def test_figures_hold_the_names_as_text(sweep, tmp_path):
    svg, pdf = tmp_path / "curve.svg", tmp_path / "curve.pdf"
    assert compare(sweep, "--svg", svg, "--pdf", pdf, "--names", "_ours,$x$ <b>") == 0
    assert ">_ours<" in svg.read_text() and ">$x$ &lt;b&gt;<" in svg.read_text()
    assert pdf.read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--csv", "x", "--names", "one"], "learner.lr=0.1; learner.lr=0.2"),
        (["--csv", "x", "--metric", "mine/scor"], "Did you mean mine/score"),
        ([], "needs a file"),
    ],
)
def test_an_export_that_cannot_be_made_says_why(sweep, capsys, arguments, message):
    assert compare(sweep, *arguments) == 2 and message in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(40))
def test_a_label_fits_and_never_breaks_within_a_word(seed):
    random, words = Random(seed), ["selfplay", "proposer", "topics", "null", "lr", "0", "growth"]
    name = "".join(random.choice(words) + random.choice(".=_/ ") for _ in range(12)).strip()
    lines = wrapped(name, 24).split("\n")
    assert max(map(len, lines)) <= 24
    assert re.findall("[a-z0]+", " ".join(lines)) == re.findall("[a-z0]+", name)


def test_wrapping_takes_linear_time():
    assert takes_linear_time(lambda name: wrapped(name, 30), lambda size: "a." * size + "b" * size)
