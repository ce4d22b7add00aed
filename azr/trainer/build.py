"""Putting a training run together: its folder, sandbox, environments and models."""

import platform
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from azr.cluster.start import load_prompts, start_placement
from azr.cluster.workers import Workers
from azr.config.schema import Config
from azr.envs.mix import Mix
from azr.envs.setup import Setup
from azr.envs.tools.toolbox import Toolbox
from azr.evaluation.benchmarks import BenchmarkSetup
from azr.evaluation.evaluator import (
    load_benchmarks,
)
from azr.graders.problem import Graders
from azr.model.fast_parts import fallback_message, fell_back
from azr.runs.card import write_card
from azr.runs.checkpoints import whole_folder
from azr.runs.display import Display
from azr.runs.folder import RunFolder
from azr.runs.report.page import refresh_report
from azr.runs.stored import write_note
from azr.runs.uploads import Uploads
from azr.tasks.kind import DomainKind
from azr.tasks.registry import make_kinds
from azr.trainer.checkpointer import Checkpointer, Stateful
from azr.trainer.clock import Clock, end_if_out_of_time
from azr.trainer.models import PROPOSER, Trainee, load_proposer, start_models
from azr.trainer.monitor import Monitor
from azr.trainer.rollouts import RolloutQueue
from azr.trainer.run import Run, StopSignal
from azr.trainer.scoring import Scoring
from azr.types import Progress
from azr_sandbox.pool import available_cores
from azr_sandbox.rows import Verifier


@dataclass
class Training:
    """All the parts of a run that is ready to train."""

    setup: Setup
    environment: Mix
    models: list[Trainee]
    rollouts: RolloutQueue
    run: Run
    uploads: Uploads

    async def begin(self) -> None:
        policy = self.models[0]
        self.run.folder.begin(await _describe(self.setup, Workers(policy.sampler, policy.learner)))
        await self.run.start(partial(self.environment.prepare, policy.sampler))

    async def export(self, step: int) -> None:
        """Write each trained model as a folder that transformers loads."""
        folder, setup = self.run.folder, self.setup
        if folder.has_export(step):
            return
        folder.set_aside_export()
        self.run.monitor.phase("exporting")
        for model in self.models:
            await model.sampler.sleep()
        for model in self.models:
            with whole_folder(folder.path / PROPOSER if model.is_proposer else folder.model) as out:
                await model.learner.export(out)
                if setup.proposer and model.is_proposer:
                    write_note(out, setup.proposer.prompts.style.settings)
                else:
                    write_note(out, folder.history().at(step).prompt)
                    write_card(out, folder, "model", step)
        folder.note_export(step)


def build(config: Config, display: Display, stack: ExitStack, is_restart: bool) -> Training:
    monitor, stop, clock = Monitor(config, display), StopSignal(), Clock(config)
    end_if_out_of_time(config.run)
    scored = BenchmarkSetup(config.eval, "eval.", config.sandbox, _kinds(config))
    benchmarks = load_benchmarks(scored, display.warn)
    folder = RunFolder(config, monitor, stack, is_restart)
    verifier, placement = start_placement(config, monitor, stack, stop, is_restart)
    setup = make_setup(config, verifier, monitor.for_environments(), stack)
    environment = Mix(setup)
    uploads = stack.enter_context(Uploads(config.upload, folder, monitor))
    # These come last, since they are slow and a mistake in the data should not wait for them.
    policy, *others = models = start_models(config, placement, setup.proposer, stack)
    monitor.sampler = policy.sampler

    # These names are stored as keys of `state.json`, so they must not change.
    parts: dict[str, Stateful] = {
        "environments": environment,
        "credit": policy.estimator,
        "health": monitor.health,
    }
    if others:
        parts["proposer_credit"] = others[0].estimator
    after_saving = [lambda _: refresh_report(folder, monitor), uploads.send_checkpoint]
    checkpointer = Checkpointer(config, folder, models, parts, after_saving)
    scoring = Scoring(setup, benchmarks, policy.sampler, folder, monitor)
    run = Run(config, folder, monitor, checkpointer, scoring, stop, clock)
    staleness = config.algorithm.staleness
    rollouts = RolloutQueue(environment, policy.sampler, staleness, config.run.steps)
    return Training(setup, environment, models, rollouts, run, uploads)


def make_setup(config: Config, verifier: Verifier, progress: Progress, stack: ExitStack) -> Setup:
    prompts = load_prompts(config.model, config.prompt, config.sampler)
    graders = stack.enter_context(closing(Graders(verifier)))
    tools = stack.enter_context(closing(Toolbox(config.tools, config.sandbox, prompts, verifier)))
    return Setup(config, prompts, graders, tools, progress, load_proposer(config), stack)


def _kinds(config: Config) -> list[DomainKind]:
    """Make the kinds that the run plays. They get no seed, so held-out tasks never change."""
    return make_kinds(config.selfplay, config.options) if "selfplay" in config.mix.in_use else []


async def _describe(setup: Setup, workers: Workers) -> dict[str, Any]:
    """Say what was loaded, and return the facts for `run.json`."""
    hardware, fast_parts = await workers.learner.hardware(), await workers.fast_parts()
    setup.progress.say(
        f"Loaded {setup.config.model.path} on {hardware['device']}, computing in "
        f"{hardware['precision']}."
    )
    kinds = _kinds(setup.config)
    for job, status in fast_parts.items():
        if fell_back(status) and setup.config.cluster.uses_ray:  # a worker's own log is not shown
            setup.progress.warn(fallback_message(job, status))
    return {
        "fast_parts": fast_parts,
        "hardware": hardware | {"platform": platform.platform(), "cores": available_cores()},
        "sandbox_layers": setup.sandbox.layers,
        "prompt": setup.prompts.style.settings,
        "has_domain_kinds": any(not kind.scored_as for kind in kinds),
        "topics": _topics(kinds, setup),
    }


def _topics(kinds: Sequence[DomainKind], setup: Setup) -> dict[str, Any] | None:
    """Return the kinds' own topics, if the proposer is given those."""
    if setup.config.selfplay.proposer.topics != "builtins":
        return None
    for kind in kinds:
        kind.prepare(setup.sandbox)
    names = list(dict.fromkeys(topic for kind in kinds for topic in kind.topics))
    left_out = {name: why for kind in kinds for name, why in kind.left_out.items()}
    # Where several answers are right, being right says less about what the solver knows.
    rated_by = [kind.name for kind in kinds if kind.has_one_answer] or [k.name for k in kinds]
    return {"names": names, "left_out": left_out, "rated_by": rated_by} if names else None
