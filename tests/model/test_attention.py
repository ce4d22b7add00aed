"""Packed attention against that of each text alone."""

from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from azr.model import segments
from azr.model.attention import LayerSpec
from azr.model.families import can_pack
from azr.model.segments import Tree, TreeLayout
from tests.tiny import ARCHITECTURES, tiny_policy

# So few pieces that texts often share their first ones.
PIECES = st.sampled_from([(1,), (2, 2), (3, 3, 3), (4,) * 9])
TEXTS = st.lists(st.lists(PIECES, min_size=1, max_size=4), min_size=1, max_size=6)


def attention_of_one_text(layer, query, key, value):
    key, value = (x.repeat_interleave(2, 1) for x in (key, value))
    scores = torch.einsum("qhd,khd->hqk", query, key) * layer.scale
    if layer.softcap:
        scores = layer.softcap * torch.tanh(scores / layer.softcap)
    seen = torch.ones(len(query), len(query)).tril().triu(1 - (layer.window or len(query)))
    return torch.einsum("hqk,khd->qhd", (scores + seen.log()).softmax(-1), value)


@given(TEXTS, st.sampled_from([None, 1, 5]), st.sampled_from([None, 0.5]), st.booleans())
def test_a_tree_attends_as_each_of_its_texts_would_alone(texts, window, softcap, is_narrow):
    tree, layer = Tree(), LayerSpec(0, 0.5, window, softcap)
    paths = [tree.add(pieces) for pieces in texts]
    generator = torch.Generator().manual_seed(0)
    tensors = [torch.randn(tree.size, heads, 4, generator=generator) for heads in (4, 2, 2)]
    with patch.object(segments, "_BLOCK_TOKENS", 8):
        layout = TreeLayout(tree.segments, torch.device("cpu"))
    packed = layout.attend(layer, *(x.bfloat16() if is_narrow else x for x in tensors))
    for path in paths:
        places = [place for segment in path for place in range(segment.start, segment.end)]
        alone = attention_of_one_text(layer, *(x[places] for x in tensors))
        assert (packed[places] - alone).abs().max() < (0.08 if is_narrow else 1e-5)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_listed_family_packs(architecture):
    assert tiny_policy(architecture)[0].packs == (architecture != "gpt2")


@pytest.mark.parametrize(
    "settings",
    [
        {"model_type": "phi3", "rope_scaling": {"type": "longrope"}},
        {"model_type": "phi3", "rope_parameters": {"rope_type": "longrope"}},
        {"model_type": "gemma3", "text_config": {"use_bidirectional_attention": True}},
    ],
)
def test_a_model_whose_result_packing_would_change_does_not_pack(settings):
    assert can_pack({"model_type": settings["model_type"]}) and not can_pack(settings)
