import gzip
import json
import os
import socket
import subprocess
import sys

import pytest

import azr
from azr.cli import main
from azr.evaluation.benchmarks import SUITES
from azr.evaluation.scores import results_of
from tests import helpers
from tests.helpers import SMOKE_MODEL, read_rows, write_rows
from tests.sandbox.serving import serving

QUESTIONS = [{"question": f"Say {n}.", "answer": n, "grader": "exact"} for n in range(8)]


@pytest.fixture
def score(tmp_path):
    data = write_rows(tmp_path / "my questions.jsonl", QUESTIONS)

    def score(rows, output="out", *more):
        responses = write_rows(tmp_path / f"{output}.jsonl", rows)
        given = [f"data.mine={data}", f"responses={responses}", f"output={tmp_path / output}"]
        return azr.evaluate(["benchmarks=[mine]", *given, *more])

    return score


def test_only_the_answered_problems_are_scored(score):
    result = score([{"id": "3", "responses": ["3", "4"]}, {"id": 1.0, "responses": ["", 2]}])
    stored = json.loads((result.output_dir / "results.json").read_text())["mine"]
    assert [stored[key] for key in ("pass@1", "pass@2", "n", "unparsed")] == [0.25, 0.5, 2, 0.25]
    rows = read_rows(result.output_dir / "mine.jsonl")
    assert [(r["id"], r["correct"]) for r in rows] == [("1", [False, False]), ("3", [True, False])]
    assert score([{"id": 3, "responses": ["3"]}]).results["mine"]["pass@1"] == 1


@pytest.mark.parametrize(
    ("rows", "more", "message"),
    [
        ([{"id": 9, "responses": ["1"]}], [], "line 1: mine has no problem '9'"),
        ([{"id": 1, "responses": ["1"]}] * 2, [], "line 2: the id 1 is also that of"),
        ([{"id": 1, "completion": "1"}], [], "responses is missing; it has id, completion"),
        ([{"id": 1, "responses": []}], [], "is empty"),
        ([], ["samples=4"], "samples has no effect on saved responses"),
        ([], ["benchmarks=[mine,gsm8]"], "Did you mean gsm8k"),
        ([], ["data.gsm8k=x"], "gsm8k is not in benchmarks"),
    ],
)
def test_mistakes_are_named(score, rows, more, message):
    with pytest.raises(azr.UserError, match=message):
        score(rows, "out", *more)


def test_a_comparison_tells_a_gain_from_noise(score, capsys):
    def answers(right):
        return [{"id": n, "responses": [n if n < right else "no"]} for n in range(8)]

    one, two, eight = (str(score(answers(n), f"right{n}").output_dir) for n in (1, 2, 8))
    assert main(["compare", one, two]) == main(["compare", one, eight]) == 0
    _, small, _, large = capsys.readouterr().out.splitlines()
    assert "+12.5 ± 32.4" in small and small.endswith("within noise") and large.endswith("a gain")
    assert main(["compare", one, "nowhere"]) == 2


def test_the_papers_averages_weigh_each_set_alike():
    def rows(right, wrong):
        return [{"correct": [mark], "parsed": [True]} for mark in [True] * right + [False] * wrong]

    sets = {name: rows(1, 3) for name in SUITES["paper"]} | {"mbpp_plus": rows(100, 0)}
    averages = [
        results_of(sets)[f"{part}_average"]["pass@1"] for part in ("code", "math", "overall")
    ]
    assert averages == [0.5, 0.25, 0.375]
    del sets["amc23"]
    assert "overall_average" not in results_of(sets)


@pytest.mark.slow
def test_saved_responses_need_no_torch_and_a_service_gives_the_same_verdicts(tmp_path):
    row = {"question": "?", "grader": "code", "entry_point": "g", "tests": ["assert g(1) == 2"]}
    data = tmp_path / "data.json.gz"
    data.write_bytes(gzip.compress(json.dumps([row]).encode()))
    responses = [{"id": 0, "responses": ["def g(n): return n + 1", "def g(n): return n"]}]
    overrides = [f"responses={write_rows(tmp_path / 'r.jsonl', responses)}", f"data.mine={data}"]
    with serving() as service:
        overrides += ["benchmarks=mine", f"sandbox.urls={service.url}"]
        program = (
            f"import azr, sys; results = azr.evaluate({overrides}).results\n"
            "print(results['mine']['pass@1'], 'torch' in sys.modules)"
        )
        printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed == "0.5 False\n"


@pytest.mark.slow
def test_an_unreachable_hub_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
        }
        done = helpers.azr(
            "eval",
            f"model.path={SMOKE_MODEL}",
            "benchmarks=gsm8k",
            cwd=tmp_path,
            env=os.environ | hub,
        )
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "cannot be reached" in done.stderr and "data.gsm8k=FILE" in done.stderr


def test_an_interrupted_evaluation_resumes_and_another_is_refused(tmp_path):
    overrides = [f"model.path={SMOKE_MODEL}", "limit=3", "samples=2", f"output={tmp_path / 'out'}"]
    whole = azr.evaluate(overrides)
    assert whole.results["heldout"]["settings"]["temperature"] == 0.8
    file = tmp_path / "out/heldout.jsonl"
    rows = read_rows(file)
    rescored = azr.evaluate(
        ["benchmarks=heldout", f"responses={file}", f"output={tmp_path / 'again'}"]
    )
    assert read_rows(rescored.output_dir / "heldout.jsonl") == rows

    kept = rows[4] | {"responses": ["not asked", "again"]}
    file.write_text(json.dumps(kept) + "\n" + json.dumps(rows[0])[:20])
    azr.evaluate(overrides)
    assert read_rows(file) == [*rows[:4], kept, *rows[5:]]
    for change, message in (("samples=3", "with samples=2, not 3"), ("limit=2", "limit is lower")):
        with pytest.raises(azr.UserError, match=message):
            azr.evaluate([*overrides, change])
    assert len(read_rows(file)) == 9


@pytest.mark.slow
def test_a_run_evaluates_as_it_goes_keeps_its_best_and_is_scored_in_its_own_style(tmp_path):
    (tmp_path / "frame.txt").write_text("# Python\n{task}")
    run = azr.train(
        [
            *("experiment=smoke", "eval.benchmarks=[validation]", "eval.best=validation"),
            *("eval.every=1", "eval.limit=10", "run.checkpoint_every=0", "run.keep_checkpoints=1"),
            *("learner.lr=1e-3", f"prompt.template={tmp_path / 'frame.txt'}"),  # it soon gets worse
            f"run.dir={tmp_path / 'run'}",
        ]
    )
    (tmp_path / "frame.txt").unlink()
    scores = [row["eval/validation/pass@1"] for row in read_rows(run.run_dir / "metrics.jsonl")]
    best = scores.index(max(scores[1:]), 1)
    kept = sorted(path.name for path in run.run_dir.glob("checkpoints/*"))
    assert best < 4 and kept == [f"step-{best:06d}", "step-000004"]

    for number, path in enumerate([run.run_dir / "checkpoints" / kept[0], run.run_dir]):
        overrides = ["benchmarks=validation", "limit=10", "model.precision=float32"]
        overrides.append("sandbox.cpu_seconds=0.5")  # as in the run, since rows record their rules
        result = azr.evaluate(
            [f"model.path={path}", *overrides, f"output={tmp_path / str(number)}"]
        )
        assert result.results["validation"]["settings"]["prompt.template"] == "# Python\n{task}"
    during = read_rows(run.run_dir / f"eval/step-{best:06d}/validation.jsonl")
    assert read_rows(tmp_path / "0/validation.jsonl") == during
