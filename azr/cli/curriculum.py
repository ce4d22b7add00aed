"""Score each kept checkpoint on tasks from each stretch of a run, to see whether they harden.

It writes RUN/curriculum.json, and adds it to the report. The starting model is scored too.

examples:
  azr curriculum runs/scale-growth
  azr curriculum runs/scale-growth --stretches 6 --tasks 200 sampler=vllm
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from azr.cli.arguments import refuse_unread
from azr.data.text import printable
from azr.errors import UserError

_READ = (
    *("sampler", "sandbox.", "kinds", "options.", "max_tokens", "samples", "temperature", "seed"),
    *("model.device", "model.precision", "model.kernels", "model.trust_remote_code"),
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a run's folder")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="keys of `azr eval`, such as sampler=vllm"
    )
    parser.add_argument("--stretches", type=int, default=4, help="how many (default: 4)")
    parser.add_argument("--tasks", type=int, default=64, help="from each stretch (default: 64)")


def run(options: Namespace) -> None:
    from azr.config.compose import compose, key_of
    from azr.config.schema import EvalCommandConfig
    from azr.eval_command.curriculum import score_curriculum
    from azr.evaluation.summary import aligned
    from azr.runs.report.page import describe_climb, write_report
    from azr.runs.stored import StoredRun
    from azr.trainer.preflight import check_evaluation

    if options.stretches < 2 or options.tasks < 1:
        raise UserError("--stretches must be at least 2, and --tasks at least 1.")
    refuse_unread(options.overrides, _READ, "azr curriculum")
    stored, given = StoredRun.of(options.run.expanduser()), list(map(key_of, options.overrides))
    config = compose(EvalCommandConfig, options.overrides)
    check_evaluation(config, [*given, "model.path"])
    matrix = score_curriculum(stored, config, given, options.stretches, options.tasks)
    write_report([stored], stored.path / "report.html")

    heading = [
        "solver",
        *("steps {first_step}-{last_step}".format_map(s) for s in matrix["stretches"]),
    ]
    rows = [
        [f"step {row['step']}", *(f"{score:.0%}" for score in row["scores"])]
        for row in matrix["checkpoints"]
    ]
    verdict = (describe_climb(stored) or {}).get("text", "")
    parts = [f"Right answers to {matrix['kind']} tasks:", aligned([heading, *rows]), verdict]
    print(printable("\n".join([*parts, f"The report is {stored.path / 'report.html'}"])))
