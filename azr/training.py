"""Putting a training run together."""

import platform
from contextlib import ExitStack, closing

from azr.assembly import run_to_end, start_model, start_verifier
from azr.config.schema import Config
from azr.evaluation.reserved import Evaluation, Evaluator
from azr.evaluation.summary import summarise
from azr.learner.learner import Learner
from azr.loop import Loop
from azr.results import TrainResult
from azr.runs.checkpoints import whole_folder
from azr.runs.display import Display
from azr.runs.folder import RunFolder
from azr.selfplay.buffer import Buffer
from azr.selfplay.environment import SelfPlay
from azr.selfplay.seeds import fill_buffers
from azr.tasks.registry import make_kinds
from azr_sandbox.pool import available_cores


def run_training(config: Config) -> TrainResult:
    kinds = make_kinds(config.selfplay.kinds, config.selfplay.proposer)
    with ExitStack() as stack:
        folder = stack.enter_context(closing(RunFolder(config)))
        display = stack.enter_context(Display(config.selfplay.kinds, config.run.steps))
        verifier = stack.enter_context(closing(start_verifier(config.sandbox, display)))
        policy, sampler, player = start_model(config, verifier, display, stack)
        evaluator = Evaluator(config, player)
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
        folder.begin({"hardware": hardware, "sandbox_layers": verifier.layers}, display)
        run_to_end(
            Loop(config, environment, sampler, learner, evaluator, folder, display).run(), verifier
        )

        display.phase("exporting")
        with whole_folder(folder.model) as partial:
            policy.export(partial)
        before, after = (Evaluation(folder.read_evaluation(step)) for step in (0, config.run.steps))
    summary = f"{summarise(before, after, config.run.steps)}The trained model is in {folder.model}"
    return TrainResult(
        folder.path, folder.model, config.run.steps, before.results(), after.results(), summary
    )
