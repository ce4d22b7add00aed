"""The doctor's cycle on real vLLM, for several models in one process, as importing it is slow.

It prints what it found for each. Its arguments are a folder, and cases such as `mixtral:lora` or
the names of `TRIALS`.
"""

import asyncio
import json
import os
import pickle
import sys
import threading
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from azr.cli.doctor.cycle import Cycle
from azr.cluster.local import ThisProcess, start_local
from azr.cluster.workers import sync_weights
from azr.config.compose import compose
from azr.config.schema import Config
from azr.errors import UserError
from azr.sampler import vllm_engine
from azr.types import Request
from tests.cluster.settings import VLLM_ON_CPU
from tests.tiny import chosen, plain_logprobs, tiny_folder

PROMPT, LATE_PROMPT = tuple(range(40, 60)), (61, 62, 63)
MODELS = {
    "mistral": "MistralForCausalLM",
    "gemma2": "Gemma2ForCausalLM",
    "gemma3": "Gemma3ForCausalLM",
    "gemma3_mm": "Gemma3ForConditionalGeneration",
    "phi3": "Phi3ForCausalLM",
    "mixtral": "MixtralForCausalLM",
    "qwen3_moe": "Qwen3MoeForCausalLM",
    "granite": "GraniteForCausalLM",
    "gemma4": "Gemma4ForCausalLM",
}
ENGINES, CLOSED = [], []  # vLLM's engines, in the order in which they started and closed
ON_TRANSFORMERS = ("SmolLM3ForCausalLM", "Olmo2ForCausalLM", "Olmo3ForCausalLM")


def configured(folder, family, *more):
    wider = {"global_head_dim": 64} if family == "gemma4_text" else {}
    model = tiny_folder(folder / family, family, head_dim=32, hidden_size=64, **wider)
    settings = [f"model.path={model}", "learner.lr=3e-3", "sampler.context_tokens=256"]
    settings += [f"run.dir={folder / 'run'}", *more]
    return compose(Config, ["experiment=smoke", *VLLM_ON_CPU, *settings])


def cycle(folder, family, rank):
    config = configured(folder, family, f"learner.lora.rank={rank}")
    before = behaviour(config.model.path)
    with ExitStack() as stack:
        workers = start_local(config, stack)

        async def run():
            finding = await Cycle({}).run(workers, config, PROMPT)
            route = (await workers.learner.hardware())["weights_route"]
            await sample_during_an_update(workers)
            await workers.sampler.sleep()  # a run ends asleep
            await workers.learner.export(folder / "exported")
            return {"level": finding.level, "text": finding.text, "route": route}

        found = asyncio.run(run())
        after = behaviour(config.model.path)
        return found | {"changed": [name for name in before if after[name] != before[name]]}


def behaviour(path):
    """What a learner gets from transformers, whose classes and registries vLLM shares."""
    model, hooked = AutoModelForCausalLM.from_pretrained(path), []
    model.get_decoder().register_forward_hook(lambda *_: hooked.append(True))  # as FSDP does
    return {
        "likeliest tokens": plain_logprobs(model, PROMPT, LATE_PROMPT).argmax(-1).tolist(),
        "hooks": hooked,
        "attention": model.config._attn_implementation,
        "config": model.config.to_dict(),
        "dtype": torch.get_default_dtype(),
    }


def temperatures(folder):
    """For requests far from the run's temperature: the samples' mean log-prob, and its expectation.

    The one prompt has likely and unlikely tokens, so each temperature gives another mean.
    """
    config = configured(folder, "mistral", "sampler.temperature=0.3")
    model, found = AutoModelForCausalLM.from_pretrained(config.model.path), {}
    with ExitStack() as stack:
        sampler = start_local(config, stack).sampler

        async def first_tokens(temperature):
            return [
                r.tokens[0] for r in await sampler.submit(Request(PROMPT, 64, 1, 0, temperature))
            ]

        logprobs = plain_logprobs(model, PROMPT, [0])[0].detach().double()
        for temperature in (1e-30, 0.001, 0.3, 1.0, 5.0):
            chances = (logprobs / temperature).softmax(-1)
            mean = (chances * logprobs).sum()
            error = ((chances * (logprobs - mean) ** 2).sum() / 64).sqrt()
            drawn = logprobs[asyncio.run(first_tokens(temperature))].mean()
            found[temperature] = [drawn.item(), mean.item(), error.item()]
    from azr.sampler.vllm_worker import AnyTemperature

    # With tensor parallelism, the workers get copies.
    copies = [pickle.loads(pickle.dumps(AnyTemperature(temperature=t))) for t in (0.001, 9.0)]
    return {"means": found, "copied": [copy.temperature for copy in copies]}


def frozen_proposer(folder):
    """How far each role's log-probs are from the starting model's, after the adapter has moved."""
    config = configured(folder, "mistral", "recipe=imitation", "learner.lora.rank=4")
    model = AutoModelForCausalLM.from_pretrained(config.model.path)
    with ExitStack() as stack:
        placement, started = ThisProcess(stack, threading.Event()), len(ENGINES)
        workers = placement.start_workers(config)
        proposer = placement.start_sampler(config.for_proposer)

        async def run():
            await Cycle({}).run(workers, config, tuple(range(40, 110)))
            request = Request(tuple(range(40, 110)), 1, 8, 0, config.sampler.temperature)
            roles = {"solver": workers.sampler, "proposer": proposer}
            waves = {role: sampler.submit(request) for role, sampler in roles.items()}
            return {role: gap(model, request, *await wave) for role, wave in waves.items()}

        return asyncio.run(run()) | {"shares": [share_of(e) for e in ENGINES[started:]]}


