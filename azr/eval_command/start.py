"""The starting model's replies, with which `azr eval` scores `retention`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from azr.cluster.start import run_to_end, start_sampler
from azr.config.schema import EvalCommandConfig, PromptConfig
from azr.errors import UserError
from azr.eval_command.trained_on import run_around
from azr.evaluation.benchmarks.retention import REPLIES_FILE, Replies, read_replies, record_replies
from azr.model.vocabulary import load_prompt_builder
from azr.runs.load_model import find_model
from azr.types import Progress
from azr_sandbox import Verifier


def replies_of_start(config: EvalCommandConfig, verifier: Verifier, progress: Progress) -> Replies:
    """Read the replies that the run has recorded, or else load its starting model and ask it."""
    run, start = run_around(Path(config.model.path).expanduser()), config.start
    if run and not start and (run.path / REPLIES_FILE).exists():
        return read_replies(run.path / REPLIES_FILE)
    model = replace(config.model, path=start or "", revision=None)
    if run and not start:
        stored = run.settings()["model"]
        model = replace(model, path=stored["path"], revision=stored["revision"])
    if not model.path:
        raise UserError(
            "retention compares a model with the one that it began as. Add start=MODEL."
        )
    with ExitStack() as stack:
        model = find_model(model, stack).model
        prompts = load_prompt_builder(model, PromptConfig(style="plain"), config.sampler)
        sampler = start_sampler(model, config.sampler, progress, stack)
        work = record_replies(sampler, prompts.style.encoder, prompts.context_tokens)
        return run_to_end(work, verifier)
