"""Drawing tokens from logits, by operations that a graph can hold."""

import torch
from torch import Tensor


def draw(
    logits: Tensor, uniforms: Tensor, temperature: float, top_p: float
) -> tuple[Tensor, Tensor]:
    """Sample tokens, with their log-probs under the whole distribution. Temperature 0 is greedy.

    Each row inverts its cumulative distribution at its own uniform number, so that a sequence's
    randomness does not depend on the rest of the batch.
    """
    logits = logits.float()
    if temperature == 0:
        best, tokens = logits.max(-1)
        return tokens, best - logits.logsumexp(-1)
    probabilities = (logits if temperature == 1 else logits / temperature).softmax(-1)
    cumulative = (probabilities if top_p == 1 else _nucleus(probabilities, top_p)).cumsum(-1)
    # A target in (0, total] never lands on a token of probability zero.
    targets = (1 - uniforms[:, None]) * cumulative[:, -1:]
    tokens = torch.searchsorted(cumulative, targets).clamp(max=logits.shape[-1] - 1)
    return tokens[:, 0], probabilities.gather(-1, tokens)[:, 0].log()


def _nucleus(probabilities: Tensor, top_p: float) -> Tensor:
    """Zero all but the likeliest tokens that together reach `top_p`."""
    ranked, order = probabilities.sort(dim=-1, descending=True, stable=True)
    kept = ranked.masked_fill(ranked.cumsum(-1) - ranked >= top_p, 0)
    return torch.zeros_like(probabilities).scatter(-1, order, kept)
