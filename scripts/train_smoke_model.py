"""Train the model of `experiment=smoke` from nothing: python scripts/train_smoke_model.py FOLDER

It learns both roles of each kind, in the plain style, from generator tasks alone. Held-out shapes
are left out. This takes about a quarter of an hour on one core.
"""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from random import Random

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from azr.config.schema import ProposerConfig, SelfPlayConfig
from azr.domains.python.generator import generate_tasks
from azr.domains.python.held_out import reserved_shapes
from azr.domains.python.shape import shape_of
from azr.tasks.registry import make_kinds
from azr.tasks.task import Task
from azr_sandbox import Sandbox

TASKS, STEPS, BATCH, LEARNING_RATE = 8000, 3500, 24, 3e-3
END = "<|end|>"
# Words, digits, runs of punctuation and indents are split apart, so prompts end between tokens.
PIECES = r" ?[A-Za-z_]+| ?\d| ?[^\sA-Za-z_\d]+|\n +|\s"

Example = tuple[str, str]  # a prompt, and the reply to learn


def make_examples(random: Random) -> Iterator[Example]:
    code_i, code_o, code_f = make_kinds(SelfPlayConfig(proposer=ProposerConfig(inputs=4)))
    with Sandbox() as sandbox:
        streams = (generate_tasks(code_f, sandbox, random, range(1, most + 1)) for most in (1, 2))
        tasks = [
            t
            for s in streams
            for t in islice(s, TASKS // 2)
            if shape_of(t.program) not in reserved_shapes()
        ]
    triples = [[Task(t.program, (given,), (output,)) for given, output in t.pairs] for t in tasks]
    for task, its_triples in zip(tasks, triples, strict=True):
        body = task.program.removeprefix("def f")
        for kind, triple in zip((code_i, code_o), its_triples, strict=False):
            shown = random.choice(triples)[:1]
            yield (
                kind.ask_proposer(shown).completion.text,
                f"{body}\n\nprint(f({triple.inputs[0]}))  #",
            )
        calls = "\nprint(f".join(f"({given}))" for given in task.inputs[1:])
        yield code_f.ask_proposer(its_triples[:1]).completion.text, f"{calls}\n\n"
        yield code_f.ask_solver(task).completion.text, f"{body}\n\nassert"
        yield code_i.ask_solver(its_triples[0]).completion.text, f"({task.inputs[0]})\n"
        for triple in its_triples[1:]:
            yield code_o.ask_solver(triple).completion.text, f" {triple.outputs[0]}\n"


def train_tokenizer(examples: list[Example]) -> PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(PIECES), "isolated"), as_bytes]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=768,
        special_tokens=[END],
        initial_alphabet=as_bytes.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(map("".join, examples), trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END, pad_token=END)


def batches(
    examples: list[tuple[list[int], list[int]]], random: Random
) -> Iterator[dict[str, torch.Tensor]]:
    """Examples of like length together, without end."""
    while True:
        random.shuffle(examples)
        examples.sort(key=lambda example: sum(map(len, example)) // 8)
        for start in random.sample(starts := range(0, len(examples), BATCH), len(starts)):
            chosen = examples[start : start + BATCH]
            width = max(len(prompt) + len(reply) for prompt, reply in chosen)
            ids = [(prompt + reply + [0] * width)[:width] for prompt, reply in chosen]
            labels = [
                ([-100] * len(prompt) + reply + [-100] * width)[:width] for prompt, reply in chosen
            ]
            yield {"input_ids": torch.tensor(ids), "labels": torch.tensor(labels)}


def main(folder: Path) -> None:
    random = Random(0)
    torch.manual_seed(0)
    examples = list(make_examples(random))
    tokenizer = train_tokenizer(examples)
    encoded = [(tokenizer.encode(prompt), tokenizer.encode(reply)) for prompt, reply in examples]
    config = LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=96, intermediate_size=256, num_hidden_layers=4,
        num_attention_heads=4, num_key_value_heads=2, max_position_embeddings=2048,
        tie_word_embeddings=True, bos_token_id=None, eos_token_id=0, pad_token_id=0,
    )  # fmt: skip
    model = LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(
        model.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, STEPS, pct_start=0.05, cycle_momentum=False
    )
    losses = []
    for step, batch in enumerate(islice(batches(encoded, random), STEPS), 1):
        loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.item())
        if step % 250 == 0:
            print(f"step {step}: loss {sum(losses[-250:]) / 250:.3f}", flush=True)
    model.bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
