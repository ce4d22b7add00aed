import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from azr.cluster.devices import DevicePlan
from azr.cluster.memory import estimate, on_one_cpu
from azr.cluster.shape import ModelShape
from azr.config.compose import compose
from azr.config.schema import Config, LearnerConfig, LoraConfig
from azr.errors import UserError
from azr.model.lora import add_adapter
from azr.trainer.launch import resolve
from azr.trainer.preflight import check_model
from tests.cluster.settings import architecture
from tests.helpers import ROOT
from tests.tiny import ARCHITECTURES, HYBRIDS, tiny_config

GPU_PRESETS = sorted(
    file.stem for file in (ROOT / "configs/experiment").iterdir() if "GPU" in file.read_text()
)


def estimated(gib, *overrides):
    has_recipe = any(override.startswith("recipe=") for override in overrides)
    config = compose(Config, overrides if has_recipe else [*overrides, "recipe=default"])
    shape = ModelShape.of(architecture(config.model.path))
    return estimate(config, shape, gib or config.cluster.device_gib, config.for_proposer and shape)


def test_a_second_model_counts_and_more_so_if_it_is_trained():
    shape = ModelShape.of(architecture("model-3B"))
    frozen, trained = (compose(Config, [o]) for o in ("ablation=frozen_proposer", "recipe=r_zero"))
    alone, weights = on_one_cpu(frozen, shape), 4 * shape.parameters / 2**30
    assert on_one_cpu(frozen, shape, shape) - alone == pytest.approx(weights, rel=0.2)
    assert on_one_cpu(trained, shape, shape) - alone > 2.5 * weights


def shape_of(config):
    return ModelShape.of(config.to_dict())


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        *((family, {}) for family in (*ARCHITECTURES, *HYBRIDS)),
        ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
        ("granitemoehybrid", {"layer_types": ["mamba", "attention"], "mamba_n_heads": 4}),
        ("gpt_oss", {"num_local_experts": 4, "num_experts_per_tok": 2}),
    ],
)
def test_parameters_are_counted_as_transformers_builds_them(family, settings):
    config = tiny_config(family, **settings)
    with torch.device("meta"):
        whole, text = map(AutoModelForCausalLM.from_config, (config, config.get_text_config()))
    shape = shape_of(config)
    assert (shape.parameters, shape.stored) == (text.num_parameters(), whole.num_parameters())


@pytest.mark.parametrize("family", ["llama", "mistral", "phi3"])
def test_a_layers_matrices_and_an_adapter_are_counted(family):
    config, learner = tiny_config(family), LearnerConfig(lora=LoraConfig(rank=4))
    shape, model = shape_of(config), AutoModelForCausalLM.from_config(config)
    assert shape.per_layer == 32 * (32 + 16 + 16 + 32 + 3 * 64)
    add_adapter(model, learner.lora, 0)
    assert shape.trained_under(learner) == model.num_parameters(only_trainable=True)


@pytest.mark.parametrize(
    ("family", "keys"),
    [("llama", 32), ("phi3", 32), ("lfm2", 16), ("qwen3_5_text", 16), ("gemma4_text", 16 + 32)],
)
def test_only_layers_with_keys_of_their_own_count_for_the_cache(family, keys):
    assert shape_of(tiny_config(family)).weights.cached == 2 * keys


def test_gemma_4s_embeddings_for_each_layer_count():
    # The text sizes of E2B. Its 35 layers have 256 numbers each for every token.
    settings = {"hidden_size": 1536, "intermediate_size": 6144, "num_hidden_layers": 35}
    settings |= {"num_key_value_heads": 1, "num_kv_shared_layers": 20, "use_double_wide_mlp": True}
    shape = shape_of(AutoConfig.for_model("gemma4_text", **settings))
    assert shape.parameters == pytest.approx(4.63e9, rel=0.01)
    assert shape.parameters - shape.layers * shape.per_layer > 262_144 * (35 * 256 + 1536)


def test_the_presets_models_are_counted_without_torch():
    code = "import sys; from azr.cluster.shape import ModelShape; "
    code += f"print(ModelShape.of({architecture('3B')}).parameters, 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == ["3085938688", "False"]


