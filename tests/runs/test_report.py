"""The report of a real run, in a real browser."""

import shutil

import pytest

import azr
from azr.cli import main
from scripts.bench.report import find_chromium, new_page
from tests.helpers import read_rows, write_rows

HOSTILE = "</script><script>window.owned = 1</script><img src=x onerror='window.owned = 1'><!--"
OWN_ENVIRONMENT = """
import azr

class Brevity(azr.Environment):
    def __init__(self, setup):
        self.setup = setup

    async def rollout(self, sampler, step):
        request = self.setup.request("x =", samples=4, max_tokens=8, name=f"brevity/{step}")
        replies = await sampler.submit(request)
        episodes = [azr.Episode.from_reply(request.prompt, r, -len(r.text), "x") for r in replies]
        return azr.Rollout(episodes, {"brevity/(length)": len(replies[0].text)})
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    seed = {"snippet": f"def f(x):\n    return [x, {HOSTILE!r}]", "input": "1"}
    seeds = f"selfplay.seeds={write_rows(folder / 'seeds.jsonl', [seed])}"
    small = ["eval.limit=3", "run.steps=2", "selfplay.kinds=[code_i,code_o]", "selfplay.patience=9"]
    return azr.train(["experiment=smoke", *small, seeds, f"run.dir={folder / '<b>run'}"]).run_dir


@pytest.fixture
def page():
    if not (chromium := find_chromium()):
        pytest.skip("no Chromium is installed")
    with new_page(chromium) as page:
        yield page


def test_a_programs_text_cannot_end_the_pages_script(run):
    assert HOSTILE in (run / "tasks.jsonl").read_text()
    assert "<script>window.owned" not in (run / "report.html").read_text()


def test_what_is_no_run_is_named(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2 and "is not a run" in capsys.readouterr().err


@pytest.mark.slow
def test_the_page_filters_stays_text_and_asks_for_nothing(run, page, tmp_path):
    other, output = shutil.copytree(run, tmp_path / "other"), tmp_path / "both.html"
    assert main(["report", str(run), str(other), "--output", str(output)]) == 0
    asked, errors = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(output.as_uri())
    legend = page.locator("#learning .card").first.locator(".legend span")
    legend.first.wait_for()
    assert legend.all_text_contents() == ["<b>run", "other"]
    assert "on heldout" in page.inner_text("#runs")

    tasks = read_rows(run / "tasks.jsonl")

    def narrow(keeps):
        kept = list(filter(keeps, tasks))
        assert len(kept) < len(read_rows(run / "tasks.jsonl"))
        assert page.inner_text("#count").startswith(f"{len(kept)} of ")
        assert page.locator("#cards article").count() == min(24, len(kept))
        return kept

    page.select_option("[name=kind]", "code_o")
    tasks = narrow(lambda task: task["kind"] == "code_o")
    page.fill("[name=first]", "2")
    tasks = narrow(lambda task: task["step"] == 2)
    page.select_option("[name=solved]", "always")
    narrow(lambda task: task["solve_rate"] == 1)
    page.select_option("[name=solved]", "never")
    page.fill("[name=text]", "window.owned")
    assert narrow(lambda task: not task["solve_rate"] and "window.owned" in task["program"])
    assert HOSTILE in page.inner_text("#cards") and page.locator("#cards .keyword").count()
    assert page.evaluate("window.owned") is None
    assert asked == [output.as_uri()] and not errors


@pytest.mark.slow
def test_printing_draws_the_charts_that_were_never_in_view(run, page):
    page.goto((run / "report.html").as_uri())
    page.locator("#learning .main-svg").first.wait_for()
    assert page.locator(".plot:empty").count()
    page.pdf()
    assert not page.locator(".plot:empty").count()


@pytest.mark.slow
def test_a_users_environment_has_its_metrics_and_replies_shown(page, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_ENVIRONMENT)
    keys = ["experiment=smoke", "run.steps=2", "eval.benchmarks=[]", f"run.dir={tmp_path / 'run'}"]
    run = azr.train([*keys, f"mix.environments={tmp_path / 'mine.py'}:Brevity"]).run_dir
    page.goto((run / "report.html").as_uri())
    assert page.inner_text("#own h3") == "brevity/(length)"
    assert page.inner_text("#count").startswith("2 of 2") and page.is_hidden("#climbing")
    assert "x =" in page.inner_text("#cards") and page.locator("#cards .answer").count() == 8


@pytest.mark.slow
def test_a_wrong_trace_is_marked_where_it_first_differs(run, page, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    traces = {
        "right": "def f # x=1\ny = x # y=1\n=> 1",
        "wrong": f"def f # x=1\ny = x # y={HOSTILE}",
    }
    write_rows(run / "tasks.jsonl", [read_rows(run / "tasks.jsonl")[0] | {"traces": traces}])
    assert main(["report", str(run)]) == 0
    page.goto((run / "report.html").as_uri())
    assert page.locator("#stories mark").all_text_contents() == [HOSTILE, "1"]
