"""Putting a training run together, and starting it again if a worker is lost."""

import platform
from contextlib import ExitStack
from functools import partial

from azr.assembly import make_setup, run_to_end, start_workers
from azr.config.schema import Config
from azr.envs.mix import Mix
from azr.errors import LostWorkerError, RunError, StoppedError
from azr.evaluation.comparison import compare
from azr.evaluation.evaluator import Evaluator, Respondent, load_benchmarks, response_settings
from azr.evaluation.store import Store
from azr.evaluation.summary import comparison_table, results_table
from azr.loop import Loop
from azr.report.page import refresh_report
from azr.results import TrainResult
from azr.rl.credit import Credit
from azr.runs.atomic import whole_folder
from azr.runs.card import write_card
from azr.runs.display import Display
from azr.runs.folder import RunFolder
from azr.runs.health import Health
from azr.runs.note import write_note
from azr.runs.stopping import Stop
from azr.runs.uploads import Uploads
from azr.saver import Saver, Stateful
from azr.shortages import LOADING, explained_shortages
from azr_sandbox.pool import available_cores

_GRPO_NEG = (
    "grpo_neg has no published definition that we could find, so this one is ours: GRPO, less "
    "algorithm.mean_penalty in a group where no reward is above 0."
)


def run_training(config: Config) -> TrainResult:
    with Display(config.run.steps) as display:
        if config.algorithm.estimator == "grpo_neg":
            display.say(_GRPO_NEG)
        restarts = 0
        while True:
            try:
                with explained_shortages(LOADING), ExitStack() as stack:
                    return _attempt(config, display, stack, is_restart=restarts > 0)
            except LostWorkerError as error:
                if restarts == config.run.restarts:
                    raise RunError(
                        f"{error} The run has used its run.restarts={restarts}. "
                        "The same command resumes it."
                    ) from None
                restarts += 1
                display.warn(f"{error} Restarting, {restarts} of {config.run.restarts}.")


def _attempt(config: Config, display: Display, stack: ExitStack, is_restart: bool) -> TrainResult:
    benchmarks, stop = load_benchmarks(config.eval, "eval."), Stop()
    folder = RunFolder(config, display, stack, is_restart)
    verifier, start = start_workers(config, display, stack, stop, is_restart)
    # Rollouts that run ahead must not claim the time of the learner's phases.
    progress = display.without_phases() if config.algorithm.staleness else display
    setup = make_setup(config, verifier, progress, stack)
    environment, prompter = Mix(setup), setup.prompter
    uploads = stack.enter_context(Uploads(config.upload, folder, display))

    workers = start()  # last, since it is slow and a mistake in the data should not wait for it
    settings = response_settings(config.eval, prompter, config.tools)
    evaluator = Evaluator(benchmarks, setup.graders, display, settings)
    respondent = Respondent(benchmarks, config.eval, prompter, workers.sampler, setup.tools)
    credit, health = Credit(config.algorithm), Health(config)
    parts: dict[str, Stateful] = {"environments": environment, "credit": credit, "health": health}
    report = partial(refresh_report, folder, display)
    saver = Saver(config.run, folder, workers, parts, [lambda _: report(), uploads.send_checkpoint])
    loop = Loop(
        config,
        environment,
        credit,
        workers,
        health,
        evaluator,
        respondent,
        folder,
        saver,
        display,
        stop,
    )

    async def train() -> None:
        hardware, prompt = await workers.hardware(), prompter.style.settings
        display.say(
            f"Loaded {config.model.path} on {hardware['device']}, computing in "
            f"{hardware['precision']}."
        )
        hardware |= {"platform": platform.platform(), "cores": available_cores()}
        folder.begin({"hardware": hardware, "sandbox_layers": verifier.layers, "prompt": prompt})
        await loop.run()
        display.phase("exporting")
        with whole_folder(folder.model) as model:
            await workers.export(model)
            write_note(model, prompt)
            write_card(model, folder, "model", config.run.steps)

    try:
        with stop.listening():
            run_to_end(train(), verifier)
    except StoppedError:
        saved = f"Step {saver.saved_step} is saved." if saver.saved_step else "No step had ended."
        raise KeyboardInterrupt(saved) from None
    if folder.resumes_from == config.run.steps:  # no checkpoint has written it
        report()
    uploads.send_model()
    return _result(config, folder)


def _result(config: Config, folder: RunFolder) -> TrainResult:
    last = config.run.steps
    before, after = (Store(folder.evaluation(step)) for step in (0, last))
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
