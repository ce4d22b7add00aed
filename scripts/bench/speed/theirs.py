"""TRL's GRPOTrainer, without activation checkpointing, a reference model, logging or saving."""

import tempfile
import time
from random import Random
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, LogitsProcessorList, TrainerCallback
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from azr.model.hardware import keep_freed_memory
from scripts.bench.speed.limit import wait_for_device
from scripts.bench.speed.workload import LEARNING_RATE, Workload


def step(work: Workload, micro_batch: int, steps: int) -> dict[str, float]:
    """The figures of the last step."""
    keep_freed_memory()  # as azr does
    tokenizer: Any = AutoTokenizer.from_pretrained(work.model)
    model: Any = AutoModelForCausalLM.from_pretrained(work.model, dtype=torch.float32)
    figures: dict[str, float] = {}
    generate = model.generate

    def generate_fixed_lengths(input_ids: torch.Tensor, **options: Any) -> Any:
        lengths = torch.tensor([work.reply_length(last) for last in input_ids[:, -1].tolist()])
        lengths = lengths.to(input_ids.device)

        def end_on_time(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            is_last = lengths == ids.shape[1] - input_ids.shape[1] + 1
            scores[:, tokenizer.eos_token_id] = torch.where(is_last, 1e9, -torch.inf)
            return scores

        began = time.perf_counter()
        output = generate(input_ids, logits_processor=LogitsProcessorList([end_on_time]), **options)
        figures["sampling"] = time.perf_counter() - began
        return output

    def reward(prompts: list[str], completion_ids: list[list[int]], **_: Any) -> list[float | None]:
        figures["tokens"] = sum(map(len, [*completion_ids, *map(tokenizer.encode, prompts)]))
        return [Random(n).random() for n in range(len(prompts))]

    class Timer(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            self.began = time.perf_counter()

        def on_step_end(self, *_: Any, **__: Any) -> None:
            wait_for_device()
            figures["learning"] = time.perf_counter() - self.began - figures["sampling"]

    model.generate = generate_fixed_lengths
    rows = work.prompts * work.samples
    with tempfile.TemporaryDirectory() as folder:
        settings = GRPOConfig(
            output_dir=folder,
            use_cpu=not torch.cuda.is_available(),
            bf16=work.precision == "bfloat16",
            gradient_checkpointing=False,
            per_device_train_batch_size=micro_batch,
            gradient_accumulation_steps=rows // micro_batch,
            num_generations=max(2, work.samples),
            max_completion_length=2 * work.reply_tokens,
            learning_rate=LEARNING_RATE,
            beta=0.0,
            max_steps=steps,
            report_to=[],
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
        )
        data = Dataset.from_dict({"prompt": work.texts(tokenizer)})
        trainer: Any = GRPOTrainer(
            model,
            reward,
            settings,
            data,
            processing_class=tokenizer,
            callbacks=[Timer()],
        )
        if work.samples == 1:  # it refuses groups of one, so each pair gets two different prompts
            trainer._get_train_sampler = lambda *_: list(range(rows)) * (rows // micro_batch)
        trainer.train()
    return figures
