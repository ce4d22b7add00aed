import os
from contextlib import closing

import pytest
from hypothesis import settings

from azr.config.schema import ModelConfig
from azr.errors import UserError
from azr.graders.problem import Graders
from azr_sandbox import Limits, Sandbox

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1", NO_PROXY="127.0.0.1")
if "PYTEST_XDIST_WORKER" in os.environ:  # each has one core
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_model():
    """The one download that the tests make."""
    from azr.model.vocabulary import read_config

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        read_config(ModelConfig(name))
    except UserError as error:
        pytest.skip(str(error))
    return name


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(limits=Limits(cpu_seconds=0.5)) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def graders(sandbox):
    with closing(Graders(sandbox)) as graders:
        yield graders