def gap(model, request, reply):
    logprobs = plain_logprobs(model, request.prompt, reply.tokens, request.temperature)
    return (chosen(logprobs, reply.tokens) - torch.tensor(reply.logprobs)).abs().max().item()


def two_trained_models(folder):
    """With the settings that `gpu24` has for `r_zero`, on a class that all four models share."""
    more = ["recipe=r_zero", "learner.cpu_offload=true", "sampler.memory_share=0.8"]
    config = configured(folder, "olmo2", *more, "learner.lora.rank=4")
    model = AutoModelForCausalLM.from_pretrained(config.model.path)
    with ExitStack() as stack:
        placement, started = ThisProcess(stack, threading.Event()), len(ENGINES)
        models = [placement.start_workers(own) for own in (config, config.for_proposer)]
        engines = ENGINES[started:]

        async def run():
            request = Request(PROMPT, 2, 48, 0, config.sampler.temperature)
            at_once = await asyncio.gather(*(workers.sampler.submit(request) for workers in models))
            worst = max(gap(model, request, reply) for replies in at_once for reply in replies)
            levels = [(await Cycle({}).run(workers, config, PROMPT)).level for workers in models]
            for workers in models:
                await workers.sampler.sleep()
            asleep = [engine.is_sleeping() for engine in engines]
            return {"gap": worst, "levels": levels, "asleep": asleep}

        found = asyncio.run(run()) | {"shares": list(map(share_of, engines))}
    return found | {"closed": [engines.index(engine) for engine in CLOSED[-2:]]}


def config_class(folder):
    """The class of a config that vLLM has its own class for, after vLLM has read it."""
    config = configured(folder, "mistral", "sampler.vllm.max_model_len=1000000000")
    theirs = AutoConfig.for_model("deepseek_v32", architectures=[MODELS["mistral"]])
    theirs.save_pretrained(config.model.path)
    try:
        vllm_engine.VllmEngine(config.model, config.sampler, vllm_engine.EngineOptions())
    except UserError as error:  # it need not start, which no CPU could do
        assert "max_model_len" in str(error), error
    return {"is_kept": type(AutoConfig.from_pretrained(config.model.path)) is type(theirs)}


def share_of(engine):
    return engine.vllm_config.cache_config.gpu_memory_utilization


async def sample_during_an_update(workers):
    """With staleness, a rollout can submit a request while the weights are on their way."""
    end_update, replies = workers.sampler.end_update, []

    async def submit_and_end(version):
        replies.append(workers.sampler.submit(Request(LATE_PROMPT, 1, 2, 0, 1.0)))
        await asyncio.sleep(0.01)  # for the pool to pass it on
        await end_update(version)

    workers.sampler.end_update = submit_and_end
    await sync_weights(workers.learner, workers.sampler, version=9)
    await replies[0]


def watch_the_engines(facts):
    start = vllm_engine._start

    def start_and_watch(*arguments):
        engine = start(*arguments)
        ENGINES.append(engine)
        from vllm import envs

        step, shutdown, builder = engine.step, engine.engine_core.shutdown, threading.get_ident()

        def watched_step():
            facts["steps_where_built"] = threading.get_ident() == builder
            facts["torch_threads"] = torch.get_num_threads()
            return step()

        def watched_shutdown():
            facts["closed_asleep"] = engine.is_sleeping()
            CLOSED.append(engine)
            shutdown()

        def watched_add(name, prompt, *settings, **more):
            facts["late_starts"] += tuple(prompt["prompt_token_ids"]) == LATE_PROMPT
            return add(name, prompt, *settings, **more)

        add, engine.add_request, facts["late_starts"] = engine.add_request, watched_add, 0
        engine.step, engine.engine_core.shutdown = watched_step, watched_shutdown
        facts["prefill_tokens"] = engine.vllm_config.scheduler_config.max_num_batched_tokens
        facts["flashinfer_sampler"] = envs.VLLM_USE_FLASHINFER_SAMPLER
        torch.set_num_threads = set_threads  # the CPU worker takes this function away
        set_threads(1)  # as the GPU worker does
        return engine

    set_threads = torch.set_num_threads
    vllm_engine._start = start_and_watch


def register_models():
    """vLLM would import each in a process of its own, and only to read its properties."""
    if not find_spec("torchvision"):  # its Gemma 3 imports the image processor, and never calls it
        module = "transformers.models.gemma3.image_processing_gemma3"
        sys.modules[module] = ModuleType(module)
        sys.modules[module].Gemma3ImageProcessor = None
    from vllm import ModelRegistry

    for module, name in MODELS.items():
        model = getattr(import_module(f"vllm.model_executor.models.{module}"), name)
        ModelRegistry.register_model(name, model)
    backend = import_module("vllm.model_executor.models.transformers").TransformersForCausalLM
    for name in ON_TRANSFORMERS:
        ModelRegistry.register_model(name, backend)


TRIALS = {
    "temperatures": temperatures,
    "frozen": frozen_proposer,
    "two": two_trained_models,
    "config": config_class,
}


def main(folder, cases):
    os.environ |= vllm_engine.environment()
    register_models()
    facts, found = {}, {}
    watch_the_engines(facts)
    for case in cases:
        family, _, lora = case.partition(":")
        torch.set_num_threads(1 if found else 2)
        if case in TRIALS:
            found[case] = TRIALS[case](Path(folder))
        else:
            found[case] = cycle(Path(folder), family, 4 if lora else 0) | facts
        print(case, found[case], file=sys.stderr)
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
