"""The engine that runs vLLM, with its scheduler in this process."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
import yaml

from azr.config.schema import VLLM_PREFILL_TOKENS, ModelConfig, SamplerConfig
from azr.errors import UserError
from azr.model.hardware import choose_device, choose_precision
from azr.model.vocabulary import Vocabulary
from azr.sampler.allocator import allocator_for_ipc
from azr.sampler.engine import Finished, SampleInFlight, WeightBucket
from azr.sampler.vllm_turns import Turns
from azr.types import Request, derive_seed

_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
}
_DEFAULTS = {
    "VLLM_HOST_IP": "127.0.0.1",  # a replica's workers are on one node
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    # FlashInfer's sampler needs nvcc, and serves only unseeded requests. All of ours are seeded.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
}


def environment() -> dict[str, str]:
    """Return the environment variables that vLLM must see when it is imported."""
    return _DEFAULTS | dict(os.environ) | _ENVIRONMENT


@dataclass(frozen=True)
class EngineOptions:
    """The engine's settings that training needs: weight transfer, LoRA and sleep mode."""

    transfer: str = "azr"  # the backend through which weights arrive
    lora_rank: int = 0
    sleeps: bool = False
    is_frozen: bool = False  # no update brings weights, and one only wakes it
    engines: int = 1  # on its GPU, among which `sampler.memory_share` is divided

    @property
    def keeps_weights(self) -> bool:
        """Whether the weights that it loads last for the whole run."""
        return self.is_frozen or bool(self.lora_rank)


class RequestWithoutAdapter(Request):
    """A request to the model as it was loaded, from an engine that also runs its LoRA adapter."""


class VllmEngine:
    """vLLM as an engine. Its log-probs are at `config.temperature`, whatever a request asks for."""

    def __init__(self, model: ModelConfig, config: SamplerConfig, options: EngineOptions) -> None:
        os.environ.update(environment())
        if config.tensor_parallel > 1:  # its workers add up their parts through CUDA IPC
            os.environ.update(allocator_for_ipc(os.environ))
        self._vocabulary = Vocabulary.load(model)
        self._temperature, self._options = config.temperature, options
        threads = torch.get_num_threads()
        self._engine = _start(model, config, options, self._vocabulary)
        if torch.get_num_threads() != threads:  # vLLM sets 1, which would slow a learner here
            torch.set_num_threads(threads)
        self._turns = Turns()
        self._on_workers("divide_logits", config.temperature)
        self._samples: dict[str, SampleInFlight] = {}
        self._paused: list[SampleInFlight] = []  # until the update ends. vLLM knows none of them
        self._version = 0
        self._adapter: Any = None
        self._adapters = 0
        self._asleep = self._is_updating = False

    @property
    def busy(self) -> bool:
        return bool(self._samples)

    def fast_parts(self) -> dict[str, str]:
        return {}

    def add(self, wave: Sequence[tuple[int, Request]]) -> None:
        for id, request in wave:
            for sample in SampleInFlight.all_of(id, request):
                if self._is_updating:
                    self._paused.append(sample)
                else:
                    self._start_sample(sample)

    def step(self) -> Finished:
        finished: Finished = []
        for output in self._run_pass():
            sample = self._samples.get(output.request_id)
            if sample and self._append_tokens(sample, output.outputs[0]):
                del self._samples[output.request_id]
                if not output.finished:
                    self._engine.abort_request([output.request_id])
                finished += sample.finish(self._vocabulary)
        return finished

    def connect(self, init_info: dict[str, Any]) -> None:
        self._on_workers("init_weight_transfer_engine", init_info)

    def sleep(self) -> None:
        if self._options.sleeps and not self._asleep:
            self._drain()
            # Level 2 drops the weights, which only a whole update brings back.
            self._engine.sleep(1 if self._options.keeps_weights else 2)
            self._asleep = True

    def begin_update(self) -> None:
        self._is_updating = True
        self._engine.abort_request(list(self._samples))
        self._paused += self._samples.values()
        self._samples = {}
        self._drain()
        if self._asleep:
            self._engine.wake_up(["weights"])
        if not self._options.keeps_weights:
            self._on_workers("start_weight_update")

    def receive(self, bucket: WeightBucket) -> None:
        from vllm.lora.request import LoRARequest

        if "adapter" not in bucket:
            self._on_workers("update_weights", bucket)
            return
        if self._adapter:
            self._engine.remove_lora(self._adapters)
        self._adapters += 1  # vLLM ignores new weights under an id that it has seen
        self._adapter = LoRARequest(f"policy-{self._adapters}", self._adapters, bucket["adapter"])
        self._engine.add_lora(self._adapter)

    def end_update(self, version: int) -> None:
        """Finish the update, and start each paused sample from its tokens so far."""
        if not self._options.keeps_weights:
            self._on_workers("finish_weight_update")
        if self._asleep:
            self._engine.wake_up(["kv_cache"])
            self._asleep = False
        if not self._engine.reset_prefix_cache():
            raise RuntimeError("vLLM kept a prefix cache of the old weights")
        self._version, self._is_updating = version, False
        for sample in self._paused:
            self._start_sample(sample)
        self._paused = []

    def close(self) -> None:
        if self._asleep:  # CUDA would free its memory a second time, and crash
            torch.cuda.empty_cache()
            try:
                self._engine.wake_up()
            except RuntimeError:  # no room, after a run that ran out of memory: the exit frees it
                return
        self._engine.engine_core.shutdown()

    def _drain(self) -> None:
        """Finish the queued passes. On a GPU vLLM runs a pass ahead, which holds cache blocks."""
        while self._engine.engine_core.engine_core.batch_queue:
            self._run_pass()

    def _run_pass(self) -> Any:
        with self._turns.take():
            return self._engine.step()

    def _on_workers(self, method: str, *arguments: Any) -> None:
        with self._turns.take():
            self._engine.collective_rpc(method, args=arguments)

    def _start_sample(self, sample: SampleInFlight) -> None:
        from vllm.sampling_params import RequestOutputKind

        from azr.sampler.vllm_worker import AnyTemperature

        request, done = sample.request, len(sample.tokens)
        settings = AnyTemperature(
            temperature=request.temperature / self._temperature,
            top_p=request.top_p,
            seed=derive_seed(request.seed, sample.number, done),
            max_tokens=request.max_tokens - done,
            stop_token_ids=sorted(self._vocabulary.end_tokens),
            ignore_eos=True,
            logprobs=0,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
        )
        name = f"{sample.request_id}-{sample.number}-{self._version}"
        prompt = {"prompt_token_ids": [*request.prompt, *sample.tokens]}
        adapter = None if isinstance(request, RequestWithoutAdapter) else self._adapter
        self._engine.add_request(name, prompt, settings, lora_request=adapter)
        self._samples[name] = sample

    def _append_tokens(self, sample: SampleInFlight, new: Any) -> bool:
        """Append the new tokens, and return whether the sample has ended.

        Stop strings are checked here and not by vLLM, so that all engines stop alike.
        """
        drawn = zip(new.token_ids, new.logprobs or [], strict=True)
        logprobs = [of_place[token].logprob for token, of_place in drawn]
        if sample.extend(new.token_ids, logprobs, self._version, self._vocabulary):
            return True
        if new.finish_reason not in (None, "length"):
            raise RuntimeError(f"vLLM ended a request with {new.finish_reason!r}")
        return new.finish_reason is not None


