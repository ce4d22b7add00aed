"""The doctor's cycle on real vLLM, for several models in one process, as importing it is slow.

It prints what it found for each. Its arguments are a folder, and cases such as `mixtral:lora`.
"""

import asyncio
import json
import os
import sys
import threading
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import torch

from azr.cli.doctor.cycle import Cycle
from azr.cluster.local import start_local
from azr.cluster.workers import sync_weights
from azr.config.compose import compose
from azr.config.schema import Config
from azr.sampler import vllm_engine
from azr.types import Request
from tests.cluster.settings import VLLM_ON_CPU
from tests.tiny import tiny_folder

LATE_PROMPT = (61, 62, 63)
MODELS = {
    "mistral": "MistralForCausalLM",
    "gemma2": "Gemma2ForCausalLM",
    "gemma3": "Gemma3ForCausalLM",
    "gemma3_mm": "Gemma3ForConditionalGeneration",
    "phi3": "Phi3ForCausalLM",
    "mixtral": "MixtralForCausalLM",
    "qwen3_moe": "Qwen3MoeForCausalLM",
}


def cycle(folder, family, rank):
    model = tiny_folder(folder / family, family, head_dim=32, hidden_size=64)
    settings = [f"model.path={model}", f"learner.lora.rank={rank}", "learner.lr=3e-3"]
    settings += ["sampler.context_tokens=256", f"run.dir={folder / 'run'}"]
    config = compose(Config, ["experiment=smoke", *VLLM_ON_CPU, *settings])
    with ExitStack() as stack:
        workers = start_local(config, stack)

        async def run():
            finding = await Cycle({}).run(workers, config, tuple(range(40, 60)))
            route = (await workers.learner.hardware())["weights_route"]
            await sample_during_an_update(workers)
            await workers.sampler.sleep()  # a run ends asleep
            return {"level": finding.level, "text": finding.text, "route": route}

        return asyncio.run(run())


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
        from vllm import envs

        step, shutdown, builder = engine.step, engine.engine_core.shutdown, threading.get_ident()

        def watched_step():
            facts["steps_where_built"] = threading.get_ident() == builder
            facts["torch_threads"] = torch.get_num_threads()
            return step()

        def watched_shutdown():
            facts["closed_asleep"] = engine.is_sleeping()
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


def main(folder, cases):
    os.environ |= vllm_engine.environment()
    register_models()
    facts, found = {}, {}
    watch_the_engines(facts)
    for case in cases:
        family, _, lora = case.partition(":")
        torch.set_num_threads(1 if found else 2)
        found[case] = cycle(Path(folder), family, 4 if lora else 0) | facts
        print(case, found[case], file=sys.stderr)
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
