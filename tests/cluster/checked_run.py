"""`azr train`, with a probe after each update. It runs in a process of its own, as vLLM needs.

It prints, for each update, how far the sampler's log-probs are from the new weights and the old.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

import azr
from azr.cluster import weight_sync
from azr.cluster.workers import sync_weights
from azr.learner.parallel import ParallelContext
from azr.learner.shards import ShardReader
from azr.model.lora import add_adapter
from azr.trainer import checkpointer, loop
from azr.types import Request
from tests.tiny import chosen, plain_logprobs

# Long enough to fill blocks of the prefix cache, and the same each time.
PROMPT = tuple(range(40, 110))


def main(overrides):
    models, gaps = [], []

    async def sync_and_probe(learner, sampler, version):
        config = learner.config
        await sync_weights(learner, sampler, version)
        if config.sampler.name == "vllm" and "enforce_eager" not in config.sampler.vllm:
            for engine in sampler.engines:
                await engine.run(require_graphs)
        request = Request(PROMPT, 2, 12, version, config.sampler.temperature, top_p=0.8)
        waves = [sampler.submit(request) for _ in sampler.engines]
        replies = [reply for wave in waves for reply in await wave]
        assert {v for reply in replies for v in reply.versions} == {version}
        if not models:
            models.append(
                AutoModelForCausalLM.from_pretrained(config.model.path, dtype=torch.float32)
            )
        with tempfile.TemporaryDirectory() as folder:
            await learner.save(Path(folder))
            models.append(saved_model(config, Path(folder)))
        gaps.append(
            [gap(model, replies, request.temperature) for model in (models[-1], models[-2])]
        )

    weight_sync._BUCKET_BYTES = 500_000  # several, where the learner is in this process
    loop.sync_weights = checkpointer.sync_weights = sync_and_probe
    azr.train(overrides)
    print(json.dumps(gaps))


def require_graphs(engine):
    """CUDA graphs point at the weights, so an update that moved them would be missed only there."""
    from vllm.compilation.counter import compilation_counter

    assert compilation_counter.num_cudagraph_captured


def saved_model(config, folder):
    model = AutoModelForCausalLM.from_pretrained(config.model.path, dtype=torch.float32)
    add_adapter(model, config.learner.lora, 0)
    with ShardReader(folder / "policy", ParallelContext()) as reader:
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                reader.read_into(f"weights/{name}", parameter)
    return model


def gap(model, replies, temperature):
    return max(
        (
            chosen(plain_logprobs(model, PROMPT, r.tokens, temperature), r.tokens)
            - torch.tensor(r.logprobs)
        )
        .abs()
        .max()
        .item()
        for r in replies
    )


if __name__ == "__main__":
    main(sys.argv[1:])
