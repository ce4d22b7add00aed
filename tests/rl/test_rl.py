"""The estimators and losses, against vectors that were computed apart from this code."""

from dataclasses import replace

import pytest
import torch
from torch import tensor

from azr.config.schema import (
    AlgorithmConfig,
    Config,
    DatasetConfig,
    KlConfig,
    MixConfig,
    ScheduleConfig,
)
from azr.learner.learner import lr_factor
from azr.rl.advantages import AdvantageEstimator, adapted_kl_coef, gae
from azr.rl.batch import TrainSample
from azr.rl.losses import (
    MicroBatch,
    entropy,
    kl_estimate,
    loss_weights,
    policy_loss,
    value_loss,
)
from azr.types import Episode

REWARDS, LENGTHS = [1, 0, -0.5, 1, 1, 0], [3, 2, 1, 2, 3, 1]


def near(values):
    return pytest.approx(values, abs=1e-4)


def episode(length, reward=0.0, group="a", baseline="x", **more):
    plain = Episode(
        (1,), (1,) * length, (True,) * length, (0.0,) * length, (0,) * length, reward, group
    )
    return replace(plain, baseline=baseline, **more)


def credited(episodes, estimator="reinforce_plus_plus", **settings):
    batch = [TrainSample(one) for one in episodes]
    batch, _ = AdvantageEstimator(AlgorithmConfig(estimator=estimator, **settings)).add_advantages(
        batch
    )
    return [sample.advantages.tolist() for sample in batch]


def flat(lists):
    return [value for values in lists for value in values]


@pytest.mark.parametrize(
    ("estimator", "baselines", "expected"),
    [
        ("reinforce_plus_plus", "xxxxxx", [0.6589, -1.0982, -1.9768, 0.6589, 0.6589, -1.0982]),
        ("reinforce_plus_plus", "xxxyyy", [0.8777, -0.6270, -1.3793, 0.4082, 0.4082, -2.0412]),
        (
            "reinforce_plus_plus_baseline",
            "xxxxxx",
            [1.1845, -0.7107, -1.6583, 0.2369, 0.2369, -1.6583],
        ),
        ("grpo", "xxxxxx", [1.0911, -0.2182, -0.8729, 0.5773, 0.5773, -1.1547]),
        ("dr_grpo", "xxxxxx", [0.8333, -0.1667, -0.6667, 0.3333, 0.3333, -0.6667]),
        ("rloo", "xxxxxx", [1.25, -0.25, -1.0, 0.5, 0.5, -1.0]),
    ],
)
def test_estimators(estimator, baselines, expected):
    episodes = list(map(episode, LENGTHS, REWARDS, "aaabbb", baselines))
    spread = [[value] * length for value, length in zip(expected, LENGTHS, strict=True)]
    assert flat(credited(episodes, estimator=estimator)) == near(flat(spread))


def test_discounted_reinforce():
    three, two = [0.4540, 0.6231, 0.8110], [0.6231, 0.8110]
    expected = [*three, -1.0678, -1.0678, -2.0072, *two, *three, -1.0678]
    assert flat(credited(map(episode, LENGTHS, REWARDS), gamma=0.9)) == near(expected)


def test_a_reward_reaches_the_tokens_before_a_masked_one():
    gapped = episode(4, 1.0, loss_mask=(True, False, True, True))
    assert credited([gapped, episode(1)])[0] == near([0.5] * 3)


def test_whitening_is_over_tokens_and_the_weight_scales_it():
    assert flat(credited([episode(1, 1, weight=0.5), episode(3, -0.5)])) == near(
        [0.75] + [-0.5] * 3
    )


@pytest.mark.parametrize(
    "estimator", ["reinforce_plus_plus", "reinforce_plus_plus_baseline", "grpo", "dr_grpo", "rloo"]
)
def test_equal_rewards_give_exactly_zero(estimator):
    assert not any(flat(credited([episode(n, 0.1) for n in (1, 2, 4)], estimator=estimator)))


