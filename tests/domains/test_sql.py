import ast
import json
from contextlib import suppress
from random import Random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import azr
import azr_sandbox
from azr.cli import main
from azr.config.schema import SelfPlayConfig
from azr.domains.sql import database, rewrites
from azr.interop.task_set import columns_of
from azr.tasks.registry import make_kinds
from tests.helpers import ROOT, read_rows, takes_linear_time
from tests.sandbox.serving import without_layers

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
        ('CREATE TABLE t ("a\nb"); INSERT INTO t VALUES (1);', "SELECT 1", "on a line"),
    ],
)
def test_what_is_unsafe_endless_or_open_is_no_task(sandbox, tmp_path, tables, query, reason):
    with pytest.raises(azr.RejectedError) as refusal:
        task(query, sandbox, tables=tables.replace("'FILE'", f"'{tmp_path / 'made.db'}'"))
    assert refusal.value.verdict.verdict == "invalid" and reason in refusal.value.verdict.reason
    assert not list(tmp_path.iterdir())


def test_it_holds_without_the_kernels_confinement(tmp_path):
    with without_layers("landlock", "seccomp"), azr_sandbox.Sandbox() as floor:
        assert task("SELECT MAX(age) FROM pets", floor).outputs == ("[(5,)]",)
        with pytest.raises(azr.RejectedError, match="not authorized"):
            task("SELECT 1", floor, tables=f"{PETS} ATTACH '{tmp_path}/made.db' AS other;")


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


@pytest.mark.parametrize(
    "query",
    [
        "SELECT name, MAX(age) FROM pets WHERE age < 5",
        "SELECT name, COUNT(*) FROM pets",
        "SELECT SUM(age) FROM (SELECT age FROM pets LIMIT 2)",
        "SELECT age FROM pets GROUP BY age LIMIT 1",
        "SELECT MAX(age) FROM (SELECT age FROM pets GROUP BY 1 LIMIT 2)",
        "SELECT name FROM pets UNION SELECT 'Zed' LIMIT 2",
        "SELECT (SELECT name FROM pets GROUP BY name)",
        "WITH t AS (SELECT age FROM pets GROUP BY age ORDER BY COUNT(*) LIMIT 1) SELECT * FROM t",
        "SELECT name, row_number() OVER (ORDER BY age) FROM pets",
        "SELECT age, row_number() OVER (ORDER BY COUNT(*)) FROM pets GROUP BY 1",
        "SELECT age, lag(age) OVER w FROM pets GROUP BY age WINDOW w AS ()",
        "SELECT age, SUM(age) OVER (ORDER BY COUNT(*) ROWS 1 PRECEDING) FROM pets GROUP BY age",
        "SELECT group_concat(name) FROM (SELECT name FROM pets GROUP BY name)",
        "SELECT b.name, MAX(a.age) FROM pets a JOIN pets b ON a.age = b.age WHERE a.age < 5",
    ],
)
def test_a_query_with_two_right_results_is_no_task(sandbox, query):
    with pytest.raises(azr.RejectedError, match="leaves open"):
        task(query, sandbox)


def test_a_tie_that_the_first_and_last_rows_hide_is_found(sandbox):
    tables = "CREATE TABLE t (a, b); INSERT INTO t VALUES ('x', 1), ('y', 1), ('x', 1);"
    with pytest.raises(azr.RejectedError, match="leaves open"):
        task("SELECT a, MAX(b) FROM t", sandbox, tables=tables)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT name, MAX(age) FROM pets",
        "SELECT SUM(age) FROM (SELECT age FROM pets ORDER BY age LIMIT 2)",
        "SELECT age FROM pets GROUP BY age ORDER BY COUNT(*) DESC LIMIT 1 -- the commonest",
        "SELECT name FROM pets UNION SELECT 'Zed' ORDER BY 1 LIMIT 2",
        "SELECT name, rank() OVER (ORDER BY age), SUM(age) OVER () FROM pets",
        "SELECT name, row_number() OVER (ORDER BY age, name) FROM pets",
        "SELECT group_concat(name) FROM (SELECT name FROM pets ORDER BY name)",
        "SELECT SUM(age * 0.1) AS over FROM pets",
    ],
)
def test_a_query_with_one_right_result_is_a_task(sandbox, query):
    assert task(query, sandbox).outputs


