"""Packed attention against that of each text alone."""

from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from azr.model import segments, tree_attention
from azr.model.attention import LayerSpec
from azr.model.families import can_pack
from azr.model.segments import BlockwiseLayout, Tree
from azr.model.tree_attention import MaskedLayout, TreeMask
from tests.tiny import ARCHITECTURES, PACKED, tiny_policy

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
        blockwise = BlockwiseLayout(tree.segments, torch.device("cpu"))
    packed = torch.stack(
        [
            layout.attend(layer, *(x.bfloat16() if is_narrow else x for x in tensors))
            for layout in (blockwise, MaskedLayout(TreeMask.of(tree.segments)))
        ]
    )
    for path in paths:
        places = [place for segment in path for place in range(segment.start, segment.end)]
        alone = attention_of_one_text(layer, *(x[places] for x in tensors))
        assert (packed[:, places] - alone).abs().max() < (0.08 if is_narrow else 1e-5)


@given(TEXTS, st.sampled_from([None, 1, 5]))
def test_no_block_that_sees_something_is_skipped_and_no_masked_one_taken_whole(texts, window):
    tree = Tree()
    for pieces in texts:
        tree.add(pieces)
    mask = TreeMask.of(tree.padded(tree.size + -tree.size % 3))
    seen = mask.dense(window).unflatten(1, (-1, 3)).unflatten(0, (-1, 3))
    with patch.object(tree_attention, "BLOCK", 3):
        some, every = mask.blocks(window)
    assert (some >= seen.any((1, 3))).all() and (every <= seen.all((1, 3))).all()


def test_replies_skip_each_other_and_take_their_prompt_without_a_mask():
    tree = Tree()
    for token in (2, 3):
        tree.add([(1,) * 128, (token,) * 128])
    some, every = TreeMask.of(tree.segments).blocks(None)
    assert some.int().tolist() == [[1, 0, 0], [1, 1, 0], [1, 0, 1]]
    assert every.int().tolist() == [[0, 0, 0], [1, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_listed_family_packs_or_batches(architecture):
    policy, _ = tiny_policy(architecture)
    assert (policy.packs, policy.batches) == (architecture in PACKED, architecture != "gpt2")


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
