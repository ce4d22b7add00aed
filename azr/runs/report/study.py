"""A comparison of arms as tables, and as a CSV file."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from azr.data.files import write_whole
from azr.evaluation.summary import aligned
from azr.runs.arms import Study

METHOD = "Scores are in percent, at the last step. The 95% intervals cover both seeds and problems."


def study_tables(study: Study) -> list[list[list[str]]]:
    """Return the scores, and the contrasts if there are any. Each table starts with its heading."""
    scores = [["arm", "benchmark", "seeds", "pass@1 (95%)"]]
    for score in study.scores:
        mean, low, high = (100 * share for share in score.estimate)
        shown = f"{mean:.1f} ({low:.1f}-{high:.1f})"
        scores.append([score.arm, score.benchmark, str(len(score.by_seed)), shown])
    contrasts = [["arm", "against", "benchmark", "difference (95%)", ""]]
    for contrast in study.contrasts:
        mean, low, high = (100 * share for share in contrast.estimate)
        shown = f"{mean:+.1f} ({low:+.1f} to {high:+.1f})"
        contrasts.append(
            [contrast.arm, contrast.other, contrast.benchmark, shown, contrast.verdict]
        )
    return [table for table in (scores, contrasts) if table[1:]]


def study_text(study: Study) -> str:
    tables = list(map(aligned, study_tables(study)))
    notes = [METHOD, *study.notes] if tables else study.notes
    return "\n\n".join([*tables, "\n".join(notes)]).strip()


def study_rows(study: Study) -> dict[str, list[dict[str, Any]]]:
    scores = [
        {"arm": s.arm, "benchmark": s.benchmark, "seeds": len(s.by_seed), **s.estimate._asdict()}
        for s in study.scores
    ]
    contrasts = [
        {"arm": c.arm, "against": c.other, "benchmark": c.benchmark, **c.estimate._asdict()}
        | {"verdict": c.verdict}
        for c in study.contrasts
    ]
    return {"arms": scores, "contrasts": contrasts}


def write_csv(study: Study, file: Path) -> None:
    write_table(
        file, ("arm", "benchmark", "seeds", "mean", "low", "high"), study_rows(study)["arms"]
    )


def write_table(file: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    def inert(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else value  # as a spreadsheet would take it

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([columns, *([inert(row[column]) for column in columns] for row in rows)])
    write_whole(file, text.getvalue())
