from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.evaluation.scores import mean_interval, pass_at, wilson_interval
from azr.evaluation.seeds import difference_over_seeds


@pytest.mark.parametrize(
    ("right", "count", "expected"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (29, 29, (0.8830, 1))],
)
def test_wilson_interval(right, count, expected):
    assert wilson_interval(right / count, count) == pytest.approx(expected, abs=1e-4)


def test_pairing_counts_only_the_problems_that_changed():
    # A quarter gain: the changes' standard deviation is 0.4352, and Student's quantile 1.984.
    mean, low, high = difference_over_seeds([[0, 1, 0, 1] * 25], [[1, 1, 0, 1] * 25])
    assert (mean, mean - low, high - mean) == pytest.approx((0.25, 0.0863, 0.0863), abs=1e-4)


@pytest.mark.parametrize("seeds", [1, 3])
def test_tied_runs_could_still_differ(seeds):
    scores = [[0, 1, 0] * 10] * seeds
    assert difference_over_seeds(scores, scores) == pytest.approx((0, -0.1135, 0.1135), abs=1e-4)


@given(st.integers(0, 5), st.integers(1, 40))
def test_five_gains_and_no_loss_are_within_noise(gained, tied):
    estimate = difference_over_seeds([[0] * (gained + tied)], [[1] * gained + [0] * tied])
    assert estimate.low <= 0 < estimate.high


@given(st.lists(st.booleans(), min_size=1, max_size=7), st.data())
def test_pass_at_k_is_the_share_of_subsets_with_a_right_sample(marks, data):
    k = data.draw(st.integers(1, len(marks)))
    assert pass_at(k, marks) == pytest.approx(fmean(map(any, combinations(marks, k))))


def test_samples_narrow_the_interval_only_as_far_as_they_are_independent():
    def width(scores, samples):
        low, high = mean_interval(scores, samples)
        return high - low

    assert width([0, 1] * 50, 8) == width([0, 1] * 50, 1) > 2 * width([0.375, 0.625] * 50, 8)
