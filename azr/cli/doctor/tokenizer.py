"""Traps in a model's tokenizer, which spoil a run without any error."""

from collections.abc import Iterator
from dataclasses import replace

from torch.nn.functional import cosine_similarity

from azr.cli.doctor.finding import Finding
from azr.config.schema import Config
from azr.model.policy import Policy
from azr.model.vocabulary import Vocabulary
from azr.prompts.encoding import THINK_TAGS, Encoder
from azr.prompts.styles import make_style

_TOPIC = "tokenizer"


def examine_tokenizer(config: Config) -> Iterator[Finding]:
    vocabulary = Vocabulary.load(config.model)
    encoder = Encoder(vocabulary.tokenizer, vocabulary.end_tokens, config.prompt.template_args)
    style = make_style(config.prompt, encoder)
    traps = list(_traps(config, vocabulary, encoder, style.name, style.settings["chat"]))
    ends = ", ".join(encoder.decode([token]) for token in sorted(vocabulary.end_tokens))
    frame = "in the chat template" if style.settings["chat"] else "with no chat template"
    yield from traps or [
        Finding.of(_TOPIC, f"The {style.name} style {frame}. {ends} ends a reply.")
    ]


def _traps(
    config: Config, vocabulary: Vocabulary, encoder: Encoder, style: str, chat: bool
) -> Iterator[Finding]:
    if not vocabulary.end_tokens:
        yield Finding.of(_TOPIC, "The model names no end token.", "Set model.end_tokens=TOKEN.")
    if style in ("plain", "trace") or config.prompt.chat is False:
        return
    if not encoder.has_chat_template:
        remedy = "If it is a base model, say so with prompt.chat=false, or try prompt.style=plain."
        yield Finding.of(_TOPIC, "There is no chat template, so prompts are bare text.", remedy)
    elif not encoder.is_chat_model:
        closing = encoder.decode(encoder.turn_closing[:1])
        yield Finding.of(
            _TOPIC,
            f"The chat template closes a turn with {closing!r}, which is not an end token.",
            f"For a chat model set 'model.end_tokens={closing}', for a base one prompt.chat=false.",
        )
    if chat and style == "think" and _has_untrained_think_tokens(config, vocabulary):
        remedy = "Set prompt.chat=false, which spells them out."
        yield Finding.of(_TOPIC, "The tokens for <think> and </think> look untrained.", remedy)


def _has_untrained_think_tokens(config: Config, vocabulary: Vocabulary) -> bool:
    """Whether the think tags' embeddings are tiny or nearly equal, as untrained ones are."""
    tokens = [vocabulary.tokenizer.get_vocab().get(tag) for tag in THINK_TAGS]
    if None in tokens:
        return False
    model = Policy.load(replace(config.model, device="cpu", precision="float32")).model
    table = model.get_output_embeddings().weight.detach()
    opening, closing = table[tokens].float()
    usual = table[: vocabulary.size : 10].float().norm(dim=1).median()
    return bool(closing.norm() < 0.1 * usual or cosine_similarity(opening, closing, 0) > 0.98)