@pytest.mark.parametrize("preset", GPU_PRESETS)
def test_each_preset_fits_its_gpus_with_every_recipe(preset):
    for recipe in (ROOT / "configs/recipe").iterdir():
        memory = estimated(None, f"experiment={preset}", f"recipe={recipe.stem}")
        assert memory.problem is None, f"{recipe.stem}: {memory}"
        assert max(memory.needs.values()) > (0.1 if preset == "scale" else 0.3) * memory.device


def test_the_proposers_engine_has_half_of_the_share_and_sleeps_only_under_ray():
    def more_than_alone(*preset):
        alone, both = (estimated(80, *preset, f"recipe={r}").needs for r in ("paper", "imitation"))
        return [round(both[when] - alone[when], 2) for when in alone]

    assert more_than_alone("experiment=gpu80") == [0.35 * 80 / 2, 0]
    assert more_than_alone("experiment=coder3b") == [1.5, 0]
    assert more_than_alone("experiment=gpu24") == [0, 0]  # it is the policy without its adapter
    offloaded = estimated(80, "experiment=gpu80", "learner.cpu_offload=true").needs
    trained = estimated(80, "experiment=gpu80", "recipe=r_zero").needs
    assert trained["while learning"] - offloaded["while learning"] == pytest.approx(14)


def test_float32_doubles_the_frozen_weights():
    narrow, wide = (
        estimated(80, "experiment=gpu24", f"model.precision={precision}").needs
        for precision in ("bfloat16", "float32")
    )
    when = "as the engine wakes"
    assert wide[when] - narrow[when] == pytest.approx(2 * 3.086e9 / 2**30, abs=0.01)


def test_the_optimiser_and_the_engines_waking_count():
    # 3.09e9 float32 weights and their moments are 34.5 GiB. The engine takes 48, and 3 are spare.
    memory = estimated(80, "experiment=gpu80", "sampler.memory_share=0.6")
    assert memory.needs["as the engine wakes"] == pytest.approx(85.5, abs=0.1)
    assert memory.needs["while learning"] < 80 and "does not fit" in memory.problem
    assert "vLLM needs" in estimated(24, "experiment=gpu24", "sampler.memory_share=0.2").problem


def test_logits_count_where_a_model_does_not_batch():
    # As Gemma 3's own file, which leaves out the vocabulary and the heads.
    text = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
    shape = ModelShape.of({"model_type": "gemma3", "text_config": text})
    assert shape.parameters == pytest.approx(3.88e9, rel=0.01)
    config = compose(Config, ["experiment=gpu80"])
    plain, packed = (estimate(config, s, 80).needs for s in (replace(shape, batches=False), shape))
    assert plain["while learning"] > packed["while learning"] + 10


def test_a_run_that_cannot_fit_is_refused_before_loading(tmp_path, monkeypatch):
    monkeypatch.setattr("azr.trainer.preflight.local_gpus", lambda: [79.6] * 4)
    (tmp_path / "config.json").write_text(json.dumps(architecture("14B")))
    with pytest.raises(UserError, match="does not fit"):
        check_model(
            compose(
                Config, ["experiment=coder7b", f"model.path={tmp_path}", "sampler.memory_share=0.5"]
            )
        )


@pytest.mark.parametrize(
    ("gpus", "preset"), [([], "quick"), ([8.0], "quick"), ([23.9], "scale"), ([79.6], "scale")]
)
def test_the_preset_fits_the_machine(monkeypatch, gpus, preset):
    monkeypatch.setattr("azr.trainer.launch.local_gpus", lambda: gpus)
    monkeypatch.setenv("AZR_TORCH", "cu130")
    assert resolve([])[0].experiment == preset


def test_layouts():
    def layout(*overrides):
        return DevicePlan.of(
            compose(Config, ["sampler=vllm", "cluster.devices_per_node=4", *overrides])
        )

    apart = layout(
        "cluster.nodes=2",
        "cluster.address=auto",
        "cluster.sampler_devices=6",
        "sampler.tensor_parallel=2",
    )
    assert (apart.learners, apart.replicas) == (range(2), [range(2, 4), range(4, 6), range(6, 8)])
    assert layout().is_shared and not apart.is_shared
    for override in (
        "cluster.sampler_devices=4",
        "sampler.tensor_parallel=3",
        "learner.sequence_parallel=3",
    ):
        with pytest.raises(UserError, match=re.escape(override)):
            layout(override)
