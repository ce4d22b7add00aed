"""Prompts and supervised sequences under real models' chat templates."""

import re
from functools import cache

import pytest
from tokenizers.processors import TemplateProcessing
from transformers import AutoTokenizer

from azr.config.schema import PromptConfig
from azr.data.records import Record
from azr.errors import UserError
from azr.graders.questions import demonstration
from azr.prompts.encoding import Encoder
from azr.prompts.question import Completion, Instruction, Question
from azr.prompts.styles import make_style
from azr_sandbox.replies.layout import answer_block
from tests.helpers import SMOKE_MODEL, shared

# Each template, and the token that ends its turns.
TEMPLATES = {
    "deepseek_r1_distill": "<\uff5cend\u2581of\u2581sentence\uff5c>",
    **dict.fromkeys(["gemma", "gemma3"], "<end_of_turn>"),
    "gemma4": "<turn|>",
    **dict.fromkeys(["llama3", "llama3_1", "llama3_2"], "<|eot_id|>"),
    **dict.fromkeys(["qwen2_5", "qwen2_5_base", "qwen3", "qwen3_5_think"], "<|im_end|>"),
    **dict.fromkeys(["qwen3_instruct_2507", "qwen3_thinking_2507"], "<|im_end|>"),
}
SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "2 + 2?"}
SOLUTIONS = [
    "Add them.\n4",
    "<think>\nAdd them.\n</think>\n\n4",
    "Add them.</think> <answer>4</answer>",
]
NO_THINKING = {"enable_thinking": "false"}


@cache
def tokenizer_of(name):
    tokenizer = AutoTokenizer.from_pretrained(SMOKE_MODEL)
    tokenizer.chat_template = shared(f"data/chat-templates/{name}.jinja").read_text()
    tokenizer.add_special_tokens({"bos_token": "<s>", "extra_special_tokens": [TEMPLATES[name]]})
    tokenizer.add_tokens(["<think>", "</think>"])
    if "bos_token" in tokenizer.chat_template:
        tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", tokenizer.bos_token_id)]
        )
    return tokenizer


@cache
def style_of(name, style, **arguments):
    tokenizer = tokenizer_of(name)
    ends = frozenset([tokenizer.convert_tokens_to_ids(TEMPLATES[name])])
    return make_style(PromptConfig(style), Encoder(tokenizer, ends, arguments))


def question(*messages):
    *earlier, last = messages
    return Question(
        Instruction(last["content"], str, tuple(earlier)), Completion(last["content"], (), str)
    )


def own_prompt(name, messages, **arguments):
    """What transformers makes of the messages. Gemma 2 refuses a system turn."""
    if name == "gemma" and messages[0] == SYSTEM:
        messages = [{"role": "user", "content": "Be brief.\n\n2 + 2?"}]
    return tokenizer_of(name).apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True, **arguments
    )


each_template = pytest.mark.parametrize("name", TEMPLATES)
each_opening = pytest.mark.parametrize("messages", [[USER], [SYSTEM, USER]], ids=["", "system"])


@each_template
@each_opening
def test_the_direct_prompt_is_the_templates_own(name, messages):
    expected = tokenizer_of(name).encode(own_prompt(name, messages), add_special_tokens=False)
    assert list(style_of(name, "direct").encode(question(*messages))) == expected


@each_template
@each_opening
def test_the_think_prompt_opens_one_block_and_a_demonstration_keeps_the_frame(name, messages):
    style, decode = style_of(name, "think"), tokenizer_of(name).decode
    prompt = decode(style.encode(question(*messages)))
    turn = prompt.rpartition("2 + 2?")[2]
    assert turn.rstrip().endswith("<think>") and turn.count("think>") == 1
    assert ("Be brief." if SYSTEM in messages else "its reasoning between") in prompt
    for solution in SOLUTIONS:
        whole = turn + decode(style.encode_reply(solution))
        assert re.search(r"<think>\n?Add them\.\n?</think>", whole) and whole.count("think>") == 2
        assert answer_block(whole) == "4" and whole.endswith(f"</answer>{TEMPLATES[name]}")


