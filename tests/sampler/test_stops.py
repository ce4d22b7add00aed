"""The cheap stop check against decoding after every token."""

from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, normalizers
from transformers import PreTrainedTokenizerFast

from azr.model.vocabulary import Vocabulary
from azr.sampler.stops import Stops
from tests.scripted import VOCABULARY


def like_sentencepiece():
    """It drops a text's first space, and spells rare characters in bytes."""
    pieces = [*(f"<0x{n:02X}>" for n in range(256)), *"▁def)#>", "de", "def", "▁▁", "▁def", "▁#"]
    merges = [("d", "e"), ("de", "f"), ("▁", "def"), ("▁", "#"), ("▁", "▁")]
    ids = {piece: n for n, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return Vocabulary(
        PreTrainedTokenizerFast(tokenizer_object=tokenizer), frozenset(), len(ids), 99
    )


PARTS = st.lists(
    st.sampled_from(["\n", " ", "def", ")", "#", ">", "é", "。"]), min_size=1, max_size=30
)
STOPS = st.lists(st.sampled_from(["\n\n", "\ndef ", ")  #", "#>", "é", "é。", ") "]), max_size=2)


@pytest.mark.parametrize("vocabulary", [VOCABULARY, like_sentencepiece()], ids=["bytes", "pieces"])
@given(PARTS, STOPS)
def test_a_reply_ends_at_the_first_token_that_completes_a_stop_string(vocabulary, parts, stops):
    tokens = vocabulary.tokenizer.encode("".join(parts), add_special_tokens=False)
    texts = {n: vocabulary.decode(tokens[:n]) for n in range(1, len(tokens) + 1)}
    expected = next((n for n, text in texts.items() if any(s in text for s in stops)), None)
    assert Stops(vocabulary, tuple(stops)).first_end(tokens, 0) == expected


def test_the_tokenizer_runs_only_for_new_tokens_and_those_that_could_end_a_stop_string():
    tokens = VOCABULARY.tokenizer.encode("def f(x):\n    return [x + 1, x]\n") * 200
    stops = Stops(VOCABULARY, ("</answer>",))
    with patch.object(Vocabulary, "decode", autospec=True, side_effect=Vocabulary.decode) as decode:
        assert stops.first_end(tokens, 0) is None
    assert decode.call_count == len(set(tokens))
