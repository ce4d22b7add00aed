"""Putting an evaluation together: of a model, or of saved responses."""

import re
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from azr.cluster.start import run_to_end, start_sampler
from azr.config.inputs import PLUGIN, SETTINGS, inputs_of, model_inputs
from azr.config.schema import EvalCommandConfig, ModelConfig, is_url
from azr.data.digests import digest_value
from azr.data.lock import hold
from azr.envs.tools.toolbox import Toolbox
from azr.eval_command.trained_on import as_trained
from azr.evaluation.benchmarks import BenchmarkSetup
from azr.evaluation.benchmarks.retention import RETENTION
from azr.evaluation.evaluator import (
    Benchmarks,
    EvalGenerator,
    Evaluator,
    load_benchmarks,
    response_settings,
    with_retention,
)
from azr.evaluation.folder import INPUTS, EvalFolder
from azr.evaluation.saved import SavedResponses
from azr.evaluation.summary import results_table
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
            respond, settings, folder = _open_saved(config.responses, config, setup, display, stack)
            benchmarks = respond.benchmarks
        elif is_url(config.model.path):
            benchmarks = load_benchmarks(setup, display.warn)
            respond, settings, folder = _start_endpoint(config, benchmarks, verifier, stack)
        else:
            benchmarks = load_benchmarks(setup, display.warn)
            respond, settings, folder = _start_generator(
                config, given, benchmarks, verifier, display, stack
            )
            benchmarks = respond.benchmarks
        graders = stack.enter_context(closing(Graders(verifier)))
        display.phase("evaluating")
        evaluator = Evaluator(benchmarks, graders, display, settings, _grading(config))
        results = run_to_end(evaluator.score(respond, folder), verifier)
    summary = f"{results_table(results)}\n\nThe results and responses are in {folder.path}"
    return EvalResult(folder.path, results, summary)


def _open_saved(
    file: str, config: EvalCommandConfig, setup: BenchmarkSetup, display: Display, stack: ExitStack
) -> tuple[SavedResponses, dict[str, Any], EvalFolder]:
    source = Path(file).expanduser()
    saved, settings = SavedResponses(setup, source), {"responses": str(source.resolve())}
    folder = _hold_folder(config.output, source.stem, settings, stack)
    saved.make_room_in(folder, display)
    folder.claim(settings)
    for name in saved.benchmarks:
        folder.write_rows(name, [])
    return saved, settings | {INPUTS: _inputs(config, "responses")}, folder


def _start_generator(
    config: EvalCommandConfig,
    given: Collection[str],
    benchmarks: Benchmarks,
    verifier: Verifier,
    display: Display,
    stack: ExitStack,
) -> tuple[EvalGenerator, dict[str, Any], EvalFolder]:
    from azr.eval_command.start import replies_of_start  # these import torch
    from azr.model.vocabulary import load_prompt_builder
    from azr.runs.load_model import find_model

    trained = find_model(config.model, stack)
    prompt = config.prompt
    if "prompt.style" not in given:  # the trained prompt settings apply only to their style
        own = {key.split(".")[1] for key in given if key.startswith("prompt.")}
        prompt = replace(prompt, **{k: v for k, v in trained.prompt.items() if k not in own})
    prompts = load_prompt_builder(trained.model, prompt, config.sampler)
    if RETENTION in config.benchmarks:
        replies = replies_of_start(config, verifier, display)
        benchmarks = with_retention(benchmarks, replies, prompts.style.encoder, config.limit)
    tools = stack.enter_context(closing(Toolbox(config.tools, config.sandbox, prompts, verifier)))
    settings = {
        "model": config.model.path,
        "weights": trained.identity,
        "sampler": config.sampler.name,
        **response_settings(config, prompts, config.tools),
        INPUTS: _model_inputs(config, trained.model, prompts.context_tokens),
    }
    folder = _hold_folder(config.output, config.model.path, settings, stack)
    folder.claim(settings)
    sampler = start_sampler(trained.model, config.sampler, display, stack, overlap=bool(tools))
    display.say(f"Prompts are in the {prompts.style.settings['style']} style.")
    return EvalGenerator(benchmarks, config, prompts, sampler, tools), settings, folder


def _start_endpoint(
    config: EvalCommandConfig, benchmarks: Benchmarks, verifier: Verifier, stack: ExitStack
) -> tuple[EvalGenerator, dict[str, Any], EvalFolder]:
    prompts = endpoint_prompts(config.prompt)
    tools = stack.enter_context(closing(Toolbox(config.tools, config.sandbox, prompts, verifier)))
    settings = {"model": config.model.path, "name": config.model.name}
    settings |= response_settings(config, prompts, config.tools)
    folder = _hold_folder(config.output, str(config.model.name), settings, stack)
    folder.claim(settings)
    sampler = stack.enter_context(closing(EndpointSampler(config.model, config.endpoint)))
    sampler.keep_replies_in(folder.path)
    generator = EvalGenerator(benchmarks, config, prompts, sampler, tools, sampler.holds_failure)
    return generator, settings, folder


def _model_inputs(
    config: EvalCommandConfig, model: ModelConfig, context_tokens: int
) -> dict[str, Any]:
    """Return what else decides a local model's responses, besides its weights and its prompts."""
    inputs: dict[str, Any] = {
        "model.end_tokens": sorted(model.end_tokens),
        "model.precision": model.precision,
        "sampler.context_tokens": context_tokens,
    }
    if Path(model.path).is_dir():  # a commit on the Hub covers the tokenizer too
        inputs["model.path" + SETTINGS] = model_inputs("", model.path, None).get(SETTINGS)
    if (tools := config.tools).use:
        inputs |= _inputs(config, "tools.search.corpus", *(PLUGIN + name for name in tools.use))
        inputs |= {
            "tools.turns": tools.turns,
            "tools.reply_tokens": tools.reply_tokens,
            "tools.context_tokens": tools.context_tokens,
            "tools.search.url": tools.search.url,
            "tools.search.topk": tools.search.topk,
        }
    return inputs


def _grading(config: EvalCommandConfig) -> dict[str, Any]:
    """Return what decides the verdicts, besides the problems."""
    plugins = [PLUGIN + name for name in (config.grader, *config.kinds)]
    limits = {"cpu_seconds": config.sandbox.cpu_seconds, "memory_mb": config.sandbox.memory_mb}
    own = {"grader": config.grader, "options": digest_value(config.options)[:16], "sandbox": limits}
    return own | _inputs(config, *plugins)


def _inputs(config: EvalCommandConfig, *keys: str) -> dict[str, str]:
    """Return these keys' digests. The model and the data have theirs already, and may be large."""
    inputs = inputs_of(replace(config, model=ModelConfig(path=""), data={}))
    return {key: inputs[key] for key in keys if key in inputs}


def _hold_folder(
    output: str | None, subject: str, settings: dict[str, Any], stack: ExitStack
) -> EvalFolder:
    name = re.sub(r"[^\w.]+", "-", "/".join(Path(subject).parts[-2:])).strip("-.")
    folder = EvalFolder(
        Path(output or f"runs/eval/{name}-{derive_seed(settings) % 16**6:06x}").expanduser()
    )
    hold(folder.path, stack, "output")
    return folder