@pytest.mark.parametrize(
    ("query", "mistakes"),
    [
        (
            "SELECT DISTINCT name FROM pets WHERE age > 2 OR name = 'Al' ORDER BY name",
            [(">", ">="), ("DISTINCT", ""), ("OR name = 'Al'", ""), ("ORDER BY name", "")],
        ),
        (
            "SELECT MAX(age) FROM pets WHERE age <= 40 AND name != 'Kit'",
            [("<=", "<"), ("40", "41"), ("AND name != 'Kit'", ""), ("MAX", "SUM")],
        ),
    ],
)
def test_the_hidden_tables_tell_a_query_from_its_near_misses(sandbox, query, mistakes):
    posed = task(query, sandbox, QUERY)
    hidden = azr.Task(query, posed.inputs[2:], posed.outputs[2:])
    answers = [query, *(query.replace(*mistake) for mistake in mistakes)]
    verdicts = [QUERY.grade(hidden, answer, sandbox).verdict for answer in answers]
    assert verdicts == ["correct"] + ["wrong"] * len(mistakes)
    assert QUERY.verify(posed, sandbox) == posed


def test_aliases_make_no_task_new():
    queries = [
        "SELECT name, COUNT(*) FROM pets WHERE age <> 3 ORDER BY name",
        "SELECT t0.name, COUNT(*) n FROM pets t0 WHERE t0.age != 3 ORDER BY t0.name ASC",
        'SELECT "a b".name AS rows, COUNT(*) AS \'n\' FROM pets AS "a b" WHERE age != 3 ORDER BY 1',
        "SELECT pets.name x, COUNT(*) FROM main.pets WHERE pets.age != 3 ORDER BY x",
    ]
    assert len({ROWS.shape_of(azr.Task(query)) for query in queries}) == 1
    common = "WITH {0} AS (SELECT age FROM pets) SELECT {1}.* FROM (SELECT * FROM {0}) {1}"
    assert len({ROWS.shape_of(azr.Task(common.format(f"c{n}", f"t{n}"))) for n in range(3)}) == 1


def test_numbers_are_rounded_only_to_be_shown(sandbox):
    tables = "CREATE TABLE t (a, b); INSERT INTO t VALUES (19.99, 0.125), (5.5, NULL);"
    mean = task("SELECT AVG(a) FROM t", sandbox, tables=tables)
    verdicts = {"12.74": "correct", "12.745": "correct", "12.75": "correct", "12.76": "wrong"}
    assert {n: ROWS.grade(mean, f"[({n},)]", sandbox).verdict for n in verdicts} == verdicts
    product = task("SELECT b * 1000 FROM t", sandbox, tables=tables)
    assert product.outputs == ("[(125.0,), (None,)]",)
    assert ROWS.grade(product, "[(NULL,), (125,)]", sandbox).verdict == "correct"
    assert ROWS.grade(product, "[('NULL',), (125,)]", sandbox).verdict == "wrong"


@given(st.lists(st.tuples(st.floats(0, 0.05), st.sampled_from("ab")), max_size=6), st.randoms())
def test_rounded_rows_match_in_any_order_and_a_changed_row_does_not(rows, random):
    rounded = random.sample(database.read_rows(database.written(rows)), len(rows))
    assert database.same_rows("SELECT 1", rows, rounded)
    assert not database.same_rows("SELECT 1", rows, [(0.06, "a"), *rounded[1:]])


