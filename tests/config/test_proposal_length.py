import pytest

from azr.config.compose import compose
from azr.config.schema import Config

ENDPOINT = ["model=http://127.0.0.1:9/v1", "model_name=m"]


@pytest.mark.parametrize(
    ("own", "tokens"),
    [
        (["model=frozen"], 64),
        (["model=frozen", "style=think"], 1024),
        (["model=frozen", "style=think", "max_tokens=64"], 64),
        ([*ENDPOINT, "style=direct"], 4096),
    ],
)
def test_a_proposer_that_reasons_gets_room_unless_its_limit_is_set(own, tokens):
    given = [f"selfplay.proposer.{setting}" for setting in own]
    assert compose(Config, ["experiment=smoke", *given]).selfplay.proposer.max_tokens == tokens
