"""`retention`: how often a model goes on as its starting model did, in ordinary chat and text.

The starting model replies to each prompt once. A problem is a prompt with the beginning of that
reply, and its answer is the reply's next token. So the starting model itself scores about 100%.
"""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from azr.data.files import read_json, write_json
from azr.errors import UserError
from azr.graders.problem import Problem
from azr.prompts.encoding import Encoder
from azr.prompts.question import Completion, Instruction, Question
from azr.types import Request, Sampler

RETENTION, REPLIES_FILE, REPLIES_FORMAT = "retention", "retention.json", 1
_REPLY_TOKENS, _STRIDE = 32, 4

_CHAT = """
What is the capital of Portugal, and what is it known for?
Suggest a name for a small bakery, and say why it fits.
How do I get a red wine stain out of a cotton shirt?
Explain to a child why the sky is blue.
Write a short note to my neighbour to thank her for watering my plants.
What should I pack for a weekend of hiking in autumn?
I feel nervous before a job interview. What can I do?
Give me a simple recipe with rice and eggs.
What is the difference between a virus and a bacterium?
Translate "good morning, how are you?" into French.
Tell me a story about a fox who was afraid of the dark.
Why did people build canals before there were railways?
Recommend a book for someone who likes the sea.
Hello! How is your day going?
Rewrite this more politely: send me the report now.
What are three ways to save money on groceries?
Who painted the ceiling of the Sistine Chapel?
My laptop will not turn on. What should I try first?
Is it better to run in the morning or in the evening?
Write two lines of verse about the first snow.
Summarise the rules of chess in a few sentences.
How do bees make honey?
What does a mortgage broker do?
Plan a birthday party for a girl who is turning six.
"""
_TEXT = """
The old lighthouse stood at the end of the pier, and every evening
Photosynthesis is the process by which
Dear Mr. Alvarez, I am writing to ask whether
To prepare the soup, first chop the onions and
In the nineteenth century, the growth of cities led to
The match was decided in the last minute, when
One advantage of travelling by train is that
She opened the letter slowly, because
The committee met on Tuesday to discuss
A healthy night's sleep depends on
When the river floods in spring, the farmers
The museum's new exhibition brings together
Interest rates affect households in several ways. First,
Learning a musical instrument as an adult
Volcanoes form where
Our hotel was close to the harbour, and the room
"""

Replies = list[dict[str, Any]]


async def record_replies(sampler: Sampler, encoder: Encoder, context_tokens: int) -> Replies:
    """Have the starting model reply greedily. One without a chat template gets only the texts."""
    prompts = {f"text/{n}": encoder.text(text) for n, text in enumerate(_lines(_TEXT))}
    for number, text in enumerate(_lines(_CHAT) if encoder.is_chat_model else ()):
        message = {"role": "user", "content": text}
        prompts[f"chat/{number}"] = encoder.chat([message], None, thinking=False)
    prompts = {id: p for id, p in prompts.items() if len(p) + _REPLY_TOKENS <= context_tokens}
    requests = (Request(prompt, 1, _REPLY_TOKENS, 0, 0.0, 1.0, ()) for prompt in prompts.values())
    replies = await asyncio.gather(*map(sampler.submit, requests))
    return [
        {"id": id, "text": encoder.decode(prompt), "prompt": prompt}
        | {"reply": encoder.without_end(reply.tokens)}
        for (id, prompt), (reply,) in zip(prompts.items(), replies, strict=True)
    ]


def write_replies(file: Path, replies: Replies) -> None:
    write_json(file, {"format": REPLIES_FORMAT, "replies": replies})


def read_replies(file: Path) -> Replies:
    stored = read_json(file)
    if stored.get("format") != REPLIES_FORMAT:
        raise UserError(f"{file} is damaged, or was written by a newer azr.")
    return list(stored["replies"])


def problems(replies: Replies, encoder: Encoder) -> list[Problem]:
    """Return the problems, in an order in which the first few cover all prompts."""
    if any(encoder.decode(row["prompt"]) != row["text"] for row in replies):
        raise UserError("retention needs a model with the tokenizer of its starting model.")
    # The places differ from prompt to prompt, and include the first token of some replies.
    made = [
        _problem(row, cut, encoder)
        for stretch in range(0, _REPLY_TOKENS, _STRIDE)
        for number, row in enumerate(replies)
        if (cut := stretch + number % _STRIDE) < len(row["reply"])
        and encoder.decode(row["reply"][cut : cut + 1]).strip()
    ]
    if not made:
        raise UserError("retention has no problems, since the starting model's replies are blank.")
    return made


def _problem(row: dict[str, Any], cut: int, encoder: Encoder) -> Problem:
    tokens = (*row["prompt"], *row["reply"][:cut])
    text, following = encoder.decode(tokens), encoder.decode(row["reply"][cut : cut + 1])
    return Problem(
        f"{row['id']}/{cut}",
        f"retention {row['id']}",
        Question(Instruction(text, str), Completion(text, (), str)),
        lambda response, _: response == following,
        kind=row["id"].partition("/")[0],
        task=(text, following),
        tokens=tokens,
    )


def _lines(text: str) -> Sequence[str]:
    return text.strip().splitlines()
