"""The two SQL kinds. A task's `program` is a query, and each input a script that makes tables."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from random import Random

from azr import Brief, Completion, DomainKind, Instruction, Question, RejectedError, Task
from azr.domains.sql import database
from azr.domains.sql.generator import draw_task, redrawn
from azr_sandbox import Verdict, Verifier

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
_SHOWN, _HIDDEN, _TRIES = 2, 3, 12  # databases, in a task whose query is asked for
_WORD = re.compile(rf"{database.QUOTED.pattern}|\d[\d.]*|\w+|\S", re.DOTALL)
_SCRIPT_WORDS = {"create", "table", "insert", "into", "values", "null"}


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
        script = "".join(f"{f'-- {rate}' * bool(rate)}\n{sql}\n\n".lstrip() for sql, rate in shown)
        lead = "CREATE TABLE"
        return Question(
            Instruction(
                instruction, lambda reply: _draft(_block("sql", reply)), openings=("```sql\n",)
            ),
            Completion(
                f"{script}{heading}{lead}", ("\n\n", "\n--"), lambda rest: _draft(lead + rest), lead
            ),
        )

    def verify(self, draft: Task, verifier: Verifier) -> Task:
        """Run the query. The tables are rewritten plainly, and also kept in `data`."""
        if not draft.inputs:
            raise RejectedError.invalid("input", "there are no tables")
        tables = database.load(draft.inputs[0], verifier)
        script = database.script_of(tables)
        rows = database.settled_rows(draft.program, script, verifier)
        uses_values = database.uses_values(draft.program, tables, rows, verifier)
        data = {"tables": tables, "uses_values": uses_values}
        return replace(draft, inputs=(script,), outputs=(repr(rows),), data=data)

    def shape_of(self, task: Task) -> str:
        """Return the query without its names, constants, parentheses and comments."""
        names = {word for word in _words("".join(task.inputs[:1])) if word.isidentifier()}
        words = _words(task.program)
        names |= {after for before, after in pairwise(words) if before == "as"}
        names -= _SCRIPT_WORDS
        kept = (word for word in words if not word.startswith((";", "(", ")", "--", "/*")))
        return " ".join(
            "?" if word in names or word[0] in "'\"`[0123456789" else word for word in kept
        )

    def is_trivial(self, task: Task) -> bool:
        """Whether the query ignores the values in its tables, or gives a table back as it is."""
        tables, rows = task.data["tables"], database.read_rows(task.outputs[0])
        is_copy = any(list(map(tuple, table["rows"])) == rows for table in tables.values())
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
                lambda reply: _block("output", reply),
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
        random, examples = self.seeded_random(task.id), {task.inputs[0]: task.outputs[0]}
        others = (database.script_of(redrawn(task.data["tables"], random)) for _ in range(_TRIES))
        for script in (*draft.inputs[1:], *others):
            if len(examples) < _SHOWN + _HIDDEN:
                try:
                    examples[script] = repr(database.settled_rows(task.program, script, verifier))
                except RejectedError as rejection:
                    if rejection.verdict.verdict == "error":
                        raise
        if len(examples) < _SHOWN + _HIDDEN:
            raise RejectedError.invalid("few_examples", "too few other tables give a result")
        return replace(task, inputs=tuple(examples), outputs=tuple(examples.values()))

    def is_trivial(self, task: Task) -> bool:
        """Also if a query that returns constants would pass the hidden tables."""
        return super().is_trivial(task) or len(set(task.outputs[_SHOWN:])) == 1

    def ask_solver(self, task: Task) -> Question[str]:
        examples = "\n\n".join(
            f"{script}\n{_RESULT} {_as_values(rows)}" for script, rows in task.pairs[:_SHOWN]
        )
        script, lead = f"{examples}\n\n-- The query that gives both results:\n", "SELECT"
        is_one_line = task.program.startswith(lead) and "\n" not in task.program
        return Question(
            Instruction(
                _QUERY_INSTRUCTION.format(examples=examples),
                lambda reply: _block("sql", reply),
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
            results = database.ask(answer, task.inputs, verifier)
        except RejectedError as rejection:
            verdict = rejection.verdict
            return verdict if verdict.verdict == "error" else replace(verdict, verdict="wrong")
        for output, given in zip(task.outputs, results, strict=True):
            if not database.same_rows(task.program, database.read_rows(output) or [], given):
                return Verdict("wrong", "the query returns other rows", "mismatch")
        return Verdict("correct", "the rows match on all tables")

    def hindsight(self, task: Task, answer: str) -> Task | None:
        """A wrong query is a query all the same."""
        with suppress(RejectedError):
            return _draft(f"{task.inputs[0]}\n{answer}")
        return None

    def reasoning(self, task: Task, verifier: Verifier) -> list[str]:
        return [f"The query must return {rows}." for rows in task.outputs[:_SHOWN]]


def _draft(sql: str) -> Task:
    """Split a proposal at its first query. The query goes on one line, without its comments."""
    match = re.search(r";\s*((?:SELECT|WITH)\b[^;]*)", database.outline(sql), re.IGNORECASE)
    if match is None:
        raise RejectedError.invalid("format", "the tables are not followed by a query")
    query = re.sub(
        rf"{database.QUOTED.pattern}|\s+",
        _on_one_line,
        sql[match.start(1) : match.end(1)],
        flags=re.DOTALL,
    )
    return Task(f"{query.strip()};", (sql[: match.start(1)],))


def _as_values(output: str) -> str:
    """Write rows as INSERT does. A small model that learns brackets puts them in its SQL too."""
    rows = database.read_rows(output) or ()
    return ", ".join(f"({', '.join(map(repr, row))})" for row in rows) + ";"


def _as_list(values: str) -> str:
    values = values.strip().removesuffix(";")
    return values if values.startswith("[") else f"[{values}]"


def _on_one_line(part: re.Match[str]) -> str:
    return " " if part[0].isspace() or part[0].startswith(("--", "/*")) else part[0]


def _block(label: str, reply: str) -> str:
    if not (blocks := re.findall(rf"```{label}\s(.*?)```", reply, re.DOTALL | re.IGNORECASE)):
        raise RejectedError.invalid("format", f"the answer needs a block labelled {label}")
    return str(blocks[-1]).strip()


def _words(sql: str) -> list[str]:
    return _WORD.findall(sql.lower())
