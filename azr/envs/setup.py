"""What an environment is given to work with."""

from contextlib import ExitStack
from dataclasses import dataclass

from azr.config.schema import Config
from azr.envs.tools.toolbox import Toolbox
from azr.graders.problem import Graders
from azr.prompts.builder import PromptBuilder
from azr.prompts.question import Completion, Instruction, Question
from azr.types import Progress, Request, Sampler, derive_seed
from azr_sandbox.rows import Verifier


@dataclass
class ProposerModel:
    """A model that proposes in the policy's place. Its sampler is set once it has started."""

    prompts: PromptBuilder
    sampler: Sampler | None = None


@dataclass(frozen=True)
class Setup:
    """The argument that azr passes to an `Environment`'s constructor.

    Use `options` for your own settings, `sandbox` to run code, and `request` to ask the model.
    The fields are azr's own, and may change.
    """

    config: Config
    prompts: PromptBuilder
    graders: Graders
    tools: Toolbox
    progress: Progress
    proposer: ProposerModel | None = None  # if it is not the policy
    stack: ExitStack | None = None  # which ends, with the run, what an environment starts

    @property
    def options(self) -> dict[str, str]:
        """The run's `options.NAME=VALUE` keys, by name. The values are text."""
        return self.config.options

    @property
    def sandbox(self) -> Verifier:
        """The verifier that runs untrusted code, with `grade` and `run_script`."""
        return self.graders.verifier

    def request(
        self, prompt: str | Question[str], samples: int, max_tokens: int, name: str
    ) -> Request:
        """Make a request for `sampler.submit`, in the run's prompt style and temperature.

        Its seed comes from `run.seed` and `name`, so put the step in `name`.
        """
        if isinstance(prompt, str):
            prompt = Question(Instruction(prompt, str), Completion(prompt, (), str))
        seed, sampling = derive_seed(self.config.run.seed, name), self.config.sampler
        return self.prompts.request(
            prompt, samples, max_tokens, seed, sampling.temperature, sampling.top_p
        )
