import json
import math

import pytest
from huggingface_hub import constants

from azr.config.inputs import inputs_of
from azr.config.schema import Config, DatasetConfig, ModelConfig
from azr.data.hub import read_architecture, upload
from azr.errors import UserError
from tests.helpers import SMOKE_MODEL
from tests.runs.hub import stand_in


@pytest.fixture
def hub(monkeypatch):
    with stand_in() as hub:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setenv("HF_TOKEN", "good")
        yield hub


def folder_of(path, *names):
    path.mkdir()
    for name in names:
        (path / name).write_text(path.name)
    return path


@pytest.mark.parametrize("kind", ["model", "dataset"])
def test_a_public_repository_gets_nothing_unless_that_was_asked_for(hub, tmp_path, kind):
    folder = folder_of(tmp_path / "new", "config.json")
    hub.private[f"{kind}s", "open"] = False
    for branch in (None, "step-000001"):
        with pytest.raises(UserError, match="me/open exists and is public"):
            upload(folder, "me/open", kind, False, branch)
    assert not hub.files
    upload(folder, "me/open", kind, True)
    assert hub.files == {(f"{kind}s", "open", "main"): {"config.json": b"new"}}


def test_no_upload_carries_an_earlier_models_weights(hub, tmp_path):
    upload(folder_of(tmp_path / "a", "model.safetensors", "notes.txt"), "me/run", "model", False)
    upload(folder_of(tmp_path / "b", "run.json"), "me/run", "model", False, "step-000003")
    assert hub.files["models", "run", "step-000003"] == {"run.json": b"b"}
    assert hub.files["models", "run", "main"] == {"model.safetensors": b"a", "notes.txt": b"a"}
    shard = "model-00001-of-00002.safetensors"
    upload(folder_of(tmp_path / "c", shard), "me/run", "model", False)
    assert hub.files["models", "run", "main"] == {shard: b"c", "notes.txt": b"a"}


def test_an_infinity_in_a_models_config_is_a_number(tmp_path):
    stored = {"text_config": {"time_step_limit": [0.0, {"__float__": "Infinity"}]}}
    (tmp_path / "config.json").write_text(json.dumps(stored))
    architecture = read_architecture(str(tmp_path), None)
    assert architecture == {"text_config": {"time_step_limit": [0.0, math.inf]}}


def test_a_data_set_on_the_hub_is_known_by_its_commit(hub):
    def digest(*sources):
        config = Config(model=ModelConfig(SMOKE_MODEL), dataset=DatasetConfig(list(sources)))
        config.mix.environments = ["dataset"]
        return inputs_of(config).get("dataset.path")

    hub.private["datasets", "rows"] = False
    assert digest("me/rows", "arithmetic") == "0" * 40
    hub.commit = "1" * 40
    assert digest("me/rows") == "1" * 40 and digest("me/rows", "me/unknown") is None