def _start(
    model: ModelConfig, config: SamplerConfig, options: EngineOptions, vocabulary: Vocabulary
) -> Any:
    device = choose_device(model.device)
    if device.type != "cuda" and "worker_cls" not in config.vllm:
        raise UserError("vLLM has no kernels for this device. Use a CUDA GPU, or sampler=torch.")

    from transformers import CONFIG_MAPPING
    from vllm import EngineArgs, LLMEngine

    longest = min(vocabulary.context_tokens, config.context_tokens or 1 << 30)
    arguments: dict[str, Any] = {
        "model": model.path,
        "revision": model.revision,
        "trust_remote_code": model.trust_remote_code,
        "dtype": str(choose_precision(model.precision, device)).removeprefix("torch."),
        "skip_tokenizer_init": True,
        "language_model_only": True,
        "generation_config": "vllm",
        "logprobs_mode": "raw_logprobs",
        "enable_prefix_caching": True,
        "max_model_len": longest if longest < 1 << 30 else None,
        "max_num_seqs": config.max_sequences,
        "max_num_batched_tokens": max(VLLM_PREFILL_TOKENS, config.max_sequences),
        "tensor_parallel_size": config.tensor_parallel,
        "distributed_executor_backend": "mp" if config.tensor_parallel > 1 else "uni",
        "gpu_memory_utilization": config.memory_share / options.engines,
        "enable_sleep_mode": options.sleeps and device.type == "cuda",
        "worker_extension_cls": "azr.sampler.vllm_worker.Extension",
        "weight_transfer_config": {"backend": options.transfer},
        "disable_log_stats": True,
        "use_tqdm_on_load": False,
    }
    if options.lora_rank:
        sizes = (size for size in (8, 16, 32, 64, 128, 256, 512) if size >= options.lora_rank)
        arguments |= {"enable_lora": True, "max_lora_rank": next(sizes, options.lora_rank)}
        if device.type != "cuda":  # a request with no adapter gets the last one, so leave it empty
            arguments["max_loras"] = 2
    arguments |= {name: yaml.safe_load(value) for name, value in config.vllm.items()}
    try:
        # vLLM puts in config classes of its own, with which a later learner could not load.
        with patch.dict(CONFIG_MAPPING._extra_content):
            return LLMEngine.from_engine_args(EngineArgs(**arguments))
    except (TypeError, ValueError) as error:
        raise UserError(f"vLLM does not start: {' '.join(str(error).split())[:600]}") from error
