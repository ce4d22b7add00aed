"""An awkward batch, and its gradient by the most ordinary route."""

from random import Random

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from azr.config.schema import AlgorithmConfig, Config, LearnerConfig, SamplerConfig
from azr.model.lora import whole
from azr.types import Episode
from tests.tiny import chosen, plain_logprobs

TEMPERATURE = 0.7


def episode(prompt, tokens, mask=None):
    count = len(tokens)
    return Episode(
        tuple(prompt),
        tuple(tokens),
        mask or (True,) * count,
        (0.0,) * count,
        (0,) * count,
        0.0,
        "g",
        "b",
    )


def uneven_batch():
    """Groups of many sizes, with a repeated reply, one-token replies, masks and zero advantages."""
    random = Random(0)

    def tokens(count):
        return random.choices(range(1, 800), k=count)

    prompts = [tokens(length) for length in (11, 1, 23, 6)]
    prompts += [prompts[2][:15] + tokens(4), prompts[2][:15]]  # they share a start
    lengths = [(4, 1, 9, 9, 2), (3, 5), (7,), (1, 1), (2, 6), (3,)]
    episodes = [
        episode(p, tokens(n)) for p, group in zip(prompts, lengths, strict=True) for n in group
    ]
    episodes += [episodes[0], episode(prompts[1], tokens(4), (True, False, False, True))]
    episodes.append(episode(prompts[2][:5], prompts[2][5:19]))  # its text starts another's prompt
    scales = [random.gauss(0, 1) * (index % 4 != 3) for index in range(len(episodes))]
    return episodes, [
        torch.tensor(e.loss_mask) * scale for e, scale in zip(episodes, scales, strict=True)
    ]


def plain_gradient(model, episodes, advantages, entropy_bonus):
    total = 0
    for one, advantage in zip(episodes, advantages, strict=True):
        logprobs = plain_logprobs(model, one.prompt, one.tokens, TEMPERATURE)
        entropy = torch.distributions.Categorical(logits=logprobs).entropy()
        terms = -advantage.to(model.device) * chosen(logprobs, one.tokens) - entropy_bonus * entropy
        total = total + terms[torch.tensor(one.loss_mask)].sum()
    (total / sum(e.trained_tokens for e in episodes)).backward()
    return gradient(model)


def gradient(model):
    return torch.cat([whole(p.grad).flatten() for p in model.parameters() if p.requires_grad])


def config_for(algorithm=None, **settings):
    return Config(
        sampler=SamplerConfig(temperature=TEMPERATURE),
        algorithm=algorithm or AlgorithmConfig(entropy_bonus=0.001),
        learner=LearnerConfig(**{"max_grad_norm": float("inf")} | settings),
    )


def teach(learner, episodes, advantages, step=1):
    batch = learner.compute_logprobs(episodes)
    for sample, its_advantages in zip(batch, advantages, strict=True):
        sample.advantages = its_advantages[torch.tensor(sample.episode.loss_mask)]
    return learner.update(batch, step)


def gradient_of_update(learner, episodes, advantages):
    taken = []
    with register_optimizer_step_pre_hook(lambda *_: taken.append(gradient(learner.policy.model))):
        teach(learner, episodes, advantages)
    return taken[0]
