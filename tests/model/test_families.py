"""Tiny random models of the families that people train. tests/cluster has them on vLLM."""

import json
from dataclasses import replace

import pytest
import torch
from safetensors import safe_open
from transformers import AutoModelForCausalLM

from azr.cli import main
from azr.cluster import weight_sync
from azr.cluster.shape import ModelShape
from azr.config.schema import LoraConfig, ModelConfig, SamplerConfig
from azr.errors import UserError
from azr.learner.learner import Learner
from azr.model.policy import Policy
from azr.sampler.torch_engine import TorchEngine
from azr.types import Request
from tests.helpers import sample
from tests.learner.batches import TEMPERATURE, config_for, teach, uneven_batch
from tests.tiny import FAMILIES, chosen, plain_logprobs, tiny_config, tiny_folder

PROMPT = tuple(range(40, 60))  # longer than a sliding window


def load(folder):
    return Policy.load(ModelConfig(str(folder), device="cpu", precision="float32"))


def stored_names(folder):
    with safe_open(f"{folder}/model.safetensors", "pt") as file:
        return set(file.keys())


@pytest.mark.parametrize("rank", [0, 4], ids=["full", "lora"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_export_holds_the_weights_that_were_trained(tmp_path, family, rank):
    source = tiny_folder(tmp_path / "source", family)
    learner = Learner(config_for(lr=0.02, lora=LoraConfig(rank)), load(source))
    for step in (1, 2):
        teach(learner, *(part[:4] for part in uneven_batch()), step)
    engine = TorchEngine(learner.policy, SamplerConfig())
    ((reply, _),) = sample(engine, [Request(PROMPT, 2, 6, 0, TEMPERATURE)])
    learner.policy.export(tmp_path / "model")

    def gap(folder):
        model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
        logprobs = chosen(plain_logprobs(model, PROMPT, reply.tokens, TEMPERATURE), reply.tokens)
        return (logprobs - torch.tensor(reply.logprobs)).abs().max()

    assert gap(tmp_path / "model") < 1e-4 and gap(source) > 0.05
    assert stored_names(tmp_path / "model") == stored_names(source)


@pytest.mark.parametrize("rank", [0, 4], ids=["full", "lora"])
def test_a_vision_tower_is_not_trained_and_its_settings_are_exported(tmp_path, rank):
    source = tiny_folder(tmp_path / "source", "gemma3")
    (tmp_path / "source/preprocessor_config.json").write_text("{}")
    policy = Learner(config_for(lora=LoraConfig(rank)), load(source)).policy
    trained = [name for name, p in policy.model.named_parameters() if p.requires_grad]
    assert trained and all(name.startswith("model.language_model.") for name in trained)
    assert policy.vocabulary.context_tokens == 131072
    policy.export(tmp_path / "model")
    assert (tmp_path / "model/preprocessor_config.json").exists()


@pytest.mark.parametrize("family", ["mixtral", "gemma3"])
def test_vllm_is_sent_the_stored_names_a_layer_at_a_time(tmp_path, monkeypatch, family):
    monkeypatch.setattr(weight_sync, "_BUCKET_BYTES", 1)
    source = tiny_folder(tmp_path, family)
    config = replace(config_for(), sampler=SamplerConfig("vllm"))
    publisher = weight_sync.WeightSender(load(source), "memory", config, True)
    buckets = [set(bucket["tensors"]) for bucket in iter(publisher.next_bucket, None)]
    assert set().union(*buckets) == stored_names(source)
    layers = [[n for n in (0, 1) if any(f"model.layers.{n}." in x for x in p)] for p in buckets]
    assert list(filter(None, layers)) == [[0], [1]]


def test_an_adapter_on_a_layer_that_cannot_be_merged_is_refused(tmp_path):
    policy = load(tiny_folder(tmp_path, "gpt2"))
    with pytest.raises(UserError, match="wpe is not a linear layer"):
        Learner(config_for(lora=LoraConfig(4, targets=["wpe"])), policy)


def test_loading_turns_off_cudnn_attention(tmp_path):
    folder = tiny_folder(tmp_path)
    torch.backends.cuda.enable_cudnn_sdp(True)
    load(folder)
    assert not torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_memory_estimate_counts_the_language_models_weights(family):
    config = tiny_config(family, hidden_size=256)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config.get_text_config())
    shape = ModelShape.of(json.loads(config.to_json_string()))
    assert shape.parameters == pytest.approx(model.num_parameters(), rel=0.02)


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ({"model_type": "llama", "quantization_config": {"quant_method": "awq"}}, "with awq"),
        ({"model_type": "mistral3"}, "(mistral3) does not load with AutoModelForCausalLM"),
        ({"model_type": "t5", "is_encoder_decoder": True}, "(t5) is not a causal"),
        ({"model_type": "bert", "architectures": ["BertForMaskedLM"]}, "(bert) is not a causal"),
        ({"model_type": "mamba"}, "(mamba) keeps no KV cache"),
    ],
)
def test_what_cannot_train_is_refused_by_name_from_its_config(
    tmp_path, capsys, architecture, message
):
    (tmp_path / "config.json").write_text(json.dumps(architecture))
    for command in ("train", "doctor"):
        assert main([command, "experiment=smoke", f"model.path={tmp_path}"]) == 2
        assert message in "".join(capsys.readouterr())
