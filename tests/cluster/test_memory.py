import json
import re
from dataclasses import replace

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from azr.cluster.devices import DevicePlan
from azr.cluster.memory import ModelShape, estimate, on_one_cpu
from azr.config.compose import compose
from azr.config.schema import Config
from azr.errors import UserError
from azr.trainer.launch import resolve
from azr.trainer.preflight import check_model

FIELDS = (
    "num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads "
    "vocab_size tie_word_embeddings max_position_embeddings"
)
SIZES = {
    "3B": (36, 2048, 11008, 16, 2, 151936, True, 32768),
    "7B": (28, 3584, 18944, 28, 4, 152064, False, 32768),
    "14B": (48, 5120, 13824, 40, 8, 152064, False, 32768),
    "8B": (32, 4096, 14336, 32, 8, 128256, False, 131072),
}


def architecture(path):
    sizes = zip(FIELDS.split(), SIZES[path.rpartition("-")[2]], strict=True)
    return {"model_type": "qwen2", **dict(sizes)}


def estimated(gib, *overrides):
    config = compose(Config, overrides)
    return estimate(config, ModelShape.of(architecture(config.model.path)), gib)


def test_a_second_model_counts_and_more_so_if_it_is_trained():
    shape = ModelShape.of(architecture("model-3B"))
    frozen, trained = (compose(Config, [o]) for o in ("ablation=frozen_proposer", "recipe=r_zero"))
    alone, weights = on_one_cpu(frozen, shape), 4 * shape.parameters / 2**30
    assert on_one_cpu(frozen, shape, shape) - alone == pytest.approx(weights, rel=0.2)
    assert on_one_cpu(trained, shape, shape) - alone > 2.5 * weights


def test_parameters_are_counted_as_transformers_builds_them():
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**architecture("3B")))
    assert ModelShape.of(architecture("3B")).parameters == pytest.approx(
        model.num_parameters(), rel=1e-3
    )


@pytest.mark.parametrize(
    ("preset", "gib"),
    [
        *(
            (name, 79)
            for name in ("coder3b", "coder7b", "base7b", "coder14b", "base14b", "llama8b", "gpu80")
        ),
        ("gpu24", 22.4),
    ],
)
def test_each_preset_fits_its_gpus(preset, gib):
    memory = estimated(gib, f"experiment={preset}")
    assert memory.problem is None and max(memory.needs.values()) > 0.6 * gib


def test_the_optimiser_and_the_engines_waking_count():
    # 3.09e9 float32 weights and their moments are 34.5 GiB. The engine takes 48, and 3 are spare.
    memory = estimated(80, "experiment=gpu80", "sampler.memory_share=0.6")
    assert memory.needs["as the engine wakes"] == pytest.approx(85.5, abs=0.1)
    assert memory.needs["while learning"] < 80 and "does not fit" in memory.problem
    assert "vLLM needs" in estimated(24, "experiment=gpu24", "sampler.memory_share=0.2").problem


def test_logits_count_where_a_model_does_not_pack():
    # As Gemma 3's own file, which leaves out the vocabulary and the heads.
    text = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
    shape = ModelShape.of({"model_type": "gemma3", "text_config": text})
    assert shape.parameters == pytest.approx(3.88e9, rel=0.01)
    config = compose(Config, ["experiment=gpu80"])
    plain, packed = (estimate(config, s, 80).needs for s in (replace(shape, packs=False), shape))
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
    ("gpus", "preset"), [([], "quick"), ([8.0], "quick"), ([23.9], "gpu24"), ([79.6], "gpu80")]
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
