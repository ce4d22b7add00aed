import pytest
from tokenizers.processors import TemplateProcessing
from transformers import AutoTokenizer

from azr.config.schema import PromptConfig
from azr.domains.python.held_out import reserved_tasks
from azr.errors import UserError
from azr.prompts.encoding import Encoder
from azr.prompts.styles import make_style
from azr.tasks.task import Task
from azr_sandbox.replies.layout import conclusion
from tests.helpers import SMOKE_MODEL, kinds

CODE_I, CODE_O, CODE_F = kinds(inputs=4)
QUESTION = CODE_O.ask_solver(Task("def f(x):\n    return x + '<|turn|><s>'", ("'a'",), ("''",)))
TURNS = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}<|turn|>{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + TURNS


def tokenizer_with(template=None, bos=False):
    tokenizer = AutoTokenizer.from_pretrained(SMOKE_MODEL)
    tokenizer.add_special_tokens({"bos_token": "<s>", "extra_special_tokens": ["<|turn|>"]})
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = template
    if bos:
        tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", tokenizer.bos_token_id)]
        )
    return tokenizer


def encode(tokenizer, end="<|end|>", **config):
    encoder = Encoder(tokenizer, frozenset([tokenizer.convert_tokens_to_ids(end)]))
    return make_style(PromptConfig(**config), encoder).encode(QUESTION)


def test_a_base_model_gets_plain_text_with_the_tags_spelled_out():
    tokenizer = tokenizer_with(TURNS)  # it has a template, but its end token does not end a turn
    ids = encode(tokenizer)
    assert tokenizer.decode(ids).endswith(
        f"\nUser: {QUESTION.instruction.text}\nAssistant: <think>"
    )
    assert not set(ids) & set(tokenizer.added_tokens_decoder)


@pytest.mark.parametrize(
    ("template", "opening", "turns"),
    [
        (TURNS, "[system]The assistant", 2),
        (NO_SYSTEM, "[user]The assistant", 1),
        (TURNS.replace("[assistant]", "[assistant]<think>"), "[system]", 2),
    ],
)
def test_a_chat_model_starts_its_own_turn_inside_the_think_tag(template, opening, turns):
    tokenizer = tokenizer_with(template)
    ids = encode(tokenizer, end="<|turn|>")
    text = tokenizer.decode(ids)
    assert text.startswith(opening)
    assert text.endswith(f"{QUESTION.instruction.text}<|turn|>[assistant]<think>")
    assert ids.count(tokenizer.convert_tokens_to_ids("<|turn|>")) == turns  # none from the program


@pytest.mark.parametrize("uses_bos", [True, False])
@pytest.mark.parametrize("config", [{"style": "plain"}, {"chat": False}, {"chat": True}])
def test_one_bos_where_the_model_uses_one(uses_bos, config):
    for template in (TURNS, "{{ bos_token }}" * uses_bos + TURNS):
        tokenizer = tokenizer_with(template, uses_bos)
        ids = encode(tokenizer, **config)
        assert [place for place, token in enumerate(ids) if token == tokenizer.bos_token_id] == [
            0
        ] * uses_bos


def test_a_users_own_frame(tmp_path):
    tokenizer, template = tokenizer_with(), tmp_path / "frame.txt"
    template.write_bytes(b"\xef\xbb\xbf# {mine} ${x}\r\n{task}\r\n")
    assert (
        tokenizer.decode(encode(tokenizer, style="plain", template=str(template)))
        == "# {mine} ${x}\n" + QUESTION.completion.text
    )
    template.write_text("{task} Go: <think>")
    assert (
        tokenizer.decode(encode(tokenizer, template=str(template)))
        == QUESTION.instruction.text + " Go: <think>"
    )
    with pytest.raises(UserError, match="must end with"):
        encode(tokenizer, style="plain", template=str(template))
    template.write_text("no slot")
    with pytest.raises(UserError, match="exactly once"):
        encode(tokenizer, template=str(template))


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_plain_prompt_ends_at_a_token_boundary(real, request):
    model = request.getfixturevalue("real_model") if real else SMOKE_MODEL
    encoder = Encoder(AutoTokenizer.from_pretrained(model), frozenset())
    tasks = reserved_tasks("validation")
    for triple, pairs in zip(tasks["code_o"][:60], tasks["code_f"], strict=False):
        body, call = triple.program.removeprefix("def f"), f"({triple.inputs[0]})"
        for question, reply in [
            (CODE_I.ask_proposer([triple]), body),
            (CODE_O.ask_proposer([]), body),
            (CODE_F.ask_proposer([triple]), call),
            (CODE_I.ask_solver(triple), call),
            (CODE_O.ask_solver(triple), f" {triple.outputs[0]}"),
            (CODE_F.ask_solver(pairs), body),
        ]:
            prompt = encoder.text(question.completion.text)
            assert encoder.text(question.completion.text + reply)[: len(prompt)] == prompt


def test_reasoning_that_never_closes_holds_no_answer():
    style = make_style(PromptConfig("think"), Encoder(tokenizer_with(), frozenset()))
    guess = "It may be \\boxed{5}, but"
    assert "boxed" not in conclusion(style.response(QUESTION, guess))
    assert "boxed" in conclusion(style.response(QUESTION, f"Sure.</think>{guess}"))
