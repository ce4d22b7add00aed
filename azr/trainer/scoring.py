"""Scoring the policy during a run."""

from dataclasses import replace

from azr.envs.setup import Setup
from azr.errors import UserError
from azr.evaluation.benchmarks import retention
from azr.evaluation.evaluator import (
    Benchmarks,
    EvalGenerator,
    Evaluator,
    response_settings,
    with_retention,
)
from azr.evaluation.folder import EvalFolder
from azr.evaluation.scores import Results
from azr.prompts.builder import PromptBuilder
from azr.prompts.styles import make_style
from azr.runs.folder import RunFolder
from azr.types import Progress, Sampler


class Scoring:
    """Scores the sampler's weights on the run's benchmarks, into the run's folder."""

    def __init__(
        self,
        setup: Setup,
        benchmarks: Benchmarks,
        sampler: Sampler,
        folder: RunFolder,
        progress: Progress,
    ) -> None:
        self._setup, self._benchmarks, self._sampler = setup, benchmarks, sampler
        self._folder, self._progress = folder, progress
        self._generator(setup.prompts)  # a prompt that does not fit is refused at once

    async def prepare(self) -> None:
        """Record what `retention` compares with, while the weights are those of the start."""
        config, prompts, folder = self._setup.config, self._setup.prompts, self._folder
        if retention.RETENTION not in config.eval.benchmarks:
            return
        file, encoder = folder.path / retention.REPLIES_FILE, prompts.style.encoder
        if folder.resumes_from == folder.first_step:
            replies = await retention.record_replies(self._sampler, encoder, prompts.context_tokens)
            retention.write_replies(file, replies)
        elif not file.exists():
            raise UserError(f"{file} is gone, and retention needs it. Put it back.")
        replies = retention.read_replies(file)
        self._benchmarks = with_retention(self._benchmarks, replies, encoder, config.eval.limit)

    async def score(self, step: int) -> Results:
        """The untrained model gets the prompts that suit it, or a gain would be the format's."""
        config, prompts = self._setup.config, self._setup.prompts
        if not step and config.prompt.for_untrained != config.prompt:
            style = make_style(config.prompt.for_untrained, prompts.style.encoder)
            prompts = replace(prompts, style=style)
        settings = response_settings(config.eval, prompts, config.tools)
        evaluator = Evaluator(self._benchmarks, self._setup.graders, self._progress, settings)
        folder = EvalFolder(self._folder.evaluation(step))
        return await evaluator.score(self._generator(prompts), folder)

    def _generator(self, prompts: PromptBuilder) -> EvalGenerator:
        config, tools = self._setup.config.eval, self._setup.tools
        return EvalGenerator(self._benchmarks, config, prompts, self._sampler, tools)
