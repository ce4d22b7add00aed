"""Files as people really save them give the same result as clean ones, or name the cause."""

import json
import zipfile

import numpy
import pandas
import pytest

import azr
from azr.cli import main
from azr.config.compose import compose
from azr.config.schema import Config
from azr.domains.python.held_out import reserved_tasks
from azr.errors import UserError
from azr.tasks.seeds import read_seeds, seed_files
from azr.tasks.task import Task
from azr_sandbox import trl_reward
from tests.helpers import ROOT, kinds, problems_in, read_rows, write_rows

WRITERS = {
    "csv": lambda table, path: table.to_csv(path, encoding="utf-8-sig", lineterminator="\r\n"),
    "tsv": lambda table, path: table.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "csv.gz": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "jsonl": lambda table, path: write_rows(path, table.to_dict("records")),  # with NaN
}


def saved(tmp_path, name, rows, ending):
    table = pandas.DataFrame(rows).rename(columns=str.upper)
    WRITERS[ending](table, path := tmp_path / f"{name}.{ending}")
    return path


@pytest.mark.parametrize("ending", WRITERS)
def test_questions_and_responses_score_alike_in_every_format(tmp_path, ending):
    questions = [
        {"id": "b", "question": 'Say "1, 2",\nin é', "answer": "[1, 2]"},
        {"id": "a", "question": "Say NA", "answer": "025"},
    ]
    responses = [
        {"id": "a", "responses": ["25", "it's 26"]},
        {"id": "b", "responses": ["[1,2]", "1"]},
    ]
    files = [f"data.mine={saved(tmp_path, 'q', questions, ending)}"]
    files += [f"responses={saved(tmp_path, 'r', responses, ending)}"]
    azr.evaluate(["benchmarks=mine", *files, f"output={tmp_path / 'out'}"])
    rows = read_rows(tmp_path / "out/mine.jsonl")
    assert [(row["id"], row["correct"]) for row in rows] == [(id, [True, False]) for id in "ba"]


@pytest.mark.parametrize("ending", WRITERS)
def test_seeds_read_alike_in_every_format(tmp_path, ending):
    rows = [read_rows(ROOT / f"seeds/smoke/{kind}.jsonl")[0] for kind in ("code_o", "code_f")]
    seeds = read_seeds(saved(tmp_path, "seeds", rows, ending), kinds())
    assert [seed.meant for seed in seeds] == [{row["kind"]: Task.from_row(row)} for row in rows]


@pytest.mark.parametrize("ending", WRITERS)
@pytest.mark.parametrize("field", ["question", "answer"])
def test_an_empty_cell_is_missing(tmp_path, ending, field):
    rows = [{"question": "One?", "answer": 1.0}, {"question": "Two?", "answer": 2.0}]
    del rows[1][field]
    with pytest.raises(UserError, match=f"the field {field}.* is missing"):
        problems_in("mine", saved(tmp_path, "rows", rows, ending))


def test_a_float32_gold_is_what_was_written(tmp_path, graders):
    table = pandas.DataFrame({"question": ["?"], "answer": numpy.float32([2.1]), "grader": "exact"})
    table.to_parquet(tmp_path / "rows.parquet")
    assert problems_in("mine", tmp_path / "rows.parquet")[0].score("2.1", graders)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.arrow", b"ARROW1\0\0", "an Arrow file. Rows are read from"),
        ("a.txt", b"question,answer\nOne?,1\n", "not valid JSON.*csv"),
        (
            "a.csv",
            b"question;answer\nHalf?;0,5\n",
            "line 2: the field answer is .0,5., whose comma",
        ),
        ("a.csv", b"My sums\nquestion,answer\n", "line 2: it has 2 cells.*name the columns"),
        ("a.csv", b'question,answer\n"One?,1\n', "line 2: a cell's quotes"),
        ("a.csv", b"question,answer\nOne?,['a' 'b']\n", "without commas"),
        ("a.csv", b"question,Answer,ANSWER\nOne?,1,2\n", "both 'Answer' and 'ANSWER'"),
        ("a.jsonl", b'{"question": " ", "answer": 1}', "its question is empty"),
        ("a.jsonl", b'{"question": "?", "answer": 1, "data_source": []}', "must be text"),
    ],
)
def test_what_cannot_be_read_names_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        problems_in("mine", tmp_path / name)


def test_a_zip_archive_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("sheet", "1")
    with pytest.raises(UserError, match="a zip archive"):
        read_seeds(tmp_path / "a.xlsx")


def test_evalplus_own_layout_is_scored_on_its_inputs(tmp_path, graders):
    row = {
        "task_id": "Mbpp/1",
        "prompt": '"""\nJoin them.\nassert set(join((1,), (2,))) == set((1, 2))\n"""\n',
        "entry_point": "join",
        "canonical_solution": "def join(a, b):\n    return a + b + ()",
        "assertion": "assert set(join((1,), (2,))) == set((1, 2))",
        "base_input": [[[1], [2]]],
        "plus_input": [[[], [5, 6]]],
        "atol": 0,
    }
    (problem,) = problems_in("mbpp_plus", write_rows(tmp_path / "m.jsonl", [row]))
    bodies = ("b + a + ()", "(1, 2)")
    assert [problem.score(f"def join(a, b): return {b}", graders) for b in bodies] == [True, False]
    assert problem.question.instruction.text.startswith("Join them.\n\nIt must pass")


