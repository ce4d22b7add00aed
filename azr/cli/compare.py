"""Compare two evaluations problem by problem, to tell a gain from noise.

With more runs, or a sweep's folder, it groups them into arms and compares those over their seeds.

examples:
  azr compare runs/study --svg figure.svg
  azr compare runs/study --names ours,control --metric propose/novelty --pdf new.pdf
  azr compare runs/quick-default/eval/step-000000 runs/quick-default/eval/step-000006
"""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from azr.cli.arguments import add_exports, exports, write_exports
from azr.data.text import printable
from azr.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    what = "an evaluation's folder, a run, or a sweep's folder"
    parser.add_argument("before", metavar="BEFORE", type=Path, help=what)
    parser.add_argument("after", metavar="AFTER", type=Path, nargs="*", help="one or more others")
    add_exports(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> None:
    paths = [options.before, *options.after]
    is_sweep = any(
        not (p / "run.json").exists() and any(p.expanduser().glob("*/run.json")) for p in paths
    )
    if len(paths) == 1 and not (is_sweep or exports(options)):
        raise UserError("Name two evaluations or more runs to compare, or the folder of a sweep.")
    if len(paths) > 2 or is_sweep or exports(options) or options.names:
        _compare_arms(paths, options)
    else:
        _compare_two(paths, options)


def _compare_arms(paths: list[Path], options: Namespace) -> None:
    from azr.runs.arms import runs_in, study_of
    from azr.runs.report.study import study_rows, study_text

    study = study_of(runs_in(paths), options.names)
    if not (study.scores or options.metric):
        raise UserError("None of these runs has a score at its last step.")
    write_exports(options, study)
    print(json.dumps(study_rows(study)) if options.json else printable(study_text(study)))


def _compare_two(paths: list[Path], options: Namespace) -> None:
    from azr.evaluation.comparison import compare, differences
    from azr.evaluation.folder import EvalFolder
    from azr.evaluation.summary import comparison_table

    before, after = (EvalFolder(_evaluation(path)) for path in paths)
    changes = compare(before, after)
    _name_differences(paths)
    if differing := differences(before, after):
        warning = f"Warning: not only the models differ: {'; '.join(differing)}."
        print(printable(warning), file=sys.stderr)
    print(json.dumps(changes) if options.json else printable(comparison_table(changes)))


def _name_differences(paths: list[Path]) -> None:
    from azr.runs.naming import names_of
    from azr.runs.stored import StoredRun

    runs = [StoredRun(path.expanduser()) for path in paths]
    if all(run.exists for run in runs) and len(set(names := names_of(runs))) > 1:
        for path, name in zip(paths, names, strict=True):
            print(printable(f"{path} has {name}."), file=sys.stderr)


def _evaluation(folder: Path) -> Path:
    """Return the evaluation's folder. For a run, that is its last evaluation."""
    folder = folder.expanduser()
    if not (folder / "run.json").exists():
        return folder
    results = sorted(folder.glob("eval/step-*/results.json"))
    if not results:
        raise UserError(f"{folder} is a run that has no evaluation. Make one with `azr eval`.")
    print(printable(f"{folder} stands for {results[-1].parent}."), file=sys.stderr)
    return results[-1].parent