def test_a_lone_episode():
    assert credited([episode(1, 0.7)]) == [[0]]
    assert credited([episode(1, 0.7)], estimator="grpo") == [near([0.7])]


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [([0, 0, 0, 0], [-0.001] * 4), ([1, 0, 0, 0], [1.5, -0.5, -0.5, -0.5]), ([1] * 4, [0] * 4)],
)
def test_grpo_neg(rewards, expected):
    assert flat(credited([episode(1, r) for r in rewards], estimator="grpo_neg")) == near(expected)


@pytest.mark.parametrize(
    ("gamma", "lam", "returns", "advantages"),
    [
        (1, 1, [1, 1, 1, -0.5, -0.5], [1.0772, 0.7406, 0.2356, -1.2792, -0.7742]),
        (
            0.99,
            0.95,
            [0.9369, 0.9752, 1, -0.4802, -0.5],
            [1.0426, 0.7570, 0.2712, -1.2827, -0.7881],
        ),
    ],
)
def test_gae(gamma, lam, returns, advantages):
    rewards, values = (
        [tensor([0.0, 0, 1]), tensor([0, -0.5])],
        [tensor([0.2, 0.4, 0.7]), tensor([0.1, -0.2])],
    )
    ours = [torch.cat(parts).tolist() for parts in gae(rewards, values, gamma, lam)]
    assert ours == [near(advantages), near(returns)]


def test_the_value_loss():
    losses, clipped = value_loss(
        tensor([0.9, 0.5, -0.1]), tensor([0.2, 0.4, 0.7]), torch.ones(3), 0.5
    )
    assert losses.tolist() == near([0.045, 0.125, 0.605])
    assert [losses.mean().item(), clipped.float().mean().item()] == near([0.2583, 0.3333])


def objective(logprobs, old, advantages, sampled=None, **settings):
    """The loss and mean terms of one episode, in a step with several updates."""
    config = Config(algorithm=AlgorithmConfig(epochs=2, entropy_bonus=0, **settings))
    one = episode(len(old), logprobs=tuple(sampled or old))
    batch = [TrainSample(one, tensor(old), advantages=tensor(advantages).float())]
    targets = MicroBatch.of(batch, loss_weights(batch, config), torch.arange(len(old)), len(old))
    loss, terms = policy_loss(logprobs, torch.zeros(len(old)), targets, config)
    return loss, {
        name: values[counted].float().mean().item() for name, (values, counted) in terms.items()
    }


def test_the_policy_loss_its_metrics_and_its_gradient():
    logprobs = tensor([1.1, 1.5, 0.5, 0.5, 1.5, 4]).log().requires_grad_()
    batch = (logprobs, [0.0] * 6, [1, 1, 1, -1, -1, -1])
    loss, means = objective(*batch, dual_clip=3)
    loss.backward()
    assert loss.item() == near(0.4167)
    assert [means[m] for m in ("clipped_share", "dual_clipped_share", "update_kl")] == near(
        [0.3333, 0.1667, -0.1510]
    )
    assert logprobs.grad.tolist() == near([-0.1833, 0, -0.0833, 0, 0.25, 0])
    assert objective(*batch, dual_clip=3, clip_high=0.28)[0].item() == near(0.4033)
    each = [
        objective(logprobs[n : n + 1], [0.0], [batch[2][n]], dual_clip=3)[0].item()
        for n in range(6)
    ]
    assert each == near([-1.1, -1.2, -0.5, 0.8, 1.5, 3.0])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"importance": "token"}, -0.9454),
        ({"importance": "sequence"}, 1.8221 * (-1.2 - 0.9048 + 0.8) / 3),
        ({"staleness": 1, "importance_cap": None}, -1.1621),
        ({"staleness": 1, "importance_overflow": "drop"}, -0.3422),
    ],
)
def test_importance_weights_and_the_decoupled_loss(settings, expected):
    batch = (tensor([-0.7, -0.6, -2.5]), [-1, -0.5, -2], [1, 1, -1], [-1.2, -1.5, -1.4])
    assert objective(*batch, **settings)[0].item() == near(expected)


