"""Whether the report tells tasks that harden from those that stay flat or collapse."""

import json

import pytest

import azr
from azr.cli import main
from azr.runs.alerts import MetricAlerts, alerts_of
from azr.runs.climb import climb_of, families_of
from azr.runs.report.page import describe
from azr.runs.stored import StoredRun
from azr.selfplay.environment import SelfPlay
from azr.types import Reply
from tests.helpers import read_rows, write_rows

METHODS = "upper lower title swapcase capitalize casefold strip lstrip rstrip".split()  # noqa: SIM905


def scripted(lines_at, is_new_at):
    """A proposer whose programs have `lines_at(step)` working lines."""

    class Proposer:
        def __init__(self, step):
            self._step, self._count = step, 0

        async def submit(self, request):
            replies = []
            for _ in range(request.samples):
                self._count += 1
                number = self._step * 100 + self._count if is_new_at(self._step) else 0
                lines = [
                    f"    s = s[::-1] + {f'{number}.{n}'!r}" for n in range(lines_at(self._step))
                ]
                text = "\n".join(["(s):", *lines, "    return s", "print(f('ab'))  #"])
                replies.append(Reply((5,), (float("nan"),), (0,), text, False))
            return replies

    return Proposer


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trend", "lines_at", "is_new_at"),
    [
        ("harden", lambda step: step, lambda step: True),
        ("flat", lambda step: 2, lambda step: True),
        ("collapse", lambda step: 2, lambda step: step < 3),
    ],
)
def test_the_report_of_a_scripted_run_names_its_trend(
    tmp_path, monkeypatch, capsys, trend, lines_at, is_new_at
):
    proposer, rollout = scripted(lines_at, is_new_at), SelfPlay.rollout
    monkeypatch.setattr(SelfPlay, "rollout", lambda self, _, n: rollout(self, proposer(n), n))
    keys = ["experiment=smoke", "run.steps=6", "eval.benchmarks=[]", "selfplay.kinds=[code_o]"]
    keys += ["selfplay.objectives=[labels]", "selfplay.buffer.max_per_shape=null"]
    keys += ["selfplay.proposer.prompts=1", "selfplay.proposer.samples=2", "selfplay.max_seeds=4"]
    azr.train(
        [*keys, "selfplay.solver.tasks=2", "selfplay.solver.max_tokens=99", f"run.dir={tmp_path}"]
    )
    climb = describe(StoredRun(tmp_path))["climb"]
    assert climb["trend"] == trend and climb["text"] in (tmp_path / "report.html").read_text()
    said = capsys.readouterr().err.partition("step 5/6")[0]
    assert ("Novelty has collapsed" in said) == (trend == "collapse")


@pytest.mark.parametrize(
    ("trend", "sizes"),
    [
        ("unknown", [10, 12, 14, 16, 18]),
        ("flat", [8, 14, 12, 12, 11, 19]),  # a third larger, but the steps differ as much
        ("flat", [10, 10, 10, 10, 11, 11]),
        ("harden", [10, 11, 13, 15, 17, 18]),
    ],
)
def test_sizes_show_a_trend_only_beyond_their_noise(trend, sizes):
    assert climb_of([{"propose/program_size": size} for size in sizes], {}, None)["trend"] == trend


def matrix_of(*rows):
    stretches = [{"first_step": a, "last_step": a + 9, "tasks": 100} for a in (1, 11)]
    checkpoints = [{"step": step, "scores": scores} for step, scores in rows]
    return {"stretches": stretches, "checkpoints": checkpoints}


@pytest.mark.parametrize(
    ("trend", "matrix"),
    [
        ("harden", matrix_of((0, [0.3, 0.1]), (20, [0.8, 0.5]))),
        ("flat", matrix_of((0, [0.1, 0.1]), (20, [0.8, 0.75]))),  # only the solver is better
        ("flat", matrix_of((0, [0.2, 0.2]), (10, [0.9, 0.3]), (20, [0.8, 0.8]))),  # it saw one
        ("ease", matrix_of((0, [0.1, 0.4]), (20, [0.5, 0.9]))),
    ],
)
def test_scores_tell_harder_tasks_from_a_better_solver_whatever_the_sizes(trend, matrix):
    rows = [{"step": step, "propose/program_size": step} for step in range(1, 21)]
    assert climb_of(rows, {}, matrix)["trend"] == trend


@pytest.mark.slow
def test_the_command_scores_each_checkpoint_on_new_inputs_from_each_stretch(tmp_path, capsys):
    azr.train(
        ["experiment=smoke", "eval.benchmarks=[]", "run.checkpoint_every=2", f"run.dir={tmp_path}"]
    )
    assert main(["curriculum", str(tmp_path), "--stretches", "2", "--tasks", "3"]) == 0
    matrix = json.loads((tmp_path / "curriculum.json").read_text())
    assert [row["step"] for row in matrix["checkpoints"]] == [0, 2, 4]
    assert matrix["stretches"][0]["last_step"] < matrix["stretches"][1]["first_step"]
    assert "steps 1-2" in capsys.readouterr().out
    assert '"matrix":{"format":1' in (tmp_path / "report.html").read_text()
    trained = {(r["snippet"], r["input"]) for r in read_rows(tmp_path / "buffers/code_o.jsonl")}
    asked = [row for file in tmp_path.glob("curriculum/*/*.jsonl") for row in read_rows(file)]
    assert {row["snippet"] for row in asked} <= {program for program, _ in trained}
    assert {(row["snippet"], row["input"]) for row in asked} - trained


@pytest.mark.parametrize("arguments", [[], ["--tasks", "0"], ["limit=3"]])
def test_the_command_refuses_what_it_cannot_use(tmp_path, arguments):
    assert main(["curriculum", str(tmp_path), *arguments]) == 2


def test_the_deepest_line_of_a_family_comes_first(tmp_path):
    parents = {"a": None, "b": "a", "c": "a", "d": "c", "e": "gone", "f": None}
    rows = [{"id": id, "parent": parent, "snippet": id} for id, parent in parents.items()]
    (tmp_path / "buffers").mkdir()
    write_rows(tmp_path / "buffers/code_o.jsonl", rows)
    (family,) = families_of(StoredRun(tmp_path))
    assert [(m["program"], m["generation"]) for m in family] == [
        ("a", 0),
        ("c", 1),
        ("d", 2),
        ("b", 1),
    ]


def test_a_kind_that_is_never_solved_is_named_within_a_short_run():
    alerts = MetricAlerts(steps=6)
    told = [alerts.note({"step": step, "solve/code_f/correct": 0.0}) for step in (1, 2, 3)]
    assert not told[0] and "never solved" in told[1][0] and not told[2]


@pytest.mark.parametrize(("last", "is_named"), [(0.2, True), (0.28, False)])
def test_a_score_that_falls_beyond_noise_is_named(last, is_named):
    scores = enumerate([0.1, 0.3, last])
    rows = [{"step": n, "eval/mine/pass@1": score, "eval/mine/n": 300} for n, score in scores]
    assert ("from 30.0% at step 1" in str(alerts_of(rows, 6))) == is_named
