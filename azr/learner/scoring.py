"""The policy's log-prob and entropy at each trained token of a row."""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from azr.learner.packing import Row, RowLayout
from azr.model.policy import Policy
from azr.rl.losses import entropy

_CHUNK_LOGITS = 1 << 26  # 256 MB in float32


def score_row(
    policy: Policy, row: Row, temperature: float, entropy_gradient: bool
) -> tuple[Tensor, Tensor]:
    """A model that does not pack takes rows of one episode."""

    def tensor(values: list[int]) -> Tensor:
        return torch.tensor(values, device=policy.device)

    def score(head: nn.Module, states: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        logits = head(states).float()
        logprobs = (logits if temperature == 1 else logits / temperature).log_softmax(-1)
        entropies = entropy(logprobs if entropy_gradient else logprobs.detach())
        return logprobs.gather(-1, targets[:, None])[:, 0], entropies

    tokens = tensor([token for segment in row.segments for token in segment.tokens])[None]
    sources, targets = tensor(row.sources), tensor(row.targets)
    if not policy.packs:
        output = policy.model(
            input_ids=tokens, attention_mask=torch.ones_like(tokens), use_cache=False
        )
        return score(nn.Identity(), output.logits[0, sources], targets)

    positions = tensor([s.first_position + i for s in row.segments for i in range(len(s.tokens))])
    layout = RowLayout(row.segments, policy.device)
    output = policy.model.base_model(
        input_ids=tokens, position_ids=positions[None], use_cache=False, layout=layout
    )
    states = output.last_hidden_state[0].index_select(0, sources)
    head = policy.model.get_output_embeddings()
    size = max(1, _CHUNK_LOGITS // head.weight.shape[0])
    *early, last = zip(states.split(size), targets.split(size), strict=True)
    # The backward pass starts at the last chunk, so only the others need computing again.
    chunks = [checkpoint(score, head, *chunk, use_reentrant=False) for chunk in early]
    logprobs, entropies = zip(*chunks, score(head, *last), strict=True)
    return torch.cat(logprobs), torch.cat(entropies)
