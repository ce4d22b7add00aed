"""Say within minutes whether this machine, model and config will train, and what to change.

It takes the arguments of `azr train`, runs one small step, and keeps nothing. Its exit status is 2
if a check fails.

examples:
  azr doctor
  azr doctor model.path=HuggingFaceTB/SmolLM2-360M-Instruct prompt.style=think
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from operator import attrgetter
from typing import TYPE_CHECKING

from azr.cli.arguments import add_launch
from azr.config.gpus import local_gpus
from azr.data.text import printable
from azr.errors import RunError, UserError

if TYPE_CHECKING:
    from azr.cli.doctor.finding import Finding
    from azr.config.schema import Config

_REPORTED = (
    *("experiment", "recipe", "model.path", "sampler.name", "sampler.tensor_parallel"),
    *("sampler.sleep", "learner.lora.rank", "cluster.devices", "cluster.sampler_devices"),
)


def add_arguments(parser: ArgumentParser) -> None:
    add_launch(parser)


def run(options: Namespace) -> None:
    from azr.cli.doctor.machine import examine_machine
    from azr.trainer.launch import named_config

    config = named_config(options.overrides, options.config_dir, options.from_file)
    findings: list[Finding] = []
    stages: dict[str, str] = {}

    def tell(new: "Iterable[Finding]") -> None:
        for finding in new:
            print(printable(str(finding)), flush=True)
            findings.append(finding)

    try:
        tell(examine_machine(config))
        if all(finding.level != "FAIL" for finding in findings):
            tell(_try_the_model(config, stages))
    finally:  # a crash is when a report is needed most
        if local_gpus() or config.sampler.name == "vllm":
            print(printable(_bug_report(config, findings, stages)))
    levels = [finding.level for finding in findings]
    if "FAIL" in levels:
        raise UserError("This will not train as it is. The lines that start with FAIL say why.")
    print("\nThis will train, but see the warnings." if "warn" in levels else "\nThis will train.")


def _try_the_model(config: "Config", stages: dict[str, str]) -> "Iterator[Finding]":
    from azr.cli.doctor.cycle import Cycle
    from azr.cli.doctor.finding import Finding
    from azr.cli.doctor.tokenizer import examine_tokenizer
    from azr.cli.doctor.trial import try_a_step

    try:
        yield from examine_tokenizer(config)
        yield from try_a_step(config, Cycle(stages))
    except (UserError, RunError) as error:
        yield Finding("FAIL", "trial", str(error))


def _bug_report(config: "Config", findings: "list[Finding]", stages: dict[str, str]) -> str:
    lines = [f"azr {version('azr')}", *(f"{key}={attrgetter(key)(config)}" for key in _REPORTED)]
    lines += [str(f) for f in findings if f.topic in ("machine", "packages") or f.level == "FAIL"]
    lines += [f"{name}: {outcome}" for name, outcome in stages.items()]
    return "\n".join(["\nPaste this into a bug report:\n\n```", *lines, "```"])
