"""A user's kind that is not Python, through every part that must serve it."""

import asyncio
import json
from itertools import cycle

import pytest

import azr
from azr.cli import main
from azr.config.compose import compose
from azr.config.schema import Config
from azr.prompts.endpoint import endpoint_prompts
from azr.types import Reply
from tests.helpers import ROOT, play, read_rows, selfplay, write_rows

SORTING = f"{ROOT}/examples/sorting_kind.py:Sorting"
NOT_PYTHON = """
import azr

class Sql(azr.OutputPrediction):
    name = "sql"

    def verify(self, draft, verifier):
        return azr.Task("SELECT a FROM t", ("1",), ("1",))
"""


class Scripted:
    def __init__(self, proposals, answer):
        self._proposals, self._answer, self.prompts = cycle(proposals), answer, []

    def submit(self, request):
        prompt = "".join(map(chr, request.prompt))
        self.prompts.append(prompt)
        is_proposal = prompt.endswith(("Word:", "CREATE TABLE"))
        texts = [
            next(self._proposals) if is_proposal else self._answer for _ in range(request.samples)
        ]
        return asyncio.sleep(0, [Reply((5,), (-1.0,), (0,), text, False) for text in texts])


def first_step(sandbox, sampler, *overrides):
    sizes = ["selfplay.proposer.prompts=1", "selfplay.proposer.samples=4", "selfplay.max_seeds=4"]
    sizes += ["selfplay.solver.tasks=2", "selfplay.solver.max_tokens=99"]
    rules = ["selfplay.labels.variants=4", "selfplay.rewards.learnability=inverse"]
    config = compose(Config, ["experiment=quick", *sizes, *rules, *overrides])
    environment = selfplay(config, endpoint_prompts(config.prompt), sandbox)
    asyncio.run(environment.prepare(sampler))
    rollout = play(environment, sampler, 1)
    labels = ["".join(map(chr, e.prompt + e.tokens)) for e in rollout.episodes if e.imitated]
    return environment, [row for row in rollout.samples if row["role"] == "propose"], labels


def test_it_is_rewarded_stored_and_labelled_by_its_own_rules(sandbox):
    sampler = Scripted([" zebra\n", " zebra\n", " 12\n", " yak\n"], " aky\n")
    environment, proposals, labels = first_step(
        sandbox, sampler, f"selfplay.kinds=[{SORTING}]", "options.letters=6"
    )
    assert [row["reward"] for row in proposals] == [1.0, -0.5, -1.0, -0.25]
    assert "Word: zebra\nSorted: aberz\n" in labels
    assert not any(
        "Uses" in prompt for prompt in sampler.prompts
    )  # Python's topics are not its own
    state = json.loads(json.dumps(environment.state_dict()))
    assert [len(row["snippet"]) for row in state["buffers"]["sorting"]] == [6, 6, 6, 6, 5, 3]
    before = list(environment.archive.buffers["sorting"])
    environment.load_state_dict(state)
    assert list(environment.archive.buffers["sorting"]) == before and before[-1].data == {
        "sorted": "aky"
    }


def test_an_sql_proposal_serves_both_kinds_and_a_wrong_query_becomes_a_task(sandbox):
    tables = " t (a, b);\nINSERT INTO t VALUES (1, 7), (2, 9), (4, 3);\n"
    sampler = Scripted([f"{tables}SELECT a * b - 1 FROM t;\n\n"], " -SUM(b), 7 * 2 FROM t;")
    kinds = ("selfplay.kinds=[code_o,sql_rows,sql_query]", "selfplay.proposer.skip=[sql_query]")
    environment, proposals, labels = first_step(
        sandbox, sampler, *kinds, "selfplay.solver.choice=new_first"
    )
    stored = environment.state_dict()["buffers"]
    new = {kind: [row["snippet"] for row in rows if row["step"]] for kind, rows in stored.items()}
    queries = ["SELECT a * b - 1 FROM t;", "SELECT -SUM(b), 7 * 2 FROM t;"]
    assert new == {"code_o": [], "sql_rows": queries, "sql_query": queries}
    assert {row["kind"] for row in proposals} == {"code_o", "sql_rows"}
    assert sum("a * b - 1 FROM t;\n-- Result: (" in label for label in labels) == 5
    assert any("\n-- Uses " in prompt for prompt in sampler.prompts)


def test_a_python_kind_with_another_language_is_told_what_to_subclass(tmp_path):
    (tmp_path / "kind.py").write_text(NOT_PYTHON)
    with pytest.raises(azr.UserError, match=r"subclass azr.DomainKind"):
        azr.train(
            [
                "experiment=smoke",
                f"selfplay.kinds={tmp_path}/kind.py:Sql",
                f"run.dir={tmp_path}/run",
                "eval.at_start=false",
            ]
        )


@pytest.mark.slow
def test_a_run_of_it_is_evaluated_reported_checked_and_shared(tmp_path, capsys):
    run, kinds = tmp_path / "run", f"[{SORTING}]"
    settings = ["experiment=smoke", f"selfplay.kinds={kinds}", "options.letters=5", "run.steps=1"]
    result = azr.train([*settings, f"run.dir={run}", "eval.limit=6", "selfplay.patience=9"])
    assert result.after["heldout"]["n"] == 6 and '"sorted' in (
        run / "report.html"
    ).read_text().replace("\\", "")

    with pytest.raises(azr.UserError, match="To load their code, add kinds="):
        azr.evaluate([f"model.path={run}"])
    again = azr.evaluate(
        [f"model.path={run}/model", f"kinds={kinds}", "limit=6", f"output={tmp_path}/eval"]
    )
    rows = [
        read_rows(folder / "heldout.jsonl")
        for folder in (again.output_dir, run / "eval/step-000001")
    ]
    assert [row["task_digest"] for row in rows[0]] == [row["task_digest"] for row in rows[1]]

    mine = write_rows(tmp_path / "mine.jsonl", [{"kind": "sorting", "program": "cab"}])
    replies = write_rows(
        tmp_path / "replies.jsonl",
        [{"id": 0, "responses": ["abc", "Word: cab\nSorted: abc", "cba"]}],
    )
    azr.evaluate(
        [
            f"responses={replies}",
            "benchmarks=[mine]",
            f"data.mine={mine}",
            f"kinds={kinds}",
            f"output={tmp_path}/saved",
        ]
    )
    assert read_rows(tmp_path / "saved/mine.jsonl")[0]["correct"] == [True, True, False]

    capsys.readouterr()
    assert (
        main(["check", str(run / "buffers/sorting.jsonl"), f"selfplay.kinds={kinds}", "--json"])
        == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert report["kept"] == report["rows"] == len(result.tasks) and not report["repaired"]
    assert main(["share", str(run), "buffers", "--output", str(tmp_path / "shared")]) == 0
    assert "sorting tasks have no prompt" in capsys.readouterr().err
    tasks = azr.TaskSet(run, kinds=[SORTING])
    row = tasks.prompts()[0]
    assert [tasks.score(row, reply) for reply in ("".join(sorted(row["program"])), "x")] == [1, 0]
