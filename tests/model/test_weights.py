"""What is loaded is the model in the files, and what is exported is that model again."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    GenerationConfig,
)

from azr.cluster.shape import ModelShape
from azr.config.schema import LoraConfig, ModelConfig, SamplerConfig
from azr.data.hub import read_architecture
from azr.errors import UserError
from azr.learner.learner import Learner
from azr.model.policy import Policy
from azr.model.vocabulary import Vocabulary
from azr.sampler.torch_engine import TorchEngine
from azr.types import Request
from tests.helpers import sample
from tests.learner.batches import TEMPERATURE, config_for, teach, uneven_batch
from tests.tiny import TOKENIZER, chosen, plain_logprobs, tiny_config, tiny_folder


def model_in(folder, **settings):
    return ModelConfig(str(folder), device="cpu", precision="float32", **settings)


def stored(folder):
    return {n: t for file in folder.glob("*.safetensors") for n, t in load_file(file).items()}


def rewrite(folder, change):
    tensors = {name: tensor.clone() for name, tensor in change(stored(folder)).items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def without(part):
    return lambda tensors: {name: t for name, t in tensors.items() if part not in name}


def prefixed(prefix):
    return lambda tensors: {prefix + name: tensor for name, tensor in tensors.items()}


@pytest.mark.parametrize("with_weights", [True, False], ids=["first rank", "other rank"])
@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("llama", prefixed("_orig_mod."), "It has '_orig_mod.lm_head.weight'"),
        ("llama", prefixed("base_model.model."), "without its wrapper"),
        ("llama", without("layers.1.mlp.up"), "lacks 1 of .* model.layers.1.mlp.up_proj.weight"),
        ("llama", lambda old: old | {"model.norm.weight": torch.ones(3)}, r"in the shape \[3\]"),
        ("mixtral", without("experts.3.w1"), "lacks|in the shape"),
    ],
    ids=["compiled", "adapter", "one weight", "shape", "one expert"],
)
def test_a_model_with_a_missing_weight_is_refused(tmp_path, family, change, message, with_weights):
    tiny_folder(tmp_path, family)
    assert Policy.load(model_in(tmp_path), with_weights)
    rewrite(tmp_path, change)
    with pytest.raises(UserError, match=message):
        Policy.load(model_in(tmp_path), with_weights)


def test_only_a_critic_needs_no_head(tmp_path):
    policy = Policy.load(model_in(tiny_folder(tmp_path / "policy")))
    headless = model_in(tiny_folder(tmp_path / "peer"))
    rewrite(tmp_path / "peer", without("lm_head"))
    assert policy.load_peer(headless, "critic.path", with_weights=True)
    with pytest.raises(UserError, match=r"kl\.reference=.* lm_head"):
        policy.load_peer(headless, "algorithm.kl.reference", with_weights=True)


def test_a_head_of_its_own_is_exported_although_the_config_ties_it(tmp_path):
    source = tiny_folder(tmp_path / "source", tie_word_embeddings=True)
    rewrite(tmp_path / "source", lambda old: old | {"lm_head.weight": torch.ones(800, 32)})
    Policy.load(model_in(source)).export(tmp_path / "model")
    assert stored(tmp_path / "model")["lm_head.weight"].eq(1).all()


def test_the_export_stops_where_training_did_and_keeps_the_other_settings(tmp_path):
    source, end = tiny_folder(tmp_path / "source"), TOKENIZER.convert_ids_to_tokens(40)
    settings = {"eos_token_id": 0, "temperature": 0.6}  # transformers objects, without do_sample
    (tmp_path / "source/generation_config.json").write_text(json.dumps(settings))
    Policy.load(model_in(source, end_tokens=[end])).export(tmp_path / "model")
    exported = GenerationConfig.from_pretrained(tmp_path / "model")
    assert (exported.eos_token_id, exported.temperature) == ([0, 40], 0.6)
    assert Vocabulary.load(model_in(tmp_path / "model")).end_tokens == {0, 40}


def test_the_export_of_a_model_whose_config_holds_an_infinity_can_be_measured(tmp_path):
    policy = Policy.load(model_in(tiny_folder(tmp_path / "source", "granitemoehybrid")))
    policy.export(tmp_path / "model")
    assert "__float__" in (tmp_path / "model/config.json").read_text()
    shape = ModelShape.of(read_architecture(str(tmp_path / "model"), None))
    assert shape.parameters == policy.model.num_parameters()


def test_llama_4_is_exported_with_its_tower_and_its_prefix(tmp_path):
    text = tiny_config("llama4_text", intermediate_size_mlp=32, num_local_experts=2).to_dict()
    vision = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28}
    vision |= dict.fromkeys(
        ["vision_output_dim", "projector_input_dim", "projector_output_dim"], 16
    )
    config = AutoConfig.for_model("llama4", text_config=text, vision_config=vision)
    AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path / "source")
    TOKENIZER.save_pretrained(tmp_path / "source")
    policy = Policy.load(model_in(tmp_path / "source"))
    policy.model.lm_head.weight.detach().fill_(1)
    policy.export(tmp_path / "model")
    assert stored(tmp_path / "model").keys() == stored(tmp_path / "source").keys()
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "model").lm_head.weight.eq(1).all()


@pytest.mark.parametrize(
    ("family", "rank", "tied"),
    [("qwen3_5", 0, True), ("qwen3_5", 4, False), ("qwen3_5_moe", 0, False)],
)
def test_qwen3_5_is_exported_whole_under_its_own_names(tmp_path, family, rank, tied):
    source, export = tmp_path / "source", tmp_path / "model"
    torch.manual_seed(0)
    whole = AutoModelForImageTextToText.from_config(tiny_config(family, tie_word_embeddings=tied))
    whole.save_pretrained(source, max_shard_size="1GB" if tied else "100KB")
    TOKENIZER.save_pretrained(source)
    (source / "preprocessor_config.json").write_text("{}")
    if tied:  # the published models also have a layer for speculative decoding
        rewrite(source, lambda old: old | {"mtp.fc.weight": torch.ones(2)})

    learner = Learner(config_for(lr=0.02, lora=LoraConfig(rank)), Policy.load(model_in(source)))
    policy, prompts = learner.policy, [tuple(range(40, 50)), (7, 8)]
    # Checkpoints hold the language model's weights under these names.
    assert policy.batches and "model.embed_tokens.weight" in policy.model.state_dict()
    teach(learner, *(part[:4] for part in uneven_batch()), 1)
    requests = [Request(prompt, 1, 4, 0, TEMPERATURE) for prompt in prompts]
    groups = sample(TorchEngine(policy, SamplerConfig()), requests)
    policy.export(export)

    before, after = stored(source), stored(export)
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert before.keys() == after.keys() and any("visual" in name for name in after)
    assert changed and all(n.startswith(("model.language_model.", "lm_head.")) for n in changed)
    configs = [json.loads((folder / "config.json").read_text()) for folder in (source, export)]
    assert all(configs[0][key] == configs[1][key] for key in ("model_type", "architectures"))
    assert (export / "preprocessor_config.json").exists()
    for kind in (AutoModelForImageTextToText, AutoModelForCausalLM):
        model = kind.from_pretrained(export)
        for prompt, (reply,) in zip(prompts, groups, strict=True):
            logprobs = plain_logprobs(model, prompt, reply.tokens, TEMPERATURE)
            assert chosen(logprobs, reply.tokens).tolist() == pytest.approx(
                reply.logprobs, abs=1e-4
            )
