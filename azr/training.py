"""Putting a training run together."""

import platform
from contextlib import ExitStack, closing

from azr.assembly import run_to_end, start_model, start_verifier
from azr.config.schema import Config
from azr.evaluation.comparison import compare
from azr.evaluation.evaluator import Evaluator, Respondent, load_benchmarks
from azr.evaluation.store import Store
from azr.evaluation.summary import comparison_table, results_table
from azr.learner.learner import Learner
from azr.loop import Loop
from azr.problems.problem import Graders
from azr.results import TrainResult
from azr.runs.checkpoints import whole_folder
from azr.runs.display import Display
from azr.runs.folder import RunFolder
from azr.runs.trained import write_note
from azr.selfplay.buffer import Buffer
from azr.selfplay.environment import SelfPlay
from azr.selfplay.seeds import fill_buffers
from azr.tasks.player import Player
from azr.tasks.registry import make_kinds
from azr_sandbox.pool import available_cores


def run_training(config: Config) -> TrainResult:
    kinds = make_kinds(config.selfplay.kinds, config.selfplay.proposer)
    benchmarks = load_benchmarks(config.eval, "eval.")
    with ExitStack() as stack:
        folder = stack.enter_context(closing(RunFolder(config)))
        display = stack.enter_context(Display(config.selfplay.kinds, config.run.steps))
        verifier = stack.enter_context(closing(start_verifier(config.sandbox, display)))
        graders = stack.enter_context(closing(Graders(verifier)))
        policy, sampler, prompter = start_model(
            config.model, config.prompt, config.sampler, display, stack
        )
        player = Player(config, prompter, verifier)
        prompt = prompter.style.settings
        settings = config.eval.sampling() | {
            f"prompt.{key}": value for key, value in prompt.items()
        }
        evaluator = Evaluator(benchmarks, graders, display, settings)
        respondent = Respondent(benchmarks, config.eval, prompter, sampler)
        learner = Learner(policy, config.learner, config.algorithm, config.sampler.temperature)

        buffers = [Buffer(kind, config.selfplay.buffer) for kind in kinds]
        if not folder.resumes_from:
            display.phase("seeding")
            fill_buffers(buffers, config.selfplay.seeds, player, verifier, display)
        environment = SelfPlay(config, player, buffers, display)

        hardware = {
            "platform": platform.platform(),
            "cores": available_cores(),
            **policy.hardware(),
        }
        folder.begin(
            {"hardware": hardware, "sandbox_layers": verifier.layers, "prompt": prompt}, display
        )
        run_to_end(
            Loop(
                config, environment, sampler, learner, evaluator, respondent, folder, display
            ).run(),
            verifier,
        )

        display.phase("exporting")
        with whole_folder(folder.model) as partial:
            policy.export(partial)
            write_note(partial, prompt)
        return _result(config, folder)


def _result(config: Config, folder: RunFolder) -> TrainResult:
    last = config.run.steps
    before, after = (Store(folder.evaluation(step)) for step in (0, last))
    parts = []
    if after.results():
        parts.append(f"Step {last}, in percent:\n{results_table(after.results())}\n")
    if before.results():
        parts.append(comparison_table(compare(before, after), "step 0", f"step {last}") + "\n")
    if best := folder.best_step():
        parts.append(f"The best on {config.eval.best} is {folder.checkpoints.path(best)}")
    summary = "\n".join([*parts, f"The trained model is in {folder.model}"])
    return TrainResult(folder.path, folder.model, last, before.results(), after.results(), summary)
