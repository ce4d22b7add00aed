"""A model's sizes, from its config alone."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

from azr.config.schema import LearnerConfig
from azr.model.families import Architecture, can_batch, takes_adapter

# Families that are counted by hand, since building a model means seconds of imports.
_PLAIN = ("llama", "qwen2", "qwen3")
_EXPERT_COUNTS = ("num_local_experts", "num_experts", "n_routed_experts")


class Weights(NamedTuple):
    """The numbers of a model's weights."""

    language: int  # all of the language model's
    in_layers: int  # those of its layers' matrices
    embeddings: int  # those of its input embeddings and its head
    towers: int  # those for images and sound, which are loaded and stay frozen
    sides: int  # the rows and columns of the matrices that take a LoRA adapter
    cached: int  # the keys and values that a token leaves in the cache


@dataclass(frozen=True)
class ModelShape:
    """The sizes that decide how much memory and disk a model takes."""

    weights: Weights
    layers: int
    hidden: int
    active_inner: int  # the MLP's width, or that of all the experts that a token visits
    heads: int
    vocabulary: int
    context: int | None
    batches: bool
    takes_adapter: bool

    @classmethod
    def of(cls, architecture: Architecture) -> Self | None:
        """Measure a model. Return None if that is impossible, or needs a torch that is missing."""
        try:
            config, weights = _measure(json.dumps(architecture))
            return cls(
                weights,
                config["num_hidden_layers"],
                config["hidden_size"],
                _inner(config) * _experts_per_token(config),
                config.get("num_attention_heads") or 1,
                config["vocab_size"],
                config.get("max_position_embeddings"),
                can_batch(architecture),
                takes_adapter(architecture),
            )
        except Exception:  # a config can fail in any way, and loading the model will say how
            return None

    @property
    def parameters(self) -> int:
        """The language model's. `stored` has those of the towers too."""
        return self.weights.language

    @property
    def stored(self) -> int:
        return self.weights.language + self.weights.towers

    @property
    def per_layer(self) -> int:
        """The weights in the matrices of an average layer."""
        return self.weights.in_layers // self.layers

    def trained_under(self, learner: LearnerConfig) -> int:
        """Return the number of trained parameters."""
        if learner.lora.rank:
            return learner.lora.rank * self.weights.sides
        if learner.freeze_embeddings:
            return self.parameters - self.weights.embeddings
        return self.parameters


@cache
def _measure(config_json: str) -> tuple[Mapping[str, Any], Weights]:
    """Return the language model's settings, and the model's weights."""
    architecture = json.loads(config_json)
    if architecture.get("model_type") not in _PLAIN:
        from transformers import CONFIG_MAPPING

        if architecture.get("model_type") in CONFIG_MAPPING:
            return _build_and_count(architecture)
    # A model that brings its own code, which must not run here, is taken to be like Llama.
    config = architecture.get("text_config", architecture)
    return config, _count_as_llama(config)


def _build_and_count(architecture: dict[str, Any]) -> tuple[Mapping[str, Any], Weights]:
    """Build the model as the learner does, but on the meta device, where it takes no memory."""
    import torch
    from transformers import CONFIG_MAPPING, AutoModelForCausalLM

    whole = CONFIG_MAPPING[architecture["model_type"]].from_dict(architecture)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(whole, trust_remote_code=False)
    text = model.config.get_text_config()
    config = text.to_dict()
    config |= {usual: config[own] for usual, own in text.attribute_map.items() if own in config}

    decoder, head = model.get_decoder(), model.get_output_embeddings()
    language = torch.nn.ModuleList([model] if text is model.config else [decoder, head])
    embeddings = torch.nn.ModuleList([model.get_input_embeddings(), head])
    matrices = [
        weight
        for name, weight in language.named_parameters()
        if weight.ndim > 1 and any(map(str.isdigit, name.split(".")[1:]))  # a layer's number
    ]
    # Hybrids have keys in only some layers, and some of Gemma 4's layers read those of others.
    keys = sum(len(w) for name, w in language.named_parameters() if name.endswith("k_proj.weight"))
    return config, Weights(
        _size(language),
        sum(weight.numel() for weight in matrices),
        _size(embeddings),
        _size(model) - _size(language),
        sum(w.shape[:-2].numel() * sum(w.shape[-2:]) for w in matrices if min(w.shape) > 1),
        2 * (keys or config["num_hidden_layers"] * _head_widths(config)[1]),
    )


def _size(module: Any) -> int:
    return sum(weight.numel() for weight in module.parameters())


def _count_as_llama(config: Mapping[str, Any]) -> Weights:
    layers, hidden = config["num_hidden_layers"], config["hidden_size"]
    queries, keys = _head_widths(config)
    # Each matrix is `hidden` by one of these. An MLP has the gate, up and down projections.
    others = [queries, queries, keys, keys, *[_inner(config)] * 3 * max(1, _experts(config))]
    vectors = 2 * hidden  # the norms, and then the biases
    if config.get("model_type") == "qwen3":
        vectors += 2 * queries // config["num_attention_heads"]
    if config.get("model_type") == "qwen2":
        vectors += queries + 2 * keys
    elif config.get("attention_bias"):
        vectors += queries + 2 * keys + hidden
    if config.get("mlp_bias"):
        vectors += 2 * _inner(config) + hidden
    in_layers = layers * hidden * sum(others)
    embeddings = config["vocab_size"] * hidden * (1 if config.get("tie_word_embeddings") else 2)
    language = in_layers + layers * vectors + hidden + embeddings
    sides = layers * (hidden * len(others) + sum(others))
    return Weights(language, in_layers, embeddings, 0, sides, 2 * layers * keys)


def _head_widths(config: Mapping[str, Any]) -> tuple[int, int]:
    """Return the width of a layer's queries, and that of its keys."""
    if not (heads := config.get("num_attention_heads")):
        return 0, 0
    size = config.get("head_dim") or config["hidden_size"] // heads
    return heads * size, (config.get("num_key_value_heads") or heads) * size


def _experts(config: Mapping[str, Any]) -> int:
    return next(filter(None, map(config.get, _EXPERT_COUNTS)), 0)


def _experts_per_token(config: Mapping[str, Any]) -> int:
    chosen = config.get("num_experts_per_tok") or config.get("top_k_experts")
    return (_experts(config) and chosen) or 1


def _inner(config: Mapping[str, Any]) -> int:
    """The MLP's width, or that of one expert. If the layers differ, it is the widest."""
    of_expert = _experts(config) and config.get("moe_intermediate_size")
    inner = of_expert or config.get("intermediate_size") or 4 * config["hidden_size"]
    return int(max(inner) if isinstance(inner, list) else inner)