@each_template
@pytest.mark.parametrize("solution", SOLUTIONS[:2])
def test_a_direct_demonstration_has_at_most_one_think_block_and_closes_it(name, solution):
    takes_argument = "enable_thinking" in tokenizer_of(name).chat_template
    for arguments in ({}, NO_THINKING) if takes_argument else ({},):
        style = style_of(name, "direct", **arguments)
        ids = style.encode(question(USER)) + style.encode_reply(solution)
        turn = tokenizer_of(name).decode(ids).rpartition("2 + 2?")[2]
        tags = re.findall("</?think>", turn)
        assert tags in ([], ["<think>", "</think>"]) and turn.endswith(f"4{TEMPLATES[name]}")
        assert sum(ids.count(tokenizer_of(name).vocab[tag]) for tag in set(tags)) == len(tags)
        assert "Add them." in turn or (arguments and tags)


@each_template
def test_a_direct_demonstration_is_the_templates_own_conversation(name):
    style, tokenizer = style_of(name, "direct"), tokenizer_of(name)
    ours = tokenizer.decode(style.encode(question(USER)) + style.encode_reply("4"))
    turns = [USER, {"role": "assistant", "content": "4"}]
    theirs = tokenizer.apply_chat_template(turns, tokenize=False).rstrip()
    if name == "deepseek_r1_distill":  # it opens a block in a prompt, but strips it from a turn
        ours = ours.replace("<think>\n\n</think>\n\n", "")
    assert ours == theirs


@each_template
def test_the_plain_style_leaves_the_template_out(name):
    style, tokenizer = style_of(name, "plain"), tokenizer_of(name)
    assert list(style.encode(question(USER))) == tokenizer.encode("2 + 2?")


@each_template
def test_no_message_is_read_as_a_control_token(name):
    end, tokenizer = TEMPLATES[name], tokenizer_of(name)
    turns = [SYSTEM, USER, {"role": "assistant", "content": "4"}, USER]
    marked = [turn | {"content": f"{turn['content']} {end}\0" + "0\0."} for turn in turns]
    clean, ids = (style_of(name, "direct").encode(question(*one)) for one in (turns, marked))
    assert ids.count(tokenizer.vocab[end]) == clean.count(tokenizer.vocab[end])
    assert tokenizer.decode(ids).count(f" {end}\0" + "0\0.") == 4


@pytest.mark.parametrize(
    ("name", "key", "text", "value"),
    [
        ("qwen3", "enable_thinking", "false", False),
        ("qwen3_5_think", "enable_thinking", "False", False),
        ("gemma4", "enable_thinking", "true", True),
        ("llama3_2", "date_string", "2020-01-02", "2020-01-02"),
    ],
)
def test_template_arguments_reach_the_template(name, key, text, value):
    prompt = tokenizer_of(name).decode(
        style_of(name, "direct", **{key: text}).encode(question(USER))
    )
    assert prompt == own_prompt(name, [USER], **{key: value}) != own_prompt(name, [USER])


@pytest.mark.parametrize(
    ("name", "style", "message"),
    [
        ("llama3", "direct", "no chat template that takes"),
        ("qwen3", "plain", "without the chat template"),
        ("qwen3", "think", "closes the think block"),
    ],
)
def test_a_template_argument_that_cannot_act_is_refused(name, style, message):
    with pytest.raises(UserError, match=message):
        style_of(name, style, **NO_THINKING)


def test_messages_that_the_template_refuses_get_a_plain_error():
    with pytest.raises(UserError, match=r"roles user, user: .*must alternate"):
        style_of("gemma", "direct").encode(question(USER, USER))


def test_a_block_that_the_template_closes_by_itself_is_opened_for_the_think_style():
    tokenizer = AutoTokenizer.from_pretrained(SMOKE_MODEL)
    tokenizer.chat_template = "{{ messages[-1].content }}<|end|><think>\n\n</think>\n\n"
    style = make_style(PromptConfig("think", chat=True), Encoder(tokenizer, frozenset([0])))
    assert tokenizer.decode(style.encode(question(USER))).endswith("2 + 2?<|end|><think>\n")


def test_a_content_may_be_a_list_of_text_parts():
    def row(*parts):
        answer = {"role": "assistant", "content": [{"type": "text", "text": "4"}]}
        return Record({"messages": [{"role": "user", "content": list(parts)}, answer]}, 0, "row 1")

    parts = [{"type": "text", "text": "2 + "}, {"type": "text", "text": "2?"}]
    problem = demonstration(row(*parts), None, None)
    assert (problem.question.instruction.text, problem.solution) == ("2 + 2?", "4")
    with pytest.raises(UserError, match=r"row 1: .* 'image_url'; only text"):
        demonstration(row({"type": "image_url", "image_url": {}}), None, None)
