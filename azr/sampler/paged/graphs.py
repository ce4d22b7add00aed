"""A decoding step as a CUDA graph, which the host starts with one call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from azr.model.fast_parts import FastPart, require_close
from azr.model.policy import Policy
from azr.sampler.paged.step import Slots, Step

Replay = Callable[[], object]


class Graphs:
    """Captures steps on CUDA. Each graph must first draw what the step itself would."""

    def __init__(self, policy: Policy) -> None:
        self._precision = policy.precision
        self.part = (
            FastPart("the decoding step", "CUDA graphs") if policy.kernels == "cuda" else None
        )
        self._recorder: CudaRecorder | None = None

    def fastest_form(self, step: Step, slots: Slots) -> Replay:
        """Return a graph of the step, or else the step. It is tried on `slots`, the real rows."""
        graph: Replay = step

        def trial() -> None:
            nonlocal graph
            self._recorder = self._recorder or CudaRecorder()
            # Captured on idle slots, a graph that froze a length or a place fails on real ones.
            graph = self._recorder.capture(step)
            self._compare(graph, step, slots)

        rows, width = slots.table.shape
        is_right = self.part and self.part.passes(f"{rows} rows of {width} pages", trial)
        return graph if is_right else step

    def _compare(self, graph: Replay, step: Step, slots: Slots) -> None:
        """Compare the probability of each token that the graph draws with the step's own."""
        step.load(slots)
        logprobs = (step() / (step.temperature or 1)).log_softmax(-1)
        step.drawn.fill_(torch.nan)
        step.load(slots)
        graph()
        tokens, drawn = step.drawn[0]
        known = tokens.nan_to_num().long().clamp(0, logprobs.shape[1] - 1)
        ratios = (drawn - logprobs.gather(1, known[:, None])[:, 0]).exp() * (tokens == known)
        ratios = ratios[slots.left > 0]
        require_close([ratios], [torch.ones_like(ratios)], self._precision)


class CudaRecorder:
    """Captures graphs that share their working memory, since only one runs at a time."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._latest: torch.cuda.CUDAGraph | None = None  # it keeps the shared memory alive

    def capture(self, step: Replay) -> Replay:
        self._stream.wait_stream(torch.cuda.current_stream())
        # A first run compiles kernels, and makes the libraries' handles for this stream.
        with torch.cuda.stream(self._stream):
            step()
            if self._latest is None:
                with _refusing_waits():
                    step()
        graph, pool = torch.cuda.CUDAGraph(), self._latest.pool() if self._latest else None
        # By default, a learner's work on another thread would end the capture.
        with torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):
            step()
        torch.cuda.current_stream().wait_stream(self._stream)
        self._latest = graph
        return graph.replay


@contextmanager
def _refusing_waits() -> Iterator[None]:
    """Find a model that waits for the device before its capture fails, which is hard to undo.

    This holds for all threads, so it serves only at start-up.
    """
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
