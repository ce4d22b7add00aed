import pytest
import torch

from azr.episode import Episode
from azr.rl.advantages import estimate_advantages
from azr.rl.losses import clipped_policy_loss, entropy

REWARDS, LENGTHS = [1, 0, -0.5, 1, 1, 0], [3, 2, 1, 2, 3, 1]


def advantages(estimator, rewards, lengths, groups, baselines, weight=1.0):
    episodes = [
        Episode(
            (1,),
            (1,) * n,
            (True,) * n,
            (0.0,) * n,
            (0,) * n,
            reward,
            group,
            baseline,
            weight=weight,
        )
        for reward, n, group, baseline in zip(rewards, lengths, groups, baselines, strict=True)
    ]
    result = estimate_advantages(episodes, estimator)
    assert [len(tokens) for tokens in result] == lengths
    assert all(len(set(tokens.tolist())) == 1 for tokens in result)
    return [tokens[0].item() for tokens in result]


@pytest.mark.parametrize(
    ("estimator", "baselines", "expected"),
    [
        ("reinforce_plus_plus", "xxxxxx", [0.6589, -1.0982, -1.9768, 0.6589, 0.6589, -1.0982]),
        ("reinforce_plus_plus", "xxxyyy", [0.8777, -0.6270, -1.3793, 0.4082, 0.4082, -2.0412]),
        ("grpo", "xxxxxx", [1.0911, -0.2182, -0.8729, 0.5773, 0.5773, -1.1547]),
    ],
)
def test_published_vectors(estimator, baselines, expected):
    assert advantages(estimator, REWARDS, LENGTHS, "aaabbb", baselines) == pytest.approx(
        expected, abs=1e-4
    )


def test_whitening_is_over_tokens_and_the_weight_scales_it():
    assert advantages("reinforce_plus_plus", [1, -0.5], [1, 3], "ab", "xx") == pytest.approx(
        [1.5, -0.5]
    )
    assert advantages("reinforce_plus_plus", [1, -0.5], [1, 3], "ab", "xx", 0.5) == pytest.approx(
        [0.75, -0.25]
    )


@pytest.mark.parametrize("estimator", ["reinforce_plus_plus", "grpo"])
def test_equal_rewards_give_exactly_zero(estimator):
    assert advantages(estimator, [0.1] * 3, [1, 2, 4], "aaa", "xxx") == [0, 0, 0]


def test_a_lone_episode():
    assert advantages("reinforce_plus_plus", [0.7], [1], "a", "x") == [0]
    assert advantages("grpo", [0.7], [1], "a", "x") == pytest.approx([0.7])


def test_the_clipped_loss_and_its_gradient():
    logprobs = torch.tensor([1.1, 1.5, 0.5, 0.5, 1.5]).log().requires_grad_()
    losses, clipped = clipped_policy_loss(
        logprobs, torch.zeros(5), torch.tensor([1.0, 1, 1, -1, -1]), 0.2
    )
    losses.sum().backward()
    assert losses.tolist() == pytest.approx([-1.1, -1.2, -0.5, 0.8, 1.5])
    assert clipped.tolist() == [False, True, False, True, False]
    assert logprobs.grad.tolist() == pytest.approx([-1.1, 0, -0.5, 0, 1.5])


def test_entropy():
    logits = torch.tensor([[2.0, 1, 0], [4, 2, 0]])
    assert entropy(logits.log_softmax(-1)).tolist() == pytest.approx([0.8324, 0.4411], abs=1e-4)
