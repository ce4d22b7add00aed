"""Putting an evaluation together: of a model, or of saved responses."""

import re
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from azr.cluster.start import run_to_end, start_sampler
from azr.config.schema import EvalCommandConfig, is_url
from azr.envs.tools.toolbox import Toolbox
from azr.errors import UserError
from azr.evaluation.evaluator import (
    Benchmarks,
    EvalGenerator,
    Evaluator,
    load_benchmarks,
    response_settings,
)
from azr.evaluation.folder import EvalFolder
from azr.evaluation.saved import SavedResponses
from azr.evaluation.summary import results_table
from azr.evaluation.trained_on import as_trained
from azr.graders.problem import Graders
from azr.graders.verifier import start_verifier
from azr.prompts.endpoint import endpoint_prompts
from azr.runs.display import Display
from azr.sampler.endpoint import EndpointSampler
from azr.types import EvalResult, derive_seed
from azr_sandbox.rows import Verifier


def run_evaluation(config: EvalCommandConfig, given: Collection[str]) -> EvalResult:
    """Score a model or saved responses. `given` are the keys that the user set."""
    setup = as_trained(config)
    with ExitStack() as stack:
        display = stack.enter_context(Display())
        verifier = stack.enter_context(closing(start_verifier(config.sandbox, display)))
        benchmarks: Benchmarks
        respond: EvalGenerator | SavedResponses
        if config.responses:
            source = Path(config.responses).expanduser()
            respond = SavedResponses(setup, source)
            benchmarks, settings = respond.benchmarks, {"responses": str(source.resolve())}
            folder = _open_folder(config.output, source.stem, settings)
            for name in benchmarks:  # scoring is cheap, and the file may have changed
                if source.resolve() in (folder.path.resolve(), folder.file(name).resolve()):
                    raise UserError(f"output={folder.path} would overwrite the responses.")
                folder.write_rows(name, [])
        elif is_url(config.model.path):
            benchmarks = load_benchmarks(setup)
            respond, settings, folder = _start_endpoint(config, benchmarks, verifier, stack)
        else:
            benchmarks = load_benchmarks(setup)
            respond, settings = _start_generator(
                config, given, benchmarks, verifier, display, stack
            )
            folder = _open_folder(config.output, config.model.path, settings)
        graders = stack.enter_context(closing(Graders(verifier)))
        display.phase("evaluating")
        evaluator = Evaluator(benchmarks, graders, display, settings)
        results = run_to_end(evaluator.score(respond, folder), verifier)
    summary = f"{results_table(results)}\n\nThe results and responses are in {folder.path}"
    return EvalResult(folder.path, results, summary)


def _start_generator(
    config: EvalCommandConfig,
    given: Collection[str],
    benchmarks: Benchmarks,
    verifier: Verifier,
    display: Display,
    stack: ExitStack,
) -> tuple[EvalGenerator, dict[str, Any]]:
    from azr.model.vocabulary import load_prompt_builder  # these import torch
    from azr.runs.load_model import find_model

    trained = find_model(config.model, stack)
    prompt = config.prompt
    if "prompt.style" not in given:  # the trained prompt settings apply only to their style
        own = {key.split(".")[1] for key in given if key.startswith("prompt.")}
        prompt = replace(prompt, **{k: v for k, v in trained.prompt.items() if k not in own})
    prompts = load_prompt_builder(trained.model, prompt, config.sampler)
    tools = stack.enter_context(closing(Toolbox(config.tools, config.sandbox, prompts, verifier)))
    sampler = start_sampler(trained.model, config.sampler, display, stack, overlap=bool(tools))
    display.say(f"Prompts are in the {prompts.style.settings['style']} style.")
    settings = {
        "model": config.model.path,
        "weights": trained.identity,
        "sampler": config.sampler.name,
        **response_settings(config, prompts, config.tools),
    }
    return EvalGenerator(benchmarks, config, prompts, sampler, tools), settings


def _start_endpoint(
    config: EvalCommandConfig, benchmarks: Benchmarks, verifier: Verifier, stack: ExitStack
) -> tuple[EvalGenerator, dict[str, Any], EvalFolder]:
    prompts = endpoint_prompts(config.prompt)
    tools = stack.enter_context(closing(Toolbox(config.tools, config.sandbox, prompts, verifier)))
    settings = {"model": config.model.path, "name": config.model.name}
    settings |= response_settings(config, prompts, config.tools)
    folder = _open_folder(config.output, str(config.model.name), settings)
    sampler = stack.enter_context(closing(EndpointSampler(config.model, config.endpoint)))
    sampler.keep_replies_in(folder.path)
    return EvalGenerator(benchmarks, config, prompts, sampler, tools), settings, folder


def _open_folder(output: str | None, subject: str, settings: dict[str, Any]) -> EvalFolder:
    name = re.sub(r"[^\w.]+", "-", "/".join(Path(subject).parts[-2:])).strip("-.")
    folder = EvalFolder(
        Path(output or f"runs/eval/{name}-{derive_seed(settings) % 16**6:06x}").expanduser()
    )
    folder.claim(settings)
    return folder
