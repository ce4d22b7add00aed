"""Putting a training run together, and starting it again if a worker is lost."""

import platform
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from azr.cluster.start import run_to_end, start_workers
from azr.cluster.workers import LearnerGroup
from azr.config.schema import Config
from azr.envs.mix import Mix
from azr.envs.setup import Setup
from azr.envs.tools.toolbox import Toolbox
from azr.errors import LOADING_REMEDY, LostWorkerError, RunError, StoppedError, explained_shortages
from azr.evaluation.comparison import compare
from azr.evaluation.evaluator import (
    Benchmarks,
    EvalGenerator,
    Evaluator,
    load_benchmarks,
    response_settings,
)
from azr.evaluation.folder import EvalFolder
from azr.evaluation.scores import Results
from azr.evaluation.summary import comparison_table, results_table
from azr.graders.problem import Graders
from azr.model.vocabulary import load_prompt_builder
from azr.rl.advantages import AdvantageEstimator
from azr.runs.card import write_card
from azr.runs.checkpoints import whole_folder
from azr.runs.display import Display
from azr.runs.folder import RunFolder
from azr.runs.report.page import refresh_report
from azr.runs.stored import write_note
from azr.runs.uploads import Uploads
from azr.trainer.checkpointer import Checkpointer, Stateful
from azr.trainer.loop import train
from azr.trainer.monitor import Monitor
from azr.trainer.rollouts import RolloutQueue
from azr.trainer.run import Run, StopSignal
from azr.types import Progress, Sampler, TrainResult
from azr_sandbox.pool import available_cores
from azr_sandbox.rows import Verifier

_GRPO_NEG = (
    "grpo_neg has no published definition that we could find, so this one is ours: GRPO, less "
    "algorithm.mean_penalty in a group where no reward is above 0."
)


def run_training(config: Config) -> TrainResult:
    """Train to the last step, restarting up to `run.restarts` times if a worker is lost."""
    with Display(config.run.steps) as display:
        if config.algorithm.estimator == "grpo_neg":
            display.say(_GRPO_NEG)
        restarts = 0
        while True:
            try:
                with explained_shortages(LOADING_REMEDY), ExitStack() as stack:
                    return _attempt(config, display, stack, is_restart=restarts > 0)
            except LostWorkerError as error:
                if restarts == config.run.restarts:
                    raise RunError(
                        f"{error} The run has used its run.restarts={restarts}. "
                        "The same command resumes it."
                    ) from None
                restarts += 1
                display.warn(f"{error} Restarting, {restarts} of {config.run.restarts}.")


def make_setup(config: Config, verifier: Verifier, progress: Progress, stack: ExitStack) -> Setup:
    prompts = load_prompt_builder(config.model, config.prompt, config.sampler)
    graders = stack.enter_context(closing(Graders(verifier)))
    tools = stack.enter_context(closing(Toolbox(config.tools, config.sandbox, prompts, verifier)))
    return Setup(config, prompts, graders, tools, progress)


def _attempt(config: Config, display: Display, stack: ExitStack, is_restart: bool) -> TrainResult:
    """Build every part, train to the last step, and export the model."""
    monitor, stop = Monitor(config, display), StopSignal()
    benchmarks = load_benchmarks(config.eval, "eval.", config.sandbox)
    folder = RunFolder(config, monitor, stack, is_restart)
    verifier, start = start_workers(config, monitor, stack, stop, is_restart)
    setup = make_setup(config, verifier, monitor.for_environments(), stack)
    environment, estimator = Mix(setup), AdvantageEstimator(config.algorithm)
    uploads = stack.enter_context(Uploads(config.upload, folder, monitor))
    # These come last, since they are slow and a mistake in the data should not wait for them.
    sampler, learner = workers = start()
    monitor.sampler = sampler

    # These names are stored as keys of `state.json`, so they must not change.
    parts: dict[str, Stateful] = {
        "environments": environment,
        "credit": estimator,
        "health": monitor.health,
    }
    after_saving = [lambda _: refresh_report(folder, monitor), uploads.send_checkpoint]
    checkpointer = Checkpointer(config.run, folder, workers, parts, after_saving)
    evaluate = _evaluation(setup, benchmarks, sampler, monitor)
    run = Run(config, folder, monitor, checkpointer, evaluate, stop)
    rollouts = RolloutQueue(environment, sampler, config.algorithm.staleness, config.run.steps)

    async def train_and_export() -> None:
        folder.begin(await _describe(setup, learner))
        await run.start(partial(environment.prepare, sampler))
        await train(run, rollouts, estimator, learner, sampler)
        monitor.phase("exporting")
        await sampler.sleep()
        with whole_folder(folder.model) as model:
            await learner.export(model)
            write_note(model, setup.prompts.style.settings)
            write_card(model, folder, "model", config.run.steps)

    try:
        with stop.listening():
            run_to_end(train_and_export(), verifier)
    except StoppedError:
        step = checkpointer.saved_step
        raise KeyboardInterrupt(
            f"Step {step} is saved." if step else "No step had ended."
        ) from None
    if folder.resumes_from == config.run.steps:  # no checkpoint has written the report
        refresh_report(folder, monitor)
    uploads.send_model()
    return _result(config, folder)


def _evaluation(
    setup: Setup, benchmarks: Benchmarks, sampler: Sampler, progress: Progress
) -> Callable[[Path], Awaitable[Results]]:
    """Make the function that scores the sampler's weights into a folder."""
    config = setup.config
    settings = response_settings(config.eval, setup.prompts, config.tools)
    evaluator = Evaluator(benchmarks, setup.graders, progress, settings)
    generate = EvalGenerator(benchmarks, config.eval, setup.prompts, sampler, setup.tools)
    return lambda folder: evaluator.score(generate, EvalFolder(folder))


async def _describe(setup: Setup, learner: LearnerGroup) -> dict[str, Any]:
    """Say what was loaded, and return the facts for `run.json`."""
    hardware = await learner.hardware()
    setup.progress.say(
        f"Loaded {setup.config.model.path} on {hardware['device']}, computing in "
        f"{hardware['precision']}."
    )
    return {
        "hardware": hardware | {"platform": platform.platform(), "cores": available_cores()},
        "sandbox_layers": setup.sandbox.layers,
        "prompt": setup.prompts.style.settings,
    }


def _result(config: Config, folder: RunFolder) -> TrainResult:
    last = config.run.steps
    before, after = (EvalFolder(folder.evaluation(step)) for step in (0, last))
    parts = []
    if after.results():
        parts.append(f"Step {last}, in percent:\n{results_table(after.results())}\n")
    if before.results() and after.results():
        parts.append(comparison_table(compare(before, after), "step 0", f"step {last}") + "\n")
    if folder.best_step:
        best = folder.checkpoints.path(folder.best_step)
        parts.append(f"The best on {config.eval.best} is {best}")
    parts.append(f"The report is {folder.path / 'report.html'}")
    summary = "\n".join([*parts, f"The trained model is in {folder.model}"])
    return TrainResult(folder.path, folder.model, last, before.results(), after.results(), summary)
