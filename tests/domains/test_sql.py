import ast
import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import azr
import azr_sandbox
from azr.cli import main
from azr.config.schema import SelfPlayConfig
from azr.domains.sql import database
from azr.runs.outward import columns_of
from azr.tasks.held_out import domain_tasks, is_reserved_for
from azr.tasks.registry import make_kinds
from tests.helpers import ROOT, read_rows

ROWS, QUERY = make_kinds(SelfPlayConfig(["sql_rows", "sql_query"]))
PETS = """CREATE TABLE pets (name TEXT, age INT);
INSERT INTO pets VALUES ('Rex', 3), ('Tom', 5), ('Bo', 3), ('Al', 1);"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


def task(query, sandbox, kind=ROWS, tables=PETS):
    return kind.verify(azr.Task(query, (tables,)), sandbox)


@pytest.mark.parametrize(
    ("query", "answer", "verdict"),
    [
        ("SELECT name FROM pets WHERE age = 3", "[('Bo',), ('Rex',)]", "correct"),
        ("SELECT name FROM pets WHERE age = 3", "['Rex', 'Bo']", "correct"),
        ("SELECT name FROM pets WHERE age = 3 ORDER BY name", "[('Bo',), ('Rex',)]", "correct"),
        ("SELECT name FROM pets WHERE age = 3 order\nby name", "[('Rex',), ('Bo',)]", "wrong"),
        ("SELECT * FROM (SELECT age FROM pets WHERE age != 3 ORDER BY 1)", "[5, 1]", "correct"),
        ("SELECT age FROM pets WHERE age != 3 AND name != 'ORDER BY'", "[1, 5]", "correct"),
        ("SELECT age FROM pets WHERE age != 3 -- ORDER BY age", "[1, 5]", "correct"),
        ("SELECT age FROM pets WHERE age = 3", "[(3,)]", "wrong"),
        ("SELECT age FROM pets WHERE age = 3", "[('3',), ('3',)]", "wrong"),
        ("SELECT MIN(age) FROM pets", "[(True,)]", "wrong"),
        ("SELECT AVG(age) FROM pets", "[(3,)]", "correct"),
        ("SELECT AVG(age) FROM pets WHERE age < 5", "[(2.3333,)]", "correct"),
        ("SELECT MAX(age), NULL FROM pets", "[[5, None]]", "correct"),
        ("SELECT MIN(age) FROM pets", "[(0 + 1,)]", "wrong"),
    ],
)
def test_rows_are_compared_as_sql_means_them(sandbox, query, answer, verdict):
    assert ROWS.grade(task(query, sandbox), answer, sandbox).verdict == verdict


@pytest.mark.parametrize(
    ("tables", "query", "reason"),
    [
        (PETS, "SELECT random()", "random is not allowed"),
        (PETS, "SELECT date('now')", "date is not allowed"),
        (PETS, "SELECT CURRENT_TIMESTAMP", "not allowed"),
        (PETS, "SELECT sqlite_version()", "not allowed"),
        (PETS, "SELECT load_extension('x')", "not allowed"),
        (PETS, "SELECT sql FROM sqlite_master", "prohibited"),
        (PETS, "SELECT * FROM pragma_database_list", "SQLite refuses"),
        (PETS, "DELETE FROM pets RETURNING name", "not authorized"),
        (PETS, "SELECT 1; SELECT 2", "one statement"),
        (PETS, f"{ENDLESS} SELECT MAX(i) FROM n", "runs too long"),
        (PETS, f"{ENDLESS} SELECT i FROM n", "only 40 rows"),
        (PETS, "SELECT printf('%.*c', 5000, 'x')", "200 characters"),
        (PETS, "SELECT x'00'", "finite number"),
        (PETS, "SELECT 9e999", "finite number"),
        (PETS, "SELECT '\0'", "SQLite refuses"),
        (PETS, "SELECT '\ud800'", "SQLite refuses"),
        (PETS, "SELECT CAST(x'ff' AS TEXT)", "SQLite refuses"),
        (PETS, "SELECT name FROM pets WHERE age > 9", "no row"),
        (PETS, "SELECT name FROM pets LIMIT 1", "leaves open"),
        (PETS, "SELECT name FROM pets ORDER BY age", "leaves open"),
        (PETS, "SELECT name FROM pets WHERE age = 3 ORDER BY age LIMIT 1;", "leaves open"),
        (PETS, "SELECT group_concat(name) FROM pets", "leaves open"),
        (f"{PETS} ATTACH 'FILE' AS other;", "SELECT 1", "not authorized"),
        (f"{PETS} VACUUM INTO 'FILE';", "SELECT 1", "SQLite refuses"),
        (f"{PETS} PRAGMA temp_store = FILE;", "SELECT 1", "not authorized"),
        (
            "CREATE TABLE t (a, b DEFAULT (random())); INSERT INTO t (a) VALUES (1);",
            "SELECT b FROM t",
            "not allowed",
        ),
        (f"CREATE TABLE t AS {ENDLESS} SELECT i FROM n;", "SELECT 1", "runs too long"),
        ('CREATE TABLE t ("a b"); INSERT INTO t VALUES (1);', "SELECT 1", "one word"),
    ],
)
def test_what_is_unsafe_endless_or_open_is_no_task(sandbox, tmp_path, tables, query, reason):
    with pytest.raises(azr.RejectedError) as refusal:
        task(query, sandbox, tables=tables.replace("'FILE'", f"'{tmp_path / 'made.db'}'"))
    assert refusal.value.verdict.verdict == "invalid" and reason in refusal.value.verdict.reason
    assert not list(tmp_path.iterdir())


def test_it_holds_without_the_kernels_confinement(tmp_path):
    with azr_sandbox.Sandbox(kernel=False) as floor:
        assert task("SELECT MAX(age) FROM pets", floor).outputs == ("[(5,)]",)
        with pytest.raises(azr.RejectedError, match="not authorized"):
            task("SELECT 1", floor, tables=f"{PETS} ATTACH '{tmp_path}/made.db' AS other;")
        untrusted = floor.run_script(azr_sandbox.Script("import sqlite3"), azr_sandbox.Limits())
    assert "needs the kernel's confinement" in untrusted.stderr


def test_a_query_must_also_be_right_on_the_hidden_tables(sandbox):
    posed = task("SELECT SUM(age) FROM pets;", sandbox, QUERY)
    (_, first), (_, second), *hidden = posed.pairs
    prompt = QUERY.ask_solver(posed).instruction.text
    assert "SUM" not in prompt and len(hidden) == 3 and not any(s in prompt for s, _ in hidden)
    shown = [database.read_rows(rows)[0][0] for rows in (first, second)]
    verdicts = {
        "SELECT CAST(TOTAL(age) AS INT) FROM pets": "correct",
        f"SELECT IIF(SUM(age) = {shown[0]}, {shown[0]}, {shown[1]}) FROM pets": "wrong",
        "DROP TABLE pets": "wrong",
        "": "wrong",
    }
    assert {query: QUERY.grade(posed, query, sandbox).verdict for query in verdicts} == verdicts
    assert QUERY.verify(posed, sandbox) == posed


def test_names_constants_and_comments_make_no_task_new(sandbox):
    one = task("SELECT name AS n FROM pets WHERE age > 3;", sandbox)
    tables = "CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 9);"
    same = task("select a as z /* new */ from t where ((b)>2.5)", sandbox, tables=tables)
    other = task("SELECT name AS n FROM pets WHERE age < 3;", sandbox)
    assert ROWS.shape_of(one) == ROWS.shape_of(same) != ROWS.shape_of(other)
    easy = ("* FROM pets", "'pets', 1 + 1", "7 * 6 AS pets", "1 FROM pets", "7 FROM pets LIMIT 1")
    trivial = [task(f"SELECT {query}", sandbox) for query in easy]
    assert all(map(ROWS.is_trivial, trivial)) and not ROWS.is_trivial(one)


def test_rows_too_long_to_be_read_back_are_no_task(sandbox):
    with pytest.raises(azr.RejectedError, match="rows are longer"):
        task("SELECT printf('%190s', a.name), printf('%190s', b.name) FROM pets a, pets b", sandbox)


def test_a_row_of_an_exported_table_is_a_seed(sandbox):
    one = task("SELECT name FROM pets WHERE age > 3;", sandbox)
    assert azr.Task.from_row(columns_of("sql_rows", one)) == one


@given(st.text(max_size=40) | st.from_regex(r"\[[(),'a1. \[\]{}-]{0,20}", fullmatch=True))
def test_any_text_is_read_without_an_error(text):
    rows = database.read_rows(text)
    assert rows is None or database.read_rows(repr(rows)) == rows
    assert len(database.outline(text)) == len(text)


def test_labels_and_proposals_read_back_in_every_style(sandbox):
    random = Random(0)
    for kind in (ROWS, QUERY):
        posed = task("SELECT name FROM pets WHERE age > 2 ORDER BY name;", sandbox, kind)
        worded, plain = (question := kind.ask_solver(posed)).instruction, question.completion
        answers = [worded.read(worded.answer), plain.read(plain.answer[:-1])]
        assert [kind.grade(posed, answer, sandbox).verdict for answer in answers] == ["correct"] * 2
    draft, question = ROWS.generate(random), ROWS.ask_proposer([posed])
    sql = f"{draft.inputs[0]}\n" + draft.program.replace(" FROM", " -- all; of them\n FROM")
    read = [question.instruction.read(f"```sql\n{sql}\n```"), question.completion.read(sql[12:])]
    assert {ROWS.shape_of(each) for each in read} == {ROWS.shape_of(draft)}


def test_it_uses_only_public_names():
    for file in (ROOT / "azr/domains/sql").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("azr"):
                package = {"azr": azr, "azr_sandbox": azr_sandbox}.get(node.module)
                is_own = node.module.startswith("azr.domains.sql")
                assert is_own or {name.name for name in node.names} <= set(package.__all__)


@pytest.mark.slow
def test_seed_and_check_serve_it_and_keep_clear_of_its_held_out_tasks(sandbox, tmp_path, capsys):
    assert (
        main(["seed", "experiment=sql", "source=generator", "count=12", f"output={tmp_path}"]) == 0
    )
    file = tmp_path / "sql_query.jsonl"
    rows, held_out = read_rows(file), domain_tasks(ROWS, "heldout", sandbox)
    assert len(rows) == 12 and len(held_out) > 100
    assert not {ROWS.shape_of(azr.Task.from_row(row)) for row in rows} & set(
        map(ROWS.shape_of, held_out)
    )
    assert all(is_reserved_for(QUERY, each, None, sandbox) for each in held_out)

    rows[0]["outputs"][0], rows[1]["snippet"] = "[]", "SELECT random()"
    rows += [
        rows[2],
        held_out[0].to_row("sql_rows"),
        task("SELECT * FROM pets", sandbox).to_row("sql_rows"),
    ]
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    capsys.readouterr()
    assert main(["check", str(file), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["kept"], report["repaired"], report["dropped"]) == (14, 1, 1)
    assert 13 in report["repeated_lines"] and report["reserved_lines"][0] == 14
    assert report["trivial_lines"] == [15]