@pytest.mark.parametrize(
    ("aggregation", "expected"),
    [
        ("token-mean", 3.5),
        ("seq-mean-token-sum", 7.0),
        ("seq-mean-token-mean", 3.8333),
        ("seq-mean-token-sum-norm", 1.75),  # verl's 5.25 lacks the division by the 3 episodes
    ],
)
def test_aggregation(aggregation, expected):
    config = Config(
        mix=MixConfig(["dataset"]),
        dataset=DatasetConfig(max_tokens=4),
        algorithm=AlgorithmConfig(aggregation=aggregation),
    )
    rows = [[1, 2, 3], [4], [5, 6]]
    weights = loss_weights([TrainSample(episode(len(row))) for row in rows], config)
    parts = [weight * sum(row) for weight, row in zip(weights, rows, strict=True)]
    assert sum(parts) == near(expected)
    if aggregation == "token-mean":  # as two ranks would scale them
        assert [2 * sum(parts[:2]), 2 * parts[2]] == near([3.3333, 3.6667])


def test_each_environment_counts_by_its_share_and_a_masked_reply_not_at_all():
    episodes = [
        episode(9, source="a"),
        episode(1, source="a", truncated=True),
        episode(2, source="b", share=0.5),
    ]
    config = Config(algorithm=AlgorithmConfig(mask_cut_off=True))
    assert loss_weights(list(map(TrainSample, episodes)), config) == [0.1, 0, 0.25]


LOGPROBS, REFERENCE = tensor([-1, -2, -0.5]), tensor([-1.5, -1, -0.5])


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        ("k1", [0.5, -1, 0]),
        ("abs", [0.5, 1, 0]),
        ("k2", [0.125, 0.5, 0]),
        ("k3", [0.1065, 0.7183, 0]),
    ],
)
def test_kl_estimators(estimator, expected):
    assert kl_estimate(LOGPROBS, REFERENCE, estimator).tolist() == near(expected)


def test_k3_is_clipped():
    assert kl_estimate(tensor(-5.0), tensor(0.0), "k3") == 10


def test_kl_in_the_reward_and_its_controller():
    # With no discount and values of zero, the critic's targets are the rewards themselves.
    config = AlgorithmConfig("gae", gamma=0, kl=KlConfig(reward_coef=0.1, target=0.1, horizon=10))
    batch = [TrainSample(episode(3, 1.0), LOGPROBS, REFERENCE, torch.zeros(3))]
    estimator = AdvantageEstimator(config)
    (sample,), _ = estimator.add_advantages(batch)
    assert sample.returns.tolist() == near([-0.05, 0.1, 1.0])
    resumed = AdvantageEstimator(config)
    resumed.load_state_dict(estimator.state_dict())
    assert resumed.add_advantages(batch)[1]["kl/reward_coef"] == pytest.approx(0.1 * (1 - 0.2 / 10))
    assert [adapted_kl_coef(0.2, kl, 0.1, 256, 10_000) for kl in (0.3, 0.09)] == near(
        [0.2010, 0.1995]
    )


def test_entropy():
    logits = tensor([[2.0, 1, 0], [4, 2, 0]])
    assert entropy(logits.log_softmax(-1)).tolist() == near([0.8324, 0.4411])


def test_the_success_filter_keeps_mixed_groups_and_those_that_do_not_say():
    marks = {"all": [True, True], "none": [False, False], "half": [True, False], "silent": [None]}
    episodes = [episode(1, group=group, solved=mark) for group in marks for mark in marks[group]]
    kept = AdvantageEstimator(AlgorithmConfig(min_success=0.05, max_success=0.95)).filter_groups(
        episodes
    )
    assert [one.group for one in kept] == ["half", "half", "silent"]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("constant", [1, 1, 1, 1]),
        ("linear", [1, 0.8, 0.6, 0.4]),
        ("cosine", [1, 0.8828, 0.6, 0.3172]),
    ],
)
def test_schedules(shape, expected):
    factors = [lr_factor(ScheduleConfig(shape, 2, 0.2), step, 6) for step in range(1, 7)]
    assert factors == near([0.5, 1, *expected])
