"""The table that a run closes with."""

from typing import Any

from azr.evaluation.intervals import paired_change
from azr.evaluation.reserved import Evaluation
from azr.tasks.reserved import reserved_tasks


def summarise(before: Evaluation, after: Evaluation, steps: int) -> str:
    return "".join(_table(name, before, after, steps) for name in after.rows if name in before.rows)


def _table(benchmark: str, before: Evaluation, after: Evaluation, steps: int) -> str:
    old, new = before.results()[benchmark], after.results()[benchmark]
    total = sum(map(len, reserved_tasks(benchmark).values()))
    lines = [
        f"{benchmark}, {new['n']} of its {total} tasks: % solved greedily, with 95% intervals",
        f"{'':8}{'step 0':>20}{f'step {steps}':>20}{'paired change':>18}",
    ]
    for kind in [*new["kinds"], None]:
        scores = (_score(result["kinds"][kind] if kind else result) for result in (old, new))
        marks = (
            [r["correct"][0] for r in e.rows[benchmark] if kind in (None, r["kind"])]
            for e in (before, after)
        )
        change, reach = paired_change(*marks)
        lines.append(
            f"{kind or 'all':8}{''.join(scores)}{f'{100 * change:+.1f} ± {100 * reach:.1f}':>18}"
        )
    return "\n".join(lines) + "\n\n"


def _score(result: dict[str, Any]) -> str:
    low, high = result["interval"]
    return f"{100 * result['pass@1']:.1f} ({100 * low:.1f}-{100 * high:.1f})".rjust(20)
