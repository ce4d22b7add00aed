"""Choosing the further databases of a task whose query is asked for."""

from collections.abc import Sequence
from random import Random

from azr import RejectedError, Task
from azr.domains.sql import database
from azr.domains.sql.database import Example
from azr.domains.sql.generator import probing
from azr.domains.sql.rewrites import mutants_of
from azr.domains.sql.runner import Tables
from azr.domains.sql.text import constants_of
from azr_sandbox import Verifier

SHOWN = 2  # databases, the proposer's among them
_HIDDEN, _MAX_HIDDEN = 3, 6
_DRAWS, _CHOICES = 160, 10


def further_examples(task: Task, given: Sequence[Tables], verifier: Verifier) -> list[Example]:
    """Return a database to show, and then hidden ones that tell the query from its mutants.

    Those that are `given` keep their places. Raises RejectedError if too few give a result.
    """
    query, first = task.program, task.data["tables"]
    random = Random(task.id)  # not the run's, so that a stored task verifies as itself in any run
    constants, size = constants_of(query), _size(first)
    drawn = [probing(first, constants, random) for _ in range(_DRAWS)]
    given = [tables for tables in given if _layout(tables) == _layout(first)]
    distinct = {repr(tables): tables for tables in (first, *given, *drawn)}
    columns = list(dict.fromkeys(name for table in first.values() for name in table["columns"]))
    mutants, databases = mutants_of(query, columns), list(distinct.values())
    found = database.survey(query, databases[1:], mutants, len(given) + _CHOICES, verifier)
    if len(found) < SHOWN - 1 + _HIDDEN:
        raise RejectedError.invalid("few_examples", "too few other tables give a result")

    kept = [each for each in found if each.tables in given]
    spare = [each for each in found if each.tables not in given]
    shown, hidden = kept[:1], kept[1:]
    while len(spare) > (not shown) and len(hidden) < _MAX_HIDDEN:
        killed = set().union(*(each.killed for each in hidden))
        results = [each.rows for each in hidden]
        best = max(spare, key=lambda each: (len(each.killed - killed), each.rows not in results))
        if len(hidden) >= _HIDDEN and best.killed <= killed:
            break
        hidden.append(best)
        spare.remove(best)

    def worth_of_showing(each: Example) -> tuple[bool, bool, int]:
        is_short = _size(each.tables) <= size  # it takes room in the prompt
        return is_short, database.written(each.rows) != task.outputs[0], len(each.killed)

    return (shown or [max(spare, key=worth_of_showing)]) + hidden


def _size(tables: Tables) -> int:
    return sum(len(table["rows"]) for table in tables.values())


def _layout(tables: Tables) -> dict[str, list[str]]:
    return {name: table["columns"] for name, table in tables.items()}
