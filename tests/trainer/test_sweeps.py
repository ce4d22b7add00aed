"""Sweeps, and the arms and intervals that come of them."""

import csv
import json
import shutil
from random import Random
from xml.etree import ElementTree

import pytest

from azr.cli import main
from azr.config.overrides import grid
from azr.errors import UserError
from azr.evaluation.seeds import difference_over_seeds, mean_over_seeds, t_quantile
from scripts.bench.report import find_chromium, new_page
from tests.helpers import azr

FRAGILE = """
import os
import azr

class Kind(azr.OutputPrediction):
    def verify(self, draft, verifier):
        if self.config.solver.warmup_steps and os.environ.get("CRASH"):
            os._exit(9)
        return super().verify(draft, verifier)
"""


def test_a_grid_is_in_hydras_spelling():
    runs = grid(["ablation=none,[a,b]", "run.seed=range(2)", "selfplay.kinds=[x,y]", "k='a,b'"])
    assert [swept for _, swept in runs][::3] == [
        ["ablation=none", "run.seed=0"],
        ["ablation=[a,b]", "run.seed=1"],
    ]
    assert len(runs) == 4 and runs[0][0][2:] == ["selfplay.kinds=[x,y]", "k='a,b'"]
    sweep = grid(["k=null,my rewards.py:longer,'a,b',1e-5"])
    assert [run[0] for run, _ in sweep] == [
        "k=null",
        "k=my rewards.py:longer",
        "k='a,b'",
        "k=1e-05",
    ]
    with pytest.raises(UserError, match="more than 1000 runs"):
        grid(["run.seed=range(1000000000)"])


def test_a_mistake_in_one_run_is_found_before_any_begins(tmp_path, capsys):
    assert main(["train", "-m", "experiment=smoke", "run.steps=1,0", f"run.dir={tmp_path}"]) == 2
    assert "With run.steps=0" in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_students_quantiles():
    assert [round(t_quantile(n), 3) for n in (1, 2, 10, 1000)] == [12.706, 4.303, 2.228, 1.962]


@pytest.mark.parametrize("spread", [0, 0.08])
def test_the_intervals_cover_the_truth_whether_or_not_the_seeds_differ(spread):
    random, covered, narrow = Random(0), 0, 0

    def arm(chances):
        skills = [random.gauss(0, spread) for _ in range(3)]
        return [[float(random.random() < chance + skill) for chance in chances] for skill in skills]

    for _ in range(100):
        chances = [random.uniform(0.2, 0.6) for _ in range(200)]
        one, other = arm(chances), arm(chances)
        score, change = mean_over_seeds(one), difference_over_seeds(one, other)
        covered += (score.low <= 0.4 <= score.high) + (change.low <= 0 <= change.high)
        narrow += change.high - change.low < 0.3 + 3 * spread
    assert covered >= 184 and narrow >= 75


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two arms by two seeds. The first arm's processes die at first, and its name sorts last."""
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "kind.py").write_text(FRAGILE)
    arguments = ["train", "-m", "experiment=smoke", "run.steps=1", "eval.limit=4"]
    arguments += [f"selfplay.kinds={folder / 'kind.py'}:Kind", "selfplay.max_seeds=8"]
    arguments += ["ablation=seeds_only,none", "run.seed=0,1", f"run.dir={folder / 'runs'}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CRASH", "1")
        first = azr(*arguments)
    return folder / "runs", first, azr(*arguments)


@pytest.mark.slow
def test_a_sweep_survives_failed_runs_and_then_does_only_those(sweep):
    folder, first, second = sweep
    assert first.returncode == 1 and "2 of 4 runs failed" in first.stderr
    assert "ablation=none" in first.stdout or "recipe=default" in first.stdout
    assert second.returncode == 0 and second.stderr.count("is done already") == 2
    rows = list(csv.DictReader((folder / "summary.csv").open()))
    assert [(row["arm"], row["seeds"]) for row in rows] == [
        ("ablation=seeds_only", "2"),
        ("ablation=none", "2"),
    ]
    results = folder.glob("ablation=none*/eval/step-000001/results.json")
    scores = [json.loads(file.read_text())["heldout"]["pass@1"] for file in results]
    assert float(rows[1]["low"]) < float(rows[1]["mean"]) == pytest.approx(sum(scores) / 2)
    assert "ablation=seeds_only" in "".join(
        ElementTree.parse(folder / "summary.svg").getroot().itertext()
    )


@pytest.mark.slow
def test_compare_tests_arm_against_arm_and_counts_no_copy_as_a_seed(sweep, tmp_path, capsys):
    assert main(["compare", str(sweep[0]), "--json", "--svg", str(tmp_path / "figure.svg")]) == 0
    (contrast,) = json.loads(capsys.readouterr().out)["contrasts"]
    assert (contrast["arm"], contrast["against"]) == ("ablation=none", "ablation=seeds_only")
    copy = shutil.copytree(next(sweep[0].glob("ablation=none*")), tmp_path / "copy")
    assert main(["compare", str(sweep[0]), str(copy), "--json"]) == 0
    assert [arm["seeds"] for arm in json.loads(capsys.readouterr().out)["arms"]] == [2, 1, 1, 1]


@pytest.mark.slow
def test_names_follow_the_order_of_the_sweeps_command_and_say_whose_they_are(sweep, capsys):
    assert main(["compare", str(sweep[0]), "--names", "control,ours"]) == 0
    assert '"control" is ablation=seeds_only.\n"ours" is ablation=none.' in capsys.readouterr().out


@pytest.mark.slow
def test_runs_of_an_edited_plugin_are_another_arm(sweep, tmp_path, capsys):
    runs = [shutil.copytree(run, tmp_path / run.name) for run in sweep[0].glob("ablation=none*")]
    record = json.loads((runs[0] / "run.json").read_text())
    record["history"][0]["inputs"][f"plugin {record['plugins'][0]['name']}"] = "0" * 64
    (runs[0] / "run.json").write_text(json.dumps(record))
    assert main(["compare", str(tmp_path), "--json"]) == 0
    assert "plugins=00000000" in capsys.readouterr().out


@pytest.mark.slow
def test_the_report_draws_a_line_and_a_band_for_each_arm(sweep):
    if not (chromium := find_chromium()):
        pytest.skip("no Chromium is installed")
    with new_page(chromium) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((sweep[0] / "report.html").as_uri())
        plot = page.locator("#learning .card").first
        plot.scroll_into_view_if_needed()
        plot.locator(".main-svg").first.wait_for()
        assert plot.locator(".legend span").all_text_contents() == [
            "ablation=seeds_only",
            "ablation=none",
        ]
        assert plot.locator(".js-fill").count() == 2 and not errors
        assert "difference (95%)" in page.inner_text("#arms")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.locator("#arms .card").evaluate("card => card.scrollWidth <= card.clientWidth")
