import datasets
import pytest
import torch
import yaml
from huggingface_hub import constants
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM

import azr
from azr.cli import main
from tests.helpers import SMOKE_MODEL, read_rows
from tests.runs.hub import stand_in

pytestmark = pytest.mark.slow  # each needs a training run

RUN = ["experiment=smoke", "eval.limit=2", "run.checkpoint_every=1", "selfplay.max_seeds=8"]
RUN += ["learner.lora.rank=2", "learner.lr=1e-2"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return azr.train([*RUN, "run.steps=2", f"run.dir={tmp_path_factory.mktemp('run')}"]).run_dir


@pytest.fixture
def hub(monkeypatch):
    with stand_in() as hub:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setenv("HF_TOKEN", "good")
        yield hub


def share(*arguments):
    return main(["share", *map(str, arguments)])


def test_the_adapter_alone_gives_the_model_of_its_checkpoint(run, tmp_path):
    for what in ("adapter", "model"):
        assert share(run / "checkpoints/step-000001", what, "--output", tmp_path / what) == 0
        card = (tmp_path / what / "README.md").read_text()
        assert "azr" in yaml.safe_load(card.split("---")[1])["tags"] and "`plain`" in card
        assert '"plain"' in (tmp_path / what / "azr.json").read_text()
    adapted, merged, source = (
        kind.from_pretrained(path, dtype=torch.float32)(torch.tensor([[5, 6, 7]])).logits
        for kind, path in (
            (AutoPeftModelForCausalLM, tmp_path / "adapter"),
            (AutoModelForCausalLM, tmp_path / "model"),
            (AutoModelForCausalLM, SMOKE_MODEL),
        )
    )
    assert (adapted - merged).abs().max() < 1e-3 < 0.05 < (adapted - source).abs().max()
    assert "| `heldout` |" in (run / "model/README.md").read_text()


def test_the_buffers_load_as_a_data_set(run, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    assert share(run, "buffers", "--output", tmp_path / "tasks") == 0
    rows = datasets.load_dataset(str(tmp_path / "tasks"), split="train", cache_dir=tmp_path)
    stored = [row for file in run.glob("buffers/*") for row in read_rows(file)]
    assert sorted(rows["program"]) == sorted(row["snippet"] for row in stored)
    assert share(run, "buffers", "--output", tmp_path / "tasks") == 2


def test_an_upload_is_private_unless_asked_and_a_refusal_is_explained(
    run, hub, monkeypatch, capsys
):
    assert share(run, "model", "--repo", "me/model") == 0
    assert share(run, "buffers", "--repo", "me/tasks", "--public") == 0
    assert [
        made.get("visibility") == "private" or made.get("private") is True for made in hub.created
    ] == [True, False]
    weights = hub.files["models", "model", "main"]["model.safetensors"]
    assert weights == (run / "model/model.safetensors").read_bytes()
    assert set(hub.files["datasets", "tasks", "main"]) == {"README.md", "train.parquet"}
    monkeypatch.setenv("HF_TOKEN", "expired")
    assert share(run, "buffers", "--repo", "me/tasks") == 1
    assert "hf auth login" in (said := capsys.readouterr().err) and "expired" not in said


def test_uploaded_checkpoints_resume_and_a_failed_upload_stops_nothing(hub, tmp_path, monkeypatch):
    uploading = [*RUN, "upload.repo=me/run", "upload.checkpoints=true"]
    azr.train([*uploading, "run.steps=1", f"run.dir={tmp_path / 'here'}"])
    assert "model.safetensors" in hub.files["models", "run", "main"]
    for name, data in hub.files["models", "run", "step-000001"].items():
        (tmp_path / "there" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "there" / name).write_bytes(data)
    monkeypatch.setenv("HF_TOKEN", "expired")
    there = azr.train([*uploading, "run.steps=2", f"run.dir={tmp_path / 'there'}"]).run_dir
    assert read_rows(there / "metrics.jsonl")[:2] == read_rows(tmp_path / "here/metrics.jsonl")
    assert len(hub.files) == 2 and not (there / ".uploading").exists()
