"""Putting a training run together."""

import platform
from contextlib import ExitStack, closing

from azr.assembly import make_prompter, run_to_end, start_workers
from azr.config.schema import Config
from azr.envs.mix import Mix
from azr.envs.setup import Setup
from azr.evaluation.comparison import compare
from azr.evaluation.evaluator import Evaluator, Respondent, load_benchmarks, response_settings
from azr.evaluation.store import Store
from azr.evaluation.summary import comparison_table, results_table
from azr.loop import Loop
from azr.problems.problem import Graders
from azr.results import TrainResult
from azr.rl.credit import Credit
from azr.runs.checkpoints import whole_folder
from azr.runs.display import Display
from azr.runs.folder import RunFolder
from azr.runs.note import write_note
from azr.tools.toolbox import Toolbox
from azr_sandbox.pool import available_cores

_GRPO_NEG = (
    "grpo_neg has no published definition that we could find, so this one is ours: GRPO, less "
    "algorithm.mean_penalty in a group where no reward is above 0."
)


def run_training(config: Config) -> TrainResult:
    benchmarks = load_benchmarks(config.eval, "eval.")
    with ExitStack() as stack:
        folder = stack.enter_context(closing(RunFolder(config)))
        display = stack.enter_context(Display(config.run.steps))
        if config.algorithm.estimator == "grpo_neg":
            display.say(_GRPO_NEG)
        prompter = make_prompter(config.model, config.prompt, config.sampler)
        verifier, start = start_workers(config, display, stack)
        graders = stack.enter_context(closing(Graders(verifier)))
        tools = stack.enter_context(closing(Toolbox(config.tools, config.sandbox, prompter, verifier)))
        # Rollouts that run ahead must not claim the time of the learner's phases.
        progress = display.without_phases() if config.algorithm.staleness else display
        environment = Mix(Setup(config, prompter, graders, tools, progress))

        workers = start()  # last, since it is slow and a mistake in the data should not wait for it
        prompt = prompter.style.settings
        settings = response_settings(config.eval, prompter, config.tools)
        evaluator = Evaluator(benchmarks, graders, display, settings)
        respondent = Respondent(benchmarks, config.eval, prompter, workers.sampler, tools)
        credit = Credit(config.algorithm)

        async def train() -> None:
            hardware = await workers.hardware()
            display.say(
                f"Loaded {config.model.path} on {hardware['device']}, computing in "
                f"{hardware['precision']}."
            )
            hardware |= {"platform": platform.platform(), "cores": available_cores()}
            facts = {"hardware": hardware, "sandbox_layers": verifier.layers, "prompt": prompt}
            folder.begin(facts, display)
            await Loop(
                config, environment, credit, workers, evaluator, respondent, folder, display
            ).run()
            display.phase("exporting")
            with whole_folder(folder.model) as partial:
                await workers.export(partial)
                write_note(partial, prompt)

        run_to_end(train(), verifier)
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