def test_unparsed_golds_are_listed_and_other_prompts_are_warned_of(tmp_path, capsys):
    questions = [{"question": "?", "answer": gold} for gold in ("2", "\\frac{1}{", "1, ..., n")]
    responses = [{"id": number, "responses": ["2"]} for number in range(3)]
    files = [f"data.mine={write_rows(tmp_path / 'q.jsonl', questions)}"]
    files += [f"responses={write_rows(tmp_path / 'r.jsonl', responses)}"]
    for style in ("plain", "think"):
        result = azr.evaluate(["benchmarks=mine", *files, f"output={tmp_path / style}"])
        as_if_sampled = {"mine": result.results["mine"] | {"settings": {"prompt.style": style}}}
        (tmp_path / style / "results.json").write_text(json.dumps(as_if_sampled))
    assert result.results["mine"]["unparsed_golds"] == ["1", "2"]
    assert main(["compare", str(tmp_path / "plain"), str(tmp_path / "think")]) == 0
    assert "prompt.style is 'plain' in one and 'think' in the other" in capsys.readouterr().err


def test_a_run_stands_for_its_last_evaluation(capsys):
    run = str(ROOT / "tests/releases/0.1.0")
    assert main(["compare", run, run]) == 0 and "step-000002" in capsys.readouterr().err


def test_exported_tasks_serve_as_seeds_and_in_trl(tmp_path, sandbox):
    folder = tmp_path / "tasks"
    assert (
        main(["share", str(ROOT / "tests/releases/0.1.0"), "buffers", "--output", str(folder)]) == 0
    )
    table, seeds = (
        pandas.read_parquet(folder / "train.parquet"),
        read_seeds(folder / "train.parquet", kinds()),
    )
    assert [[kind.name for kind in seed.drafts] for seed in seeds] == [
        [kind] for kind in table["kind"]
    ]
    assert seed_files([folder]) == [folder / "train.parquet"]
    table = table.groupby("kind").head(2)
    answers = [
        {"code_i": f"f({row.inputs[0]})", "code_o": row.outputs[0], "code_f": row.program}[row.kind]
        for row in table.itertuples()
    ]
    assert trl_reward(answers, sandbox=sandbox, **table.to_dict("list")) == [1.0] * 6


def test_a_users_task_keeps_all_its_pairs():
    task = Task("def f(x): return x", ("1", "2"), ("1", "2"))
    assert Task.from_row(json.loads(json.dumps(task.to_row("mine")))) == task


def test_check_lists_what_training_would_refuse(tmp_path, capsys):
    held_out = reserved_tasks("heldout")["code_o"][0]
    programs = ["def f(x):\n    return ~x * 3", "def f(y):\n    y = y\n    return -3 * y - 3"]
    programs += ["def f(x):\n    return ~x * 4", "def f(x):\n    return 9"]
    rows = [{"program": program, "input": "2"} for program in programs]
    padded = held_out.program.replace(":\n", ":\n    if False: pass\n", 1)
    file = write_rows(
        tmp_path / "s.jsonl", [*rows, {"snippet": padded, "input": held_out.inputs[0]}]
    )
    assert main(["check", str(file), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    lines = [report[f"{what}_lines"] for what in ("repeated", "trivial", "reserved")]
    assert (report["kept"], lines) == (5, [[2], [4], [5]])
    assert main(["check", str(file), "--output", str(file / "below-a-file.jsonl")]) == 2
    assert "cannot be written" in capsys.readouterr().err


def test_check_judges_an_induction_task_by_its_own_pairs(tmp_path, capsys):
    row = {"kind": "code_f", "program": "def f(x):\n    return abs(x)", "message": ""}
    tables = (["3", "-4", "-5", "7"], ["3", "-4", "-5", "5"])
    file = write_rows(tmp_path / "s.jsonl", [row | {"inputs": inputs} for inputs in tables])
    assert main(["check", str(file), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["trivial_lines"] == [2]


def with_experiment(tmp_path, text, *overrides, name="mine.yaml"):
    (tmp_path / "experiment").mkdir(exist_ok=True)
    (tmp_path / "experiment/unused.yaml").write_text("a: [")
    (tmp_path / "experiment" / name).write_text(text)
    return compose(Config, ["experiment=mine", *overrides], str(tmp_path))


@pytest.mark.parametrize("header", ["# @package _global_\n", "# Mine\n\n# @package _global_\n", ""])
@pytest.mark.parametrize("name", ["mine.yaml", "mine.yml"])
def test_an_experiment_file_is_obeyed(tmp_path, header, name):
    text = f"{header}defaults: [smoke]\nrecipe: paper\nlearner:\n  lr: 1e-3\n"
    config = with_experiment(tmp_path, text, name=name)
    assert (config.recipe, config.selfplay.solver.estimates) == ("paper", 8)
    assert (config.learner.lr, config.run.steps) == (1e-3, 4)


def test_an_override_still_wins_over_the_files_recipe(tmp_path):
    assert with_experiment(tmp_path, "recipe: paper", "recipe=default").selfplay.share_programs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run:\n  steps: 1\nrun:\n  seed: 2", "mine.yaml, line 3: found duplicate key run"),
        ("run:\n\tsteps: 1", "mine.yaml, line 2: .* not tabs"),
        ("defaults: [mine]", "mine.yaml includes itself"),
        ("recipe: papr", "mine.yaml: there is no recipe 'papr'. Did you mean paper"),
        ("- run", "mine.yaml must hold `key: value`"),
    ],
)
def test_a_broken_experiment_names_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        with_experiment(tmp_path, text)


def test_a_dry_run_refuses_seeds_that_are_not_there(capsys):
    assert main(["train", "experiment=smoke", "selfplay.seeds=nowhere", "--dry-run"]) == 2
    assert "no seed file" in capsys.readouterr().err
