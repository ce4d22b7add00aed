"""The sampler that runs on the learner's own model, on any device."""

import asyncio
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from azr.episode import Reply, Request
from azr.model.policy import Policy
from azr.sampler.generation import Generation

_Waiting = tuple[Request, "asyncio.Future[list[Reply]]"]


class TorchSampler:
    """Generates on a thread of its own, so that early replies are graded while the rest go on."""

    def __init__(self, policy: Policy, cache_tokens: int) -> None:
        self._policy = policy
        self._cache_tokens = cache_tokens
        self._version = 0
        self._waiting: list[_Waiting] = []
        self._thread = ThreadPoolExecutor(1, "azr-sampler")
        self._closed = threading.Event()

    def submit(self, request: Request) -> "asyncio.Future[list[Reply]]":
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._dispatch, loop)
        self._waiting.append((request, loop.create_future()))
        return self._waiting[-1][1]

    def publish(self, weights: Iterable[tuple[str, torch.Tensor]], version: int) -> None:
        """Sample from these weights from now on. Those that are already ours cost nothing."""
        own = dict(self._policy.model.named_parameters())
        for name, weight in weights:
            if own[name] is not weight:
                own[name].detach().copy_(weight.detach())
        self._version = version

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown(cancel_futures=True)

    def _dispatch(self, loop: asyncio.AbstractEventLoop) -> None:
        wave, self._waiting = self._waiting, []
        if not self._closed.is_set():
            self._thread.submit(self._generate, wave, loop)

    def _generate(self, wave: list[_Waiting], loop: asyncio.AbstractEventLoop) -> None:
        try:
            self._policy.model.eval()
            # Autocast keeps its bfloat16 copies of the weights for as long as it is entered.
            with torch.no_grad(), self._policy.autocast():
                for batch in self._batches(wave):
                    generation = Generation(self._policy, [r for r, _ in batch], self._version)
                    for index, replies in generation.run(self._closed):
                        loop.call_soon_threadsafe(_settle, batch[index][1], replies)
        except Exception as error:
            for _, future in wave:
                loop.call_soon_threadsafe(_settle, future, error)

    def _batches(self, wave: list[_Waiting]) -> Iterator[list[_Waiting]]:
        """Split a wave into batches that fit the cache, with prompts of like length together."""
        batch: list[_Waiting] = []
        for waiting in sorted(wave, key=lambda w: (_settings(w[0]), len(w[0].prompt))):
            if batch and not self._fit_together([request for request, _ in (*batch, waiting)]):
                yield batch
                batch = []
            batch.append(waiting)
        yield batch

    def _fit_together(self, requests: list[Request]) -> bool:
        prompts = len(requests) * len(requests[-1].prompt)
        replies = sum(r.samples for r in requests) * max(r.max_tokens for r in requests)
        alike = _settings(requests[0]) == _settings(requests[-1])
        return self._policy.packs and alike and prompts + replies <= self._cache_tokens


def _settings(request: Request) -> tuple[float, float]:
    return request.temperature, request.top_p


def _settle(future: "asyncio.Future[list[Reply]]", result: list[Reply] | Exception) -> None:
    if future.done():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
