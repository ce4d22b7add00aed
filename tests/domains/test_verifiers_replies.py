"""What the `verifiers` environment makes of a reasoning model's replies."""

import pytest

from tests.domains.test_outward import play
from tests.sampler.serving import Mock, chat
from tests.sampler.test_endpoint import PROPOSAL

pytestmark = pytest.mark.slow
SETTINGS = ("prompt.style=think", "selfplay.kinds=[code_o]", "selfplay.solver.samples=2")


def test_reasoning_in_a_field_of_its_own_is_read_as_reasoning():
    answers = iter([PROPOSAL, *["```output\n[4, 4, 4, 4]\n```"] * 2])
    with Mock(lambda _: chat(f"<answer>{next(answers)}</answer>", reasoning="Hm.")) as server:
        _, solvers = play(server.url, "m", *SETTINGS)
    assert [solver.metrics["correct"] for solver in solvers] == [1, 1]
