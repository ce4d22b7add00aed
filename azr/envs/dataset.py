"""RL on a data set: several samples for each prompt, perhaps with tools or a hint, and rewards."""

import asyncio
import re
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from azr.envs.rows import Batches, read_rows, within_length
from azr.envs.setup import Setup
from azr.envs.tools.toolbox import ANSWER
from azr.envs.tools.turns import ToolSampler, shaped
from azr.errors import RunError, is_outage
from azr.graders.problem import Problem
from azr.graders.questions import question_problems, worked_answer
from azr.prompts.hints import Hint, HintCurriculum, revealed
from azr.types import Environment, Episode, Metrics, Reply, Rollout, Sampler, Tokens

_PIECES = {"words": r"\s*\S+", "lines": r"\s*[^\n]+"}


@dataclass(frozen=True)
class _Answer:
    """One sampled reply to a problem, with its score."""

    problem: Problem
    group: str
    prompt: Tokens
    reply: Reply
    response: str
    score: float | None  # None: it holds no answer


class DatasetRL(Environment):
    """Samples several replies to each row of a data set, and rewards them by its grader."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._config = config = setup.config.dataset
        self._hints = HintCurriculum(setup.config)
        records = read_rows(config, "dataset")
        problems = question_problems(records, config.grader, "dataset.grader", config.prompt_field)
        if self._hints:
            field = setup.config.hints.rationale_field
            problems = [
                replace(problem, solution=worked_answer(record, field))
                for problem, record in zip(problems, records, strict=True)
            ]
        problems = list(map(setup.tools.introduce, problems))
        problems = within_length(problems, self._excess, config, "dataset", setup.progress)
        self._batches = Batches(problems, config, setup.config.run.seed)
        self._checked_rows: set[str] = set()

    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        self._setup.progress.phase("answering")
        sampler = ToolSampler(sampler, self._setup.tools) if self._setup.tools else sampler
        batch = {f"dataset/{step}/{n}": p for n, p in enumerate(self._batches.at(step))}
        hints = {
            group: self._hints.draw(problem.digest, group, step)
            for group, problem in batch.items()
            if self._hints
        }
        groups = await asyncio.gather(
            *(self._answer(sampler, p, group, hints.get(group)) for group, p in batch.items())
        )
        faults = [a.reply.fault for group in groups for a in group if a.reply.fault]
        _check_for_outage(faults, sum(map(len, groups)))
        groups = [[answer for answer in group if not answer.reply.fault] for group in groups]
        groups = [group for group in groups if group]

        rollout = Rollout([])
        for group in groups:
            for answer in group:
                self._reward(rollout, answer)
        rollout.metrics = _measure(rollout.samples)
        rollout.metrics["dataset/epochs"] = self._batches.epochs_after(step)
        rollout.metrics |= self._hints.learn(
            [(hints[g[0].group], fmean(a.score or 0 for a in g)) for g in groups if hints]
        )
        if self._setup.tools:
            rollout.metrics["tools/faults"] = len(faults)
        if faults:
            self._setup.progress.warn(f"{faults[0]}. {len(faults)} episode(s) are left out.")
        return rollout

    def state_dict(self) -> dict[str, Any]:
        return {"hints": self._hints.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._hints.load_state_dict(state["hints"])

    async def _answer(
        self, sampler: Sampler, problem: Problem, group: str, hint: Hint | None
    ) -> list[_Answer]:
        config, prompts = self._config, self._setup.prompts
        if hint:
            start = self._start_of(problem.solution or "", hint.portion)
            problem = replace(problem, question=prompts.with_hint(problem.question, start))
        request = self._setup.request(problem.question, config.samples, config.max_tokens, group)
        replies = await sampler.submit(request)
        await self._check_gold(problem)
        responses = [prompts.style.response(problem.question, reply.text) for reply in replies]
        scores = await problem.score_all(
            responses, [reply.truncated for reply in replies], self._setup.graders
        )
        parts = zip(replies, responses, scores, strict=True)
        return [_Answer(problem, group, request.prompt, *part) for part in parts]

    async def _check_gold(self, problem: Problem) -> None:
        """Warn of an unparsable gold answer, at a row's first use so as not to delay the start."""
        if problem.place in self._checked_rows:
            return
        self._checked_rows.add(problem.place)
        if await problem.has_unparsed_gold(self._setup.graders):
            self._setup.progress.warn(
                f"{problem.place}: the gold answer {problem.math_golds[0]!r:.80} cannot be parsed, "
                "so only the same spelling earns a reward."
            )

    def _start_of(self, solution: str, portion: float) -> str:
        encoder, unit = self._setup.prompts.style.encoder, self._setup.config.hints.cut_at
        if unit == "tokens":
            return encoder.decode(revealed(encoder.continuation(solution), portion))
        return "".join(revealed(re.findall(_PIECES[unit], solution), portion))

    def _reward(self, rollout: Rollout, answer: _Answer) -> None:
        config, problem, reply = self._config, answer.problem, answer.reply
        score = float(answer.score or 0)
        solved = score >= 1
        if reply.turns:
            opening, shaping = self._setup.prompts.style.opening, self._setup.tools.config.shaping
            score = shaped(score, reply.turns, problem.answers, opening, shaping)
        reward = config.wrong + (config.right - config.wrong) * score
        rollout.episodes.append(
            Episode.from_reply(answer.prompt, reply, reward, answer.group, solved=solved)
        )
        sample = {
            "group": answer.group,
            "row": problem.place,
            "question": problem.question.instruction.text,
            "task_id": problem.id,
            "prompt": self._setup.prompts.style.encoder.decode(answer.prompt),
            "reply": answer.response,
            "score": None if answer.score is None else float(answer.score),
            "reward": reward,
            "correct": solved,
            "cut_off": reply.truncated,
            "tokens": rollout.episodes[-1].trained_tokens,
        }
        extras = {"hint": problem.question.hint, "turns": list(map(vars, reply.turns))}
        rollout.samples.append(sample | {name: part for name, part in extras.items() if part})

    def _excess(self, problem: Problem) -> str | None:
        """Say by how much the problem's prompt is too long, or return None if it fits."""
        prompts = self._setup.prompts
        tokens = len(prompts.style.encode(problem.question))
        most = prompts.max_prompt_tokens
        if tokens > most:
            return f"its prompt has {tokens} tokens, and prompt.max_tokens allows {most}"
        return None


def _check_for_outage(faults: list[str], episodes: int) -> None:
    """Stop if tools failed in so many episodes that the rest would be a batch that avoids them."""
    if is_outage(len(faults), episodes):
        raise RunError(
            f"{faults[0]}, in {len(faults)} of {episodes} episodes. Mend the tool or raise "
            "tools.retries. The same command then resumes the run."
        )


def _measure(samples: list[dict[str, Any]]) -> Metrics:
    metrics = {
        f"dataset/{name}": fmean(sample[name] for sample in samples)
        for name in ("reward", "correct", "cut_off", "tokens")
    }
    metrics["dataset/unparsed"] = fmean(sample["score"] is None for sample in samples)
    if plays := [[turn["action"] for turn in s["turns"]] for s in samples if "turns" in s]:
        metrics["tools/calls"] = fmean(sum(a not in (None, ANSWER) for a in p) for p in plays)
        metrics["tools/invalid_turns"] = fmean(play.count(None) for play in plays)
    return metrics
