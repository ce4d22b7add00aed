"""Run a seed file's rows again, and say which are kept, repaired or dropped, and why.

examples:
  azr check seeds/generator/code_f.jsonl
  azr check theirs.jsonl --json --output mended.jsonl
"""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from azr.cli.arguments import add_sandbox_overrides, sandbox_config
from azr.errors import UserError
from azr.text import printable

if TYPE_CHECKING:
    from azr.selfplay.seeds import Seed


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a seed file; - is standard input")
    add_sandbox_overrides(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--output", metavar="NEW", type=Path, help="write the kept rows, repaired, to a new file"
    )


def run(options: Namespace) -> None:
    from azr.assembly import start_verifier
    from azr.config.schema import SelfPlayConfig
    from azr.jsonl import write_lines
    from azr.selfplay.seeds import read_seeds, rerun
    from azr.tasks.registry import KINDS, make_kinds

    if options.output and options.output.exists():
        raise UserError(f"{options.output} exists already. Name a new file for --output.")
    config = sandbox_config(options, "azr check")
    seeds = read_seeds(options.file)
    with closing(start_verifier(config)) as verifier:
        rerun(seeds, make_kinds(SelfPlayConfig(list(KINDS))), verifier)
    if options.output:
        write_lines(options.output, (seed.to_row() for seed in seeds if seed.tasks))

    report = _report(seeds)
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
    if constant := report["constant_output_lines"]:
        print(f"{len(constant)} kept rows give one output for all their inputs; --json lists them")


def _report(seeds: "list[Seed]") -> dict[str, Any]:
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
        "constant_output_lines": [line for line, task in kept.items() if task.is_constant],
    }
