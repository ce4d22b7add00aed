import pytest

from azr.evaluation.intervals import paired_change, wilson_interval


@pytest.mark.parametrize(
    ("right", "count", "expected"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (29, 29, (0.8830, 1))],
)
def test_wilson_interval(right, count, expected):
    assert wilson_interval(right / count, count) == pytest.approx(expected, abs=1e-4)


def test_pairing_counts_only_the_problems_that_changed():
    # The changes are 1, 0, 0, 0: their mean is 0.25 and their standard deviation 0.5.
    assert paired_change([0, 1, 0, 1], [1, 1, 0, 1]) == pytest.approx(
        (0.25, 1.96 * 0.5 / 2), abs=1e-4
    )
