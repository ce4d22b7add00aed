"""What an environment is given to work with."""

from dataclasses import dataclass

from azr.config.schema import Config
from azr.episode import Progress, Request, derive_seed
from azr.problems.problem import Graders
from azr.tasks.prompter import Prompter
from azr.tasks.question import Completion, Instruction, Question
from azr.tools.toolbox import Toolbox
from azr_sandbox.rows import Verifier


@dataclass(frozen=True)
class Setup:
    """Public are `options`, `sandbox` and `request`."""

    config: Config
    prompter: Prompter
    graders: Graders
    tools: Toolbox
    progress: Progress

    @property
    def options(self) -> dict[str, str]:
        """The run's `options.NAME=VALUE` keys."""
        return self.config.options

    @property
    def sandbox(self) -> Verifier:
        return self.graders.verifier

    def request(
        self, prompt: str | Question[str], samples: int, max_tokens: int, name: str
    ) -> Request:
        """In the run's prompt style and temperature. Its seed comes from the run's and `name`."""
        if isinstance(prompt, str):
            prompt = Question(Instruction(prompt, str), Completion(prompt, (), str))
        seed, sampling = derive_seed(self.config.run.seed, name), self.config.sampler
        return self.prompter.request(
            prompt, samples, max_tokens, seed, sampling.temperature, sampling.top_p
        )