@pytest.mark.parametrize("label", ["sql\n", "sql ", "SQLite\n", "python\n", "\n"])
def test_an_answer_is_found_in_any_usual_fence(label):
    posed = azr.Task("SELECT 1", ("CREATE TABLE t (a);",) * 5, ("[(1,)]",) * 5)
    query, rows = "SELECT 'it''s' FROM t;", "[(1,)]"
    reply = f"So:\n```{label}{query}\n```\nIt gives:\n```{label}{rows}\n```"
    assert ROWS.ask_solver(posed).instruction.read(reply) == rows
    reply = f"So:\n```{label}{query}\n```\nIt gives:\n```\n{rows}\n```"
    assert QUERY.ask_solver(posed).instruction.read(reply) == query


def test_ordinary_ways_to_make_a_table_are_taken(sandbox):
    tables = """DROP TABLE IF EXISTS "group";
    CREATE TABLE "group" (id INTEGER PRIMARY KEY AUTOINCREMENT, "order" INT, [unit price] REAL);
    CREATE UNIQUE INDEX by_order ON "group" ("order");
    INSERT INTO "group" ("order", [unit price]) VALUES (4, 2), (7, 3), (9, 9);
    DELETE FROM "group" WHERE id = 3;"""
    query = 'SELECT id FROM "group" WHERE "order" * "unit price" > 9'
    assert task(query, sandbox, QUERY, tables).outputs[0] == "[(2,)]"


def test_tasks_that_a_release_stored_load_and_keep_their_tables(sandbox):
    mean, names = map(azr.Task.from_row, read_rows(ROOT / "tests/domains/sql_buffer_0.2.0.jsonl"))
    assert ROWS.verify(mean, sandbox) == mean
    assert ROWS.grade(mean, "[(12.75,)]", sandbox).verdict == "correct"
    assert QUERY.grade(names, names.program, sandbox).verdict == "correct"
    assert QUERY.verify(names, sandbox).pairs[:5] == names.pairs
    assert ROWS.shape_of(mean) == "select avg ? from ? where ? > ?"  # so the held-out shapes stay


WORDS = "SELECT WITH ( ) ; , . ' a 1 OVER AS ORDER LIMIT WHERE AND ROWS lag -- -"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=12).map(" ".join))
def test_a_broken_query_is_rewritten_without_an_error(query):
    assert query not in rewrites.with_ties_broken(query) + rewrites.mutants_of(query, ["a", "b"])


PIECES = [*"'\"`[]();.,0a \n", "/*", "--", "```", "```sql\n", "; SELECT ", "ORDER BY", " AS "]


@pytest.mark.slow
@settings(max_examples=30)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join))
@example("[")
@example("'")
@example("/*")
@example("```")
def test_reading_a_long_repetitive_reply_takes_linear_time(piece):
    posed = azr.Task("SELECT 1", ("",), ("[(1,)]",))
    questions = [ROWS.ask_proposer([]), ROWS.ask_solver(posed), QUERY.ask_solver(posed)]
    readers = [way.read for each in questions for way in (each.instruction, each.completion)]
    readers += [database.read_rows, lambda reply: ROWS.shape_of(azr.Task(reply))]
    readers += [lambda reply: QUERY.hindsight(posed, reply)]

    def read_in_every_way(reply):
        for read in readers:
            with suppress(azr.RejectedError):
                read(reply)

    start = "```sql\n; SELECT "
    assert takes_linear_time(read_in_every_way, lambda n: start + piece * (n // len(piece)))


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
    rows, held_out = read_rows(file), ROWS.held_out("heldout", sandbox)
    assert len(rows) == 12 and len(held_out) > 100
    assert not {ROWS.shape_of(azr.Task.from_row(row)) for row in rows} & set(
        map(ROWS.shape_of, held_out)
    )
    assert all(QUERY.profile(QUERY.verify(t, sandbox), sandbox).is_reserved for t in held_out[:20])
    assert all(ROWS.profile(each, sandbox).is_reserved for each in held_out)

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
