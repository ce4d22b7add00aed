"""A loss: CISPO (MiniMax, 2025), which clips each token's weight but keeps its gradient.

azr train experiment=smoke algorithm.loss=examples/cispo_loss.py:cispo
"""

from typing import Any

from torch import Tensor

import azr


def cispo(tokens: azr.SampledTokens, config: Any) -> Tensor:
    """Return a loss for each token. `config` is the run's `algorithm` section."""
    ratios = (tokens.logprobs - tokens.old_logprobs).exp().detach()
    return -ratios.clamp(max=1 + config.clip) * tokens.advantages * tokens.logprobs
