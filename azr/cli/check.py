"""Run a seed file's rows again, and say which are kept, repaired or dropped, and why.

examples:
  azr check seeds/generator/code_f.jsonl
  azr check theirs.jsonl --json --output mended.jsonl
  azr check mine.jsonl selfplay.kinds=[my_kind.py:MyKind] options.level=2
"""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from azr.cli.arguments import add_sandbox_overrides, sandbox_config
from azr.data.text import printable
from azr.errors import UserError

if TYPE_CHECKING:
    from azr.tasks.kind import DomainKind
    from azr.tasks.seeds import Seed

_REMARKS = {
    "constant_output_lines": "give one output for all their inputs",
    "repeated_lines": "repeat an earlier row's program",
    "trivial_lines": "are trivial",
    "reserved_lines": "have a held-out program, and will be left out of training",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a seed file; - is standard input")
    add_sandbox_overrides(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--output", metavar="NEW", type=Path, help="write the kept rows, repaired, to a new file"
    )


def run(options: Namespace) -> None:
    from azr.data.records import read_records
    from azr.graders.verifier import start_verifier
    from azr.tasks.seeds import read_seed, rerun

    if options.output and options.output.exists():
        raise UserError(f"{options.output} exists already. Name a new file for --output.")
    config = sandbox_config(options, "azr check", also=("selfplay.kinds", "options.", "experiment"))
    records = list(read_records(options.file))
    named = {str(record.get("kind")) for record in records if not record.problem}
    kinds = _kinds(options.overrides, named)
    seeds = [replace(read_seed(record, kinds), stored_profile=None) for record in records]
    with closing(start_verifier(config)) as verifier:
        rerun(seeds, verifier)
    report: dict[str, Any] = _report(seeds) | _unwanted_lines(seeds)
    if options.output:
        _write(options.output, seeds)

    if options.json:
        print(json.dumps(report))
        return
    for note in report["reasons"]:
        print(
            printable(f"line {note['line']}: {note['action']}: {' '.join(note['reason'].split())}")
        )
    print(
        "{rows} rows: {kept} kept, of which {repaired} repaired; {dropped} dropped".format(**report)
    )
    for key, what in _REMARKS.items():
        if report[key]:
            print(f"{len(report[key])} kept rows {what}; --json lists them")


def _kinds(overrides: list[str], named: set[str]) -> "list[DomainKind]":
    """Make the Python kinds, those that the overrides name, and any of ours that a row names."""
    from azr.config.compose import compose, key_of
    from azr.config.schema import Config
    from azr.config.validate import refuse_unread_options
    from azr.tasks.registry import KINDS, make_kinds

    given, python = compose(Config, overrides), [name for name in KINDS if name.startswith("code_")]
    names = dict.fromkeys([*python, *given.selfplay.kinds, *sorted(named & KINDS.keys())])
    refuse_unread_options(given.options, {"selfplay.kinds": names}, list(map(key_of, overrides)))
    return make_kinds(replace(compose(Config, []).selfplay, kinds=list(names)), given.options)


def _write(path: Path, seeds: "list[Seed]") -> None:
    from azr.data.files import write_lines

    if path.suffix.lower() in (".csv", ".tsv", ".parquet", ".gz"):
        raise UserError(f"--output writes JSON Lines, so {path} should end in .jsonl.")
    try:
        write_lines(path, (seed.to_row() for seed in seeds if seed.tasks))
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from None


def _unwanted_lines(seeds: "list[Seed]") -> dict[str, list[int]]:
    """Find the rows that `recipe=default` would refuse, if they were proposed in this order."""
    from azr.selfplay.archive import Buffer, Entry

    buffers: dict[str, Buffer] = {}
    programs: set[tuple[str, str]] = set()
    lines: dict[str, list[int]] = {"repeated_lines": [], "trivial_lines": [], "reserved_lines": []}
    for seed in (seed for seed in seeds if seed.tasks):
        kind, task = next(iter(seed.tasks.items()))
        profile, buffer = seed.profiles[kind], buffers.setdefault(kind.name, Buffer(kind))
        if (kind.name, task.program) in programs or buffer.repeat(task.id, profile):
            lines["repeated_lines"].append(seed.line)
        else:
            buffer.add(Entry(kind.name, task, profile))
            programs.add((kind.name, task.program))
        if profile.is_trivial:
            lines["trivial_lines"].append(seed.line)
        if profile.is_reserved:
            lines["reserved_lines"].append(seed.line)
    return lines


def _report(seeds: "list[Seed]") -> dict[str, Any]:
    from azr.domains.python.behaviour import is_constant

    kept = {seed.line: task for seed in seeds for task in seed.tasks.values()}
    return {
        "rows": len(seeds),
        "kept": len(kept),
        "repaired": sum(bool(seed.repairs) for seed in seeds),
        "dropped": len(seeds) - len(kept),
        "reasons": [
            {
                "line": seed.line,
                "action": "dropped" if seed.problem else "repaired",
                "reason": seed.problem or "; ".join(seed.repairs),
            }
            for seed in seeds
            if seed.problem or seed.repairs
        ],
        "constant_output_lines": [line for line, task in kept.items() if is_constant(task.outputs)],
    }
