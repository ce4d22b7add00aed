"""RL on a data set: several samples for each prompt, and a reward for each."""

import asyncio
from statistics import fmean
from typing import Any

from azr.envs.rows import Batches, read_rows, within_length
from azr.envs.setup import Setup
from azr.episode import Environment, Episode, Rollout, Sampler
from azr.problems.problem import Problem
from azr.problems.questions import question_problems


class DatasetRL(Environment):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._config = config = setup.config.dataset
        records = read_rows(config, "dataset")
        problems = question_problems(records, config.grader, "dataset.grader", config.prompt_field)
        problems = within_length(problems, self._excess, config, "dataset", setup.progress)
        self._batches = Batches(problems, config, setup.config.run.seed)

    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        self._setup.progress.phase("answering")
        groups = await asyncio.gather(
            *(
                self._answer(sampler, problem, f"dataset/{step}/{number}")
                for number, problem in enumerate(self._batches.at(step))
            )
        )
        episodes, samples = map(
            list, zip(*(pair for group in groups for pair in group), strict=True)
        )
        shares = {
            name: fmean(s[name] for s in samples) for name in ("reward", "correct", "cut_off")
        }
        shares["unparsed"] = fmean(sample["score"] is None for sample in samples)
        metrics = {f"dataset/{name}": share for name, share in shares.items()}
        return Rollout(
            episodes, metrics | {"dataset/epochs": self._batches.epochs_after(step)}, samples
        )

    async def _answer(
        self, sampler: Sampler, problem: Problem, group: str
    ) -> list[tuple[Episode, dict[str, Any]]]:
        config, style = self._config, self._setup.prompter.style
        request = self._setup.request(problem.question, config.samples, config.max_tokens, group)
        replies = await sampler.submit(request)
        responses = [style.response(problem.question, reply.text) for reply in replies]
        scores = await problem.score_all(
            responses, [reply.truncated for reply in replies], self._setup.graders
        )
        answered = []
        for reply, response, score in zip(replies, responses, scores, strict=True):
            reward = config.wrong + (config.right - config.wrong) * (score or 0)
            solved = (score or 0) >= 1
            episode = Episode.from_reply(request.prompt, reply, reward, group, solved=solved)
            sample = {
                "group": group,
                "row": problem.place,
                "question": problem.question.think.text,
                "reply": response,
                "score": None if score is None else float(score),
                "reward": reward,
                "correct": solved,
                "cut_off": reply.truncated,
            }
            answered.append((episode, sample))
        return answered

    def _excess(self, problem: Problem) -> str | None:
        prompter = self._setup.prompter
        tokens = len(prompter.style.encode(problem.question))
        most = prompter.longest_prompt(self._setup.config.prompt.max_tokens)
        if tokens > most:
            return f"its prompt has {tokens} tokens, and prompt.max_tokens allows {most}"
        return None
