"""Small tokenizers of the kinds that transformers mislabels, or that change a text's start."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer, LlamaTokenizer, TokenizersBackend

from azr.config.schema import ModelConfig, PromptConfig
from azr.errors import UserError
from azr.model.policy import Policy
from azr.model.vocabulary import Vocabulary
from azr.prompts.encoding import Encoder
from azr.prompts.question import Completion, Instruction, Question
from azr.prompts.styles import make_style
from azr.sampler.engine import SampleInFlight
from azr.types import Request
from tests.tiny import TOKENIZER, tiny_config, tiny_folder

CODE = "def f(a):\n    return a"
SPECIAL = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}


def relabel(folder, **settings):
    file = folder / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def test_a_byte_level_tokenizer_labelled_as_llamas_is_loaded_and_exported_rightly(tmp_path):
    source = tiny_folder(tmp_path / "source")
    labels = {"bos_token": TOKENIZER.eos_token, "add_bos_token": True, "unk_token": None}
    relabel(tmp_path / "source", tokenizer_class="LlamaTokenizerFast", **labels)
    right = [TOKENIZER.eos_token_id, *TOKENIZER.encode(CODE)]
    assert AutoTokenizer.from_pretrained(source).encode(CODE)[1:] != right[1:]
    policy = Policy.load(ModelConfig(source, device="cpu", precision="float32"))
    assert policy.vocabulary.tokenizer.encode(CODE) == right
    policy.export(tmp_path / "model")
    exported = AutoTokenizer.from_pretrained(tmp_path / "model")
    assert exported.encode(CODE) == right and exported.decode(right[1:]) == CODE


@pytest.mark.parametrize("fault", ["lower case", "no files"])
def test_a_tokenizer_that_changes_code_is_refused(tmp_path, fault):
    tiny_config("llama").save_pretrained(tmp_path)
    if fault == "lower case":
        backend = Tokenizer.from_str(TOKENIZER.backend_tokenizer.to_str())
        backend.normalizer = normalizers.Lowercase()
        TokenizersBackend(tokenizer_object=backend).save_pretrained(tmp_path)
    with pytest.raises(UserError, match="tokenizer"):
        Vocabulary.load(ModelConfig(str(tmp_path)))


def with_first_space(how):
    """A vocabulary that puts a space before every text, in each of the ways that there are."""
    pieces = [*SPECIAL.values(), *(f"<0x{n:02X}>" for n in range(256)), *"▁ab", "▁a", "▁▁", "ab"]
    ids, merges = {p: n for n, p in enumerate(pieces)}, [("▁", "a"), ("▁", "▁"), ("a", "b")]
    tokenizer = LlamaTokenizer(ids, merges, add_bos_token=True)
    if how == "normalizer":
        backend = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        backend.normalizer = normalizers.Sequence(steps)
        backend.decoder = tokenizer.backend_tokenizer.decoder
        tokenizer = TokenizersBackend(tokenizer_object=backend, add_bos_token=True, **SPECIAL)
    elif how == "bytes":
        backend = Tokenizer.from_str(TOKENIZER.backend_tokenizer.to_str())
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        backend.decoder = decoders.ByteLevel()
        tokenizer = TokenizersBackend(tokenizer_object=backend, **SPECIAL)
    return Vocabulary(tokenizer, frozenset([tokenizer.eos_token_id]), len(tokenizer), 99)


@pytest.fixture(scope="module", params=["metaspace", "normalizer", "bytes"])
def encoding(request):
    vocabulary = with_first_space(request.param)
    return vocabulary, Encoder(vocabulary.tokenizer, vocabulary.end_tokens)


@given(st.text("ab (\né"))
def test_a_label_and_a_reply_read_as_they_do_after_their_prompt(encoding, text):
    vocabulary, encoder = encoding
    prompt, decode = encoder.text("a("), vocabulary.tokenizer.decode
    for tokens in (encoder.continuation(text), encoder.reply(text, chat=False)[:-1]):
        assert decode([*prompt, *tokens]) == decode(prompt) + text
        assert vocabulary.decode(tokens) == encoder.decode(tokens) == text


@pytest.mark.parametrize(("stop", "text"), [((), "    a b"), (("    a",), "    a")])
def test_a_reply_keeps_its_first_space_and_a_stop_string_sees_it(encoding, stop, text):
    vocabulary, encoder = encoding
    tokens = encoder.continuation("    a b")
    (sample,) = SampleInFlight.all_of(0, Request(encoder.text("a\n"), 1, 99, 0, stop=stop))
    sample.extend(tokens, [0.0] * len(tokens), 0, vocabulary)
    ((_, (reply,)),) = sample.finish(vocabulary)
    assert (reply.text, reply.truncated) == (text, not stop)


def test_a_chat_and_its_label_are_spaced_as_the_template_has_them():
    tokenizer = with_first_space("metaspace").tokenizer
    tokenizer.chat_template = (
        "{% for m in messages %}{% if m.role == 'user' %}[Q] {{ m.content }} [A]"
        "{% else %} {{ m.content }}</s>{% endif %}{% endfor %}"
    )
    encoder = Encoder(tokenizer, frozenset([tokenizer.eos_token_id]))
    style = make_style(PromptConfig(style="direct"), encoder)
    question = Question(Instruction("a<s>b", str), Completion("", (), str))
    tokens = style.encode(question) + style.encode_reply("ab")
    assert tokenizer.decode(tokens) == "<s> [Q] a<s>b [A] ab</s>"
