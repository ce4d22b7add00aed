"""Self-play: one wave of proposals, then one wave of answers, and a reward for each reply."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from azr.config.schema import Config
from azr.episode import Episode, Progress, Rollout, Sampler, derive_seed
from azr.errors import UserError
from azr.selfplay.buffer import DUPLICATE, REPEATED_SHAPE, RESERVED, Buffer
from azr.selfplay.metrics import measure
from azr.selfplay.proposing import Proposal, Proposer, explain_barren
from azr.selfplay.rewards import learnability, solve_rate, solver_reward
from azr.tasks.player import Attempt, Player, check_for_outage
from azr.tasks.task import Task


@dataclass
class _Problem:
    """A task as it is posed to the solver in one step."""

    buffer: Buffer
    group: str
    task: Task
    proposed_now: bool
    trained: list[Attempt] = field(default_factory=list)
    estimates: list[Attempt] = field(default_factory=list)


class SelfPlay:
    def __init__(
        self, config: Config, player: Player, buffers: Sequence[Buffer], progress: Progress
    ) -> None:
        self._config = config
        self._player = player
        self._buffers = buffers
        self._progress = progress
        self._proposer = Proposer(config, player, buffers)

    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        self._progress.phase("proposing")
        proposals = await self._proposer.propose(sampler, self._buffers, step)
        self._check_for_progress(proposals)

        self._progress.phase("solving")
        problems = [p for buffer in self._buffers for p in self._pose(buffer, proposals, step)]
        await asyncio.gather(*(self._solve(sampler, problem) for problem in problems))
        check_for_outage([attempt for p in problems for attempt in (*p.trained, *p.estimates)])
        return self._score(proposals, problems)

    def state_dict(self) -> dict[str, Any]:
        buffers = {buffer.kind.name: buffer.state_dict() for buffer in self._buffers}
        return {"buffers": buffers, "barren_steps": self._proposer.barren_waves}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for buffer in self._buffers:
            buffer.load_state_dict(state["buffers"][buffer.kind.name])
        self._proposer.barren_waves = state["barren_steps"]

    def _pose(self, buffer: Buffer, proposals: list[Proposal], step: int) -> list[_Problem]:
        """This step's proposals first, then older tasks to make up the number."""
        posed: tuple[str | None, ...] = (None,)
        if self._config.selfplay.rewards.repeat is None:  # then a repeat needs its solve rate too
            posed = (None, DUPLICATE, REPEATED_SHAPE)
        own = (p.task for p in proposals if p.buffer is buffer and p.task and p.refusal in posed)
        fresh = list(dict.fromkeys(own))
        prefix = f"solve/{buffer.kind.name}/{step}"
        random = Random(derive_seed(self._config.run.seed, prefix))
        older = buffer.draw(self._config.selfplay.solver.tasks - len(fresh), random, besides=fresh)
        return [
            _Problem(buffer, f"{prefix}/{n}", task, n < len(fresh))
            for n, task in enumerate(fresh + older)
        ]

    async def _solve(self, sampler: Sampler, problem: _Problem) -> None:
        solver = self._config.selfplay.solver
        samples = solver.samples + solver.estimates * problem.proposed_now
        seed = derive_seed(self._config.run.seed, problem.group)
        attempts = await self._player.solve(
            sampler, problem.buffer.kind, problem.task, samples, seed
        )
        problem.trained, problem.estimates = attempts[: solver.samples], attempts[solver.samples :]

    def _score(self, proposals: list[Proposal], problems: list[_Problem]) -> Rollout:
        rollout = Rollout([])
        rates = {(p.buffer, p.task): solve_rate(p.estimates or p.trained) for p in problems}
        for proposal in proposals:
            rate = rates.get((proposal.buffer, proposal.task)) if proposal.task else None
            reward = self._proposer_reward(proposal, rate)
            notes = {"refusal": proposal.refusal, "new": proposal.is_new, "solve_rate": rate}
            self._add(rollout, proposal.group, proposal.attempt, proposal.task, reward, notes)
        for problem in problems:
            for attempt in problem.trained:
                reward = solver_reward(attempt, self._config.selfplay.rewards)
                self._add(rollout, problem.group, attempt, problem.task, reward, {})
        estimates = [attempt for problem in problems for attempt in problem.estimates]
        rollout.metrics = measure(rollout.samples, estimates, proposals, self._buffers)
        return rollout

    def _proposer_reward(self, proposal: Proposal, rate: float | None) -> float | None:
        rewards = self._config.selfplay.rewards
        if proposal.task is None:
            return rewards.malformed if proposal.attempt.verdict.verdict == "invalid" else None
        if proposal.refusal in (DUPLICATE, REPEATED_SHAPE, RESERVED) and rewards.repeat is not None:
            return rewards.repeat
        if proposal.refusal not in (None, DUPLICATE, REPEATED_SHAPE):  # it cannot be posed
            return rewards.unlearnable
        return None if rate is None else learnability(rate, rewards)

    def _add(
        self,
        rollout: Rollout,
        group: str,
        attempt: Attempt,
        task: Task | None,
        reward: float | None,
        notes: dict[str, Any],
    ) -> None:
        role, kind, *_ = group.split("/")
        if reward is not None:
            weight = self._config.selfplay.proposer.weight if role == "propose" else 1.0
            rollout.episodes.append(
                Episode.from_reply(
                    attempt.prompt, attempt.reply, reward, group, f"{role}/{kind}", weight
                )
            )
        shown = task and {
            "program": task.program,
            "inputs": task.inputs,
            "outputs": task.outputs,
            "message": task.message,
        }
        rollout.samples.append(
            {
                "role": role,
                "kind": kind,
                "group": group,
                "reward": reward,
                "reply": attempt.reply.text,
                "tokens": len(attempt.reply.tokens),
                "task": shown,
            }
            | attempt.verdict.to_dict()
            | notes
        )

    def _check_for_progress(self, proposals: list[Proposal]) -> None:
        barren = self._proposer.barren_waves
        if not barren:
            return
        explanation = explain_barren(proposals, self._config)
        if barren >= self._config.selfplay.patience:
            raise UserError(f"The model made no valid proposal in {barren} steps: {explanation}")
        if barren == 1:
            self._progress.warn(f"The model made no valid proposal in this step: {explanation}")
