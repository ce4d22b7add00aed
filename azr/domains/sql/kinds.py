"""The two SQL kinds. A task's `program` is a query, and each input a script that makes tables."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random

from azr import Brief, Completion, DomainKind, Instruction, Question, RejectedError, Task
from azr.domains.sql import database, text
from azr.domains.sql.generator import draw_task, redrawn
from azr.domains.sql.hidden import SHOWN, further_examples
from azr_sandbox import Verdict, Verifier, fenced

_PROPOSER_INSTRUCTION = """\
You write SQL puzzles. A puzzle is one or two small SQLite tables and a query on them. The query \
returns at least one row, and SQL leaves no doubt which. It uses no dates and no randomness.\
{examples}

{request}Now invent one new puzzle. Give the CREATE TABLE and INSERT statements and then the \
query, all in one `sql` block."""

_ROWS_INSTRUCTION = """\
```sql
{tables}
{query}
```

Which rows does SQLite return for this query? Work it out, and keep it short. Then give only the \
rows in an `output` block, as a Python list of tuples, with two decimals at most."""

_QUERY_INSTRUCTION = """\
One SQLite query gives each of these results on the tables above it.

```sql
{examples}
```

It will also be tried on other rows, so look for the rule, and keep it short. Then give the query \
in an `sql` block."""

_RESULT = "-- Result:"
_SQL_LABELS = ("sql", "sqlite", "sqlite3")
_OTHER_LABELS = ("", "python", "python3", "py", "json", "text", "plaintext")


class SqlKind(DomainKind):
    """What both kinds share: the proposer writes tables and a query, and SQLite runs them."""

    domain = "sql"
    topics = (
        *("WHERE", "AND", "OR", "BETWEEN", "IN", "LIKE", "DISTINCT", "ORDER BY", "LIMIT", "COUNT"),
        *("SUM", "MIN", "MAX", "AVG", "GROUP BY", "HAVING", "JOIN", "CASE", "LENGTH", "UPPER"),
    )

    def ask_proposer(self, examples: Sequence[Task]) -> Question[Task]:
        return self.ask_grounded(Brief(examples))

    def ask_grounded(self, brief: Brief) -> Question[Task]:
        shown = [
            (f"{task.inputs[0]}\n{task.program}", brief.rate_of(task)) for task in brief.examples
        ]
        instruction = _PROPOSER_INSTRUCTION.format(
            examples="".join(
                f"\n\nAn earlier puzzle:\n```sql\n{sql}\n```\n{rate}".rstrip()
                for sql, rate in shown
            ),
            request=f"{brief.request}\n\n" if brief.request else "",
        )
        heading = re.sub("^#", "--", brief.heading, flags=re.MULTILINE)
        script = "".join(f"-- {rate}\n{sql}\n\n" if rate else f"{sql}\n\n" for sql, rate in shown)
        lead = "CREATE TABLE"
        return Question(
            Instruction(
                instruction, lambda reply: _draft(_sql_block(reply)), openings=("```sql\n",)
            ),
            Completion(
                f"{script}{heading}{lead}", ("\n\n", "\n--"), lambda rest: _draft(lead + rest), lead
            ),
        )

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        """Run the query. The tables are rewritten plainly, and also kept in `data`."""
        if not draft.inputs:
            raise RejectedError.invalid("input", "there are no tables")
        (tables,) = database.load(draft.inputs[:1], verifier)
        rows, uses_values = database.settled_rows(draft.program, tables, verifier)
        script = database.script_of(tables)
        data = {"tables": tables, "uses_values": uses_values}
        return replace(draft, inputs=(script,), outputs=(database.written(rows),), data=data)

    def shape_of(self, task: Task) -> str:
        return text.shape_of(task.program)

    def is_trivial(self, task: Task) -> bool:
        """Whether the query ignores the values in its tables, or gives a table back as it is."""
        tables = task.data["tables"].values()
        is_copy = any(database.written(table["rows"]) == task.outputs[0] for table in tables)
        return is_copy or not task.data["uses_values"]

    def generate(self, random: Random) -> Task:
        tables, query = draw_task(random)
        return Task(query, (database.script_of(tables),))

    def describe(self, task: Task) -> str:
        return f"{task.inputs[0]}\n{task.program}\n{_RESULT} {task.outputs[0]}"


class RowPrediction(SqlKind):
    """The `sql_rows` kind: the solver sees the tables and the query, and predicts the rows."""

    name = "sql_rows"
    has_one_answer = True

    def ask_solver(self, task: Task) -> Question[str]:
        fields, rows = {"tables": task.inputs[0], "query": task.program}, task.outputs[0]
        return Question(
            Instruction(
                _ROWS_INSTRUCTION.format(**fields),
                _rows_block,
                openings=("```output\n",),
                answer=f"```output\n{rows}\n```",
            ),
            Completion(
                f"{task.inputs[0]}\n{task.program}\n{_RESULT}",
                ("\n",),
                _as_list,
                _RESULT,
                f" {_as_values(rows)}\n",
            ),
            fields=fields,
        )

    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        right, given = database.read_rows(task.outputs[0]), database.read_rows(answer)
        if right is None:
            return Verdict("error", "the task's own rows cannot be read", "task")
        if given is None:
            return Verdict("wrong", "the answer is not a list of rows", "format")
        if any(isinstance(value, float) for row in right for value in row):  # they were rounded
            try:
                ((right,),) = database.ask([task.program], task.inputs, verifier)
            except RejectedError as rejection:
                return replace(rejection.verdict, verdict="error")
        if database.same_rows(task.program, right, given):
            return Verdict("correct", "the rows match")
        return Verdict("wrong", "the query returns other rows", "mismatch")

    def variants(self, task: Task, random: Random) -> Iterator[Task]:
        while True:
            yield replace(task, inputs=(database.script_of(redrawn(task.data["tables"], random)),))

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        return [
            f"The query returns the row {row}." for row in database.read_rows(task.outputs[0]) or ()
        ]


class QueryInduction(SqlKind):
    """The `sql_query` kind: the solver sees some tables with their results, and writes the query.

    It must also be right on tables that it has not seen.
    """

    name = "sql_query"

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        task = super().verify(draft, verifier)
        given = database.load(draft.inputs, verifier)[1:] if draft.inputs[1:] else []
        further = further_examples(task, given, verifier)
        return replace(
            task,
            inputs=(*task.inputs, *(database.script_of(each.tables) for each in further)),
            outputs=(*task.outputs, *(database.written(each.rows) for each in further)),
        )

    def is_trivial(self, task: Task) -> bool:
        """Also if a query that returns constants would pass the hidden tables."""
        return super().is_trivial(task) or len(set(task.outputs[SHOWN:])) == 1

    def ask_solver(self, task: Task) -> Question[str]:
        examples = "\n\n".join(
            f"{script}\n{_RESULT} {_as_values(rows)}" for script, rows in task.pairs[:SHOWN]
        )
        script, lead = f"{examples}\n\n-- The query that gives both results:\n", "SELECT"
        is_one_line = task.program.startswith(lead) and "\n" not in task.program
        return Question(
            Instruction(
                _QUERY_INSTRUCTION.format(examples=examples),
                _sql_block,
                openings=("```sql\n",),
                answer=f"```sql\n{task.program}\n```",
            ),
            Completion(
                script + lead,
                (";",),
                lambda rest: f"{lead}{rest};",
                lead,
                task.program.removeprefix(lead) if is_one_line else None,
            ),
            fields={"examples": examples},
        )

    def grade(self, task: Task, answer: str, verifier: Verifier) -> Verdict:
        try:
            results = database.ask([task.program, answer], task.inputs, verifier)
        except RejectedError as rejection:
            verdict = rejection.verdict
            return verdict if verdict.verdict == "error" else replace(verdict, verdict="wrong")
        for right, given in results:  # the stored rows are rounded
            if not database.same_rows(task.program, right, given):
                return Verdict("wrong", "the query returns other rows", "mismatch")
        return Verdict("correct", "the rows match on all tables")

    def hindsight(self, task: Task, answer: str) -> Task | None:
        """A wrong query is a query all the same."""
        with suppress(RejectedError):
            return _draft(f"{task.inputs[0]}\n{answer}")
        return None

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        return [f"The query must return {rows}." for rows in task.outputs[:SHOWN]]


def _draft(sql: str) -> Task:
    """Split a proposal at its first query. The query goes on one line, without its comments."""
    if (parts := text.split_at_query(sql)) is None:
        raise RejectedError.invalid("format", "the tables are not followed by a query")
    script, query = parts
    return Task(query, (script,))


def _as_values(output: str) -> str:
    """Write rows as INSERT does. A small model that learns brackets puts them in its SQL too."""
    rows = database.read_rows(output) or ()
    return ", ".join(f"({', '.join(map(repr, row))})" for row in rows) + ";"


def _as_list(values: str) -> str:
    values = values.strip().removesuffix(";")
    return values if values.startswith("[") else f"[{values}]"


def _sql_block(reply: str) -> str:
    return _block(reply, _SQL_LABELS, ("select", "with", "create", "drop", "--", "/*"))


def _rows_block(reply: str) -> str:
    return _block(reply, ("output",), ("[",))


def _block(reply: str, labels: tuple[str, ...], beginnings: tuple[str, ...]) -> str:
    """Return the last block with such a label, or else the last other one that begins so."""
    others = fenced(reply, *_OTHER_LABELS, *_SQL_LABELS)
    # On the fence's own line, as in ```sql SELECT 1```, a label is a part of the content.
    others = [re.sub(r"(?i)\Asql(?:ite)?\s+", "", block) for block in others]
    blocks = fenced(reply, *labels) or [b for b in others if b.lower().startswith(beginnings)]
    if not blocks:
        raise RejectedError.invalid("format", f"the answer needs a block labelled {labels[0]}")
    return blocks[-1]
