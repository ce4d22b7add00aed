"""From hidden states to each token's log-prob and entropy, without ever holding all the logits.

The libraries that fuse a head with its cross-entropy give no gradient of the entropy.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from azr.model.cpu_linear import add_to_gradient
from azr.model.fast_parts import FastPart, compiled, noise, require_close, spread
from azr.model.policy import LogitForm, Policy
from azr.rl.losses import entropy

TOKEN_UNIT = 128  # where shapes are fixed, a pass's trained tokens are padded to a multiple of this
_CHUNK_LOGITS = {"cuda": 1 << 28, "other": 1 << 26}  # 512 MB in bfloat16, and 256 MB in float32
# Uncompiled, a chunk is scored in blocks. On a CPU their temporaries then stay in the cache.
_BLOCK_LOGITS = {"cpu": 200_000, "other": 1 << 26}
_TRIED_TOKENS = 32


def token_scores(
    products: Tensor, targets: Tensor, temperatures: Tensor, form: LogitForm
) -> Tensor:
    """Return each token's log-prob, its entropy, and the log of its distribution's sum."""
    logits = form.of(products) / temperatures[:, None]
    logprobs = logits.log_softmax(-1)
    logit, logprob = (x.gather(-1, targets[:, None])[:, 0] for x in (logits, logprobs))
    return torch.stack([logprob, entropy(logprobs), logit - logprob], 1)


def product_gradient(
    products: Tensor,
    targets: Tensor,
    temperatures: Tensor,
    scores: Tensor,
    upstream: Tensor,
    form: LogitForm,
    with_entropy: bool,
) -> Tensor:
    """d log p = onehot - p, and d entropy = -p (log p + entropy). No softmax is computed again."""
    by_logprob, by_entropy = (upstream / (form.divisor * temperatures[:, None])).split(1, 1)
    logits = form.of(products)
    logprobs = logits / temperatures[:, None] - scores[:, 2:]
    factor = by_logprob + by_entropy * (logprobs + scores[:, 1:2]) if with_entropy else by_logprob
    gradient = logprobs.exp() * -factor
    is_target = torch.arange(products.shape[1], device=products.device) == targets[:, None]
    gradient = torch.where(is_target, gradient + by_logprob, gradient)
    if form.cap:
        gradient = gradient * (1 - (logits / form.cap).square())
    return gradient.to(products.dtype)


class _Kernels(NamedTuple):
    scores: Callable[..., Tensor]
    gradient: Callable[..., Tensor]


def _in_blocks(
    kernel: Callable[..., Tensor], *columns: Tensor, **options: Any
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each block of the products, which are the first column, with the kernel's result."""
    logits = _BLOCK_LOGITS["cpu" if columns[0].is_cpu else "other"]
    for block in zip(
        *(x.split(max(1, logits // columns[0].shape[1])) for x in columns), strict=True
    ):
        yield block[0], kernel(*block, **options)


def _plain_scores(*columns: Tensor, **options: Any) -> Tensor:
    return torch.cat([scores for _, scores in _in_blocks(token_scores, *columns, **options)])


def _plain_gradient(*columns: Tensor, **options: Any) -> Tensor:
    for products, gradient in _in_blocks(product_gradient, *columns, **options):
        products.copy_(gradient)  # which saves a tensor of their size
    return columns[0]


_PLAIN = _Kernels(_plain_scores, _plain_gradient)


@cache
def _compiled_kernels() -> _Kernels:
    return _Kernels(compiled(token_scores), compiled(product_gradient))


class PolicyHead:
    """Gives [token, (log-prob, entropy)]. The gradient reaches the entropy only if it must."""

    def __init__(self, policy: Policy, entropy_gradient: bool) -> None:
        self._policy, self.entropy_gradient = policy, entropy_gradient
        self._vocabulary = len(policy.model.get_output_embeddings().weight)
        logits = _CHUNK_LOGITS["cuda" if policy.kernels == "cuda" else "other"]
        tokens = max(1, logits // self._vocabulary)
        self.chunk_tokens = tokens // TOKEN_UNIT * TOKEN_UNIT or tokens
        self.part = None
        if policy.kernels == "cuda" and policy.batches:
            self.part = FastPart("the output head", "torch.compile")

    def try_kernels(self, longest: int) -> None:
        for tokens in (TOKEN_UNIT, 3 * TOKEN_UNIT, max(1, longest // TOKEN_UNIT) * TOKEN_UNIT):
            self._kernels(min(tokens, self.chunk_tokens))

    def from_states(self, states: Tensor, targets: Tensor, temperatures: Tensor) -> Tensor:
        policy = self._policy
        weight = policy.model.get_output_embeddings().weight
        kernels = [self._kernels(len(chunk)) for chunk in targets.split(self.chunk_tokens)]
        return _ChunkedScores.apply(
            states.to(policy.precision),
            weight,
            targets,
            temperatures,
            policy.logit_form,
            self,
            kernels,
        )

    def from_logits(self, logits: Tensor, targets: Tensor, temperatures: Tensor) -> Tensor:
        """Score the logits of a model whose head azr does not know."""
        score = partial(checkpoint, token_scores, use_reentrant=False, form=LogitForm())
        chunks = (x.split(self.chunk_tokens) for x in (logits, targets, temperatures))
        return torch.cat(list(map(score, *chunks)))[:, :2]

    def _kernels(self, tokens: int) -> _Kernels:
        if self.part and self.part.is_proven(f"{tokens} tokens", partial(self._try, tokens)):
            return _compiled_kernels()
        return _PLAIN

    @torch.no_grad()
    def _try(self, tokens: int) -> None:
        device, precision = self._policy.device, self._policy.precision
        form, tried = self._policy.logit_form, spread(tokens, _TRIED_TOKENS, device)
        products = noise(device, precision)(tokens, self._vocabulary).mul_(4 * form.divisor)
        upstream = noise(device, torch.float32)(tokens, 2)
        targets = (torch.arange(tokens, device=device) * 7919) % self._vocabulary
        columns = (products, targets, 1 + upstream[:, 0].tanh() / 2)

        def results(kernels: _Kernels, upstream: Tensor, *columns: Tensor) -> list[Tensor]:
            scores = kernels.scores(*columns, form=form)
            options = {"form": form, "with_entropy": self.entropy_gradient}
            return [*scores.T, kernels.gradient(*columns, scores, upstream, **options)]

        plain = results(_PLAIN, upstream[tried], *(x[tried] for x in columns))
        fast = [x[tried] for x in results(_compiled_kernels(), upstream, *columns)]
        require_close(fast[:-1], plain[:-1], torch.float32)
        require_close(fast[-1:], plain[-1:], precision)


class _ChunkedScores(torch.autograd.Function):
    """Applies the head a chunk at a time, and keeps only the last chunk's products."""

    @staticmethod
    def forward(
        context: Any,
        states: Tensor,
        weight: Tensor,
        targets: Tensor,
        temperatures: Tensor,
        form: LogitForm,
        head: PolicyHead,
        kernels: list[_Kernels],
    ) -> Tensor:
        operand, parts = weight.detach().to(states.dtype), []
        chunks = (x.detach().split(head.chunk_tokens) for x in (states, targets, temperatures))
        for kernel, its_states, *labels in zip(kernels, *chunks, strict=True):
            context.products = None  # so that two chunks never exist at once
            context.products = its_states @ operand.T
            parts.append(kernel.scores(context.products, *labels, form=form))
        scores = torch.cat(parts)
        context.save_for_backward(states, operand, targets, temperatures, scores)
        context.weight, context.form, context.head, context.kernels = weight, form, head, kernels
        return scores[:, :2].clone()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (states, operand, *labels), head = context.saved_tensors, context.head
        options = {"form": context.form, "with_entropy": head.entropy_gradient}
        columns = (states, *labels, upstream.contiguous())
        chunks = zip(context.kernels, *(x.split(head.chunk_tokens) for x in columns), strict=True)
        parts = []
        for kernel, its_states, *its_labels in reversed(list(chunks)):
            if context.products is None:
                context.products = its_states @ operand.T
            gradient = kernel.gradient(context.products, *its_labels, **options)
            if context.weight.requires_grad:
                add_to_gradient(context.weight, gradient, its_states)
            parts.append(gradient @ operand)
            context.products = gradient = None
        return torch.cat(parts[::-1]), *[None] * 6


class ValueHead:
    """Gives [token, value], for the critic."""

    part = None

    def __init__(self, critic: Policy) -> None:
        self._critic = critic

    def try_kernels(self, longest: int) -> None:
        pass

    def from_states(self, states: Tensor, targets: Tensor, temperatures: Tensor) -> Tensor:
        return self._critic.logits_of(states)

    def from_logits(self, logits: Tensor, targets: Tensor, temperatures: Tensor) -> Tensor:
        return logits.float()


Head = PolicyHead | ValueHead
