"""Starting the parts that training, seeding and evaluation share."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any, TypeVar

from azr.config.schema import ModelConfig, PromptConfig, SamplerConfig, SandboxConfig
from azr.episode import Progress
from azr.errors import UserError
from azr.tasks.encoding import Encoder
from azr.tasks.prompter import Prompter
from azr.tasks.styles import make_style
from azr_sandbox import Limits, RemoteSandbox, Sandbox
from azr_sandbox.pool import describe_missing
from azr_sandbox.rows import Verifier

if TYPE_CHECKING:
    from azr.model.policy import Policy
    from azr.sampler.torch_sampler import TorchSampler

T = TypeVar("T")


def start_verifier(config: SandboxConfig, progress: Progress | None = None) -> Verifier:
    limits = Limits(config.cpu_seconds, config.memory_mb)
    verifier: Verifier
    if config.urls:
        try:
            verifier = RemoteSandbox(
                config.urls, limits=limits, outage_seconds=config.outage_seconds
            )
        except ValueError as error:
            raise UserError(f"sandbox.urls: {error}") from None
    else:
        verifier = Sandbox(workers=config.workers, limits=limits, kernel=config.kernel)
    gap = describe_missing(verifier.layers)
    if gap and config.strict:
        verifier.close()
        raise UserError(
            f"{gap} Use a host or a service where it does, or set sandbox.strict=false."
        )
    if gap and progress:
        progress.warn(
            f"{gap} Only the sandbox's portable floor does; sandbox.strict=true refuses that."
        )
    return verifier


def start_model(
    model: ModelConfig,
    prompt: PromptConfig,
    sampling: SamplerConfig,
    progress: Progress,
    stack: ExitStack,
) -> "tuple[Policy, TorchSampler, Prompter]":
    progress.phase("loading")
    from azr.model.policy import Policy  # torch takes seconds to import
    from azr.sampler.torch_sampler import TorchSampler

    policy = Policy.load(model)
    progress.say(f"Loaded {model.path} on {policy.device}, computing in {policy.precision_name}.")
    sampler = stack.enter_context(closing(TorchSampler(policy, sampling.cache_tokens)))
    style = make_style(prompt, Encoder(policy.tokenizer, policy.end_tokens))
    return policy, sampler, Prompter(style, policy.context_tokens or 1 << 30)


def run_to_end(work: Coroutine[Any, Any, T], verifier: Verifier) -> T:
    """`asyncio.run` with a thread for each sandbox worker. Works inside Jupyter's loop too."""

    def run() -> T:
        with asyncio.Runner() as runner:
            runner.get_loop().set_default_executor(
                ThreadPoolExecutor(verifier.workers, "azr-grader")
            )
            try:
                return runner.run(work)
            except BaseException:
                verifier.close()  # else the exit would wait for graders that sit out an outage
                raise

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run).result()
    return run()
