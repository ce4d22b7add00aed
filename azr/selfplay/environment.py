"""Self-play: one wave of proposals, then one wave of answers, and a reward for each reply."""

from collections import Counter
from typing import Any

from azr.config.schema import Config
from azr.episode import Environment, Episode, Progress, Rollout, Sampler, derive_seed
from azr.errors import UserError
from azr.selfplay.bootstrap import bootstrap
from azr.selfplay.buffer import Buffer
from azr.selfplay.intrinsic import Intrinsic
from azr.selfplay.metrics import describe, measure
from azr.selfplay.proposing import Proposal, Proposer, explain_barren
from azr.selfplay.rewards import less_help, proposer_reward, solver_reward
from azr.selfplay.seeds import fill_buffers
from azr.selfplay.solving import Posed, Solver
from azr.selfplay.variants import Varier
from azr.tasks.player import Attempt, Player
from azr.tasks.prompter import Prompter
from azr.tasks.registry import make_kinds
from azr_sandbox.rows import Verifier


class SelfPlay(Environment):
    def __init__(
        self, config: Config, prompter: Prompter, verifier: Verifier, progress: Progress
    ) -> None:
        self._config = config
        self._rules = config.selfplay
        self._progress = progress
        self._player = Player(config, prompter, verifier)
        kinds = make_kinds(self._rules)
        self.buffers = [Buffer(kind, self._rules.buffer, verifier) for kind in kinds]
        self._proposer = Proposer(config, self._player, self.buffers)
        self._solver = Solver(config, self._player, self.buffers)
        self._intrinsic = Intrinsic(self._rules.intrinsic, config.algorithm.staleness)
        self._is_resuming = False

    async def prepare(self, sampler: Sampler) -> None:
        self._progress.phase("seeding")
        fill_buffers(self.buffers, self._rules, self._player, self._progress)
        size = self._rules.model_seeds
        await bootstrap(self._config, self._player, sampler, self.buffers, size, self._progress)
        for buffer in self.buffers:
            for task in buffer:
                self._intrinsic.note(buffer.kind, task)

    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        if self._is_resuming:
            self._forget_from(step)
        seed = derive_seed(self._config.run.seed, "variants", step)
        varier, proposals = Varier(self.buffers, self._player.verifier, seed), []
        if step > self._rules.solver.warmup_steps:
            self._progress.phase("proposing")
            asked = [self.buffers[self._rules.kinds.index(k)] for k in self._rules.proposed_kinds]
            proposals = await self._proposer.propose(sampler, asked, step, str(step), varier)
            self._check_for_progress(proposals)

        self._progress.phase("solving")
        posed = await self._solver.solve(sampler, proposals, step, varier)

        for kind in self._solver.labels.take_starved_kinds():
            self._progress.warn(
                f"{kind} gets no labels: the kind gives no right reply for this prompt style, or "
                "its replies are longer than selfplay.solver.max_tokens."
            )

        rollout = Rollout([])
        self._reward_proposer(rollout, proposals, posed)
        self._reward_solver(rollout, posed)
        rollout.metrics = measure(rollout.samples, proposals, posed, self.buffers)
        hinted = [(one.hint, one.solve_rate or 0) for one in posed if one.hint]
        rollout.metrics |= self._solver.hints.learn(hinted)
        if self._rules.labels.weight and self._player.prompter.style.reasons:
            rollout.metrics["solve/label_weight"] = self._solver.labels.weight
        return rollout

    def state_dict(self) -> dict[str, Any]:
        return {
            "buffers": {buffer.kind.name: buffer.state_dict() for buffer in self.buffers},
            "shapes": {buffer.kind.name: dict(buffer.novelty.shapes) for buffer in self.buffers},
            "answer_counts": self._intrinsic.counts.state_dict(),
            "recent_answers": self._intrinsic.counts.recent(),
            "hints": self._solver.hints.state_dict(),
            "labels": self._solver.labels.state_dict(),
            "barren_steps": self._proposer.barren_waves,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for buffer in self.buffers:
            buffer.load_state_dict(state["buffers"][buffer.kind.name])
            # The first release's shapes ignored less, so those of its tasks are counted anew.
            buffer.novelty.shapes |= Counter(state["shapes"][buffer.kind.name])
        self._intrinsic.counts.load_state_dict(
            state["answer_counts"], state.get("recent_answers", [])
        )
        self._solver.hints.load_state_dict(state["hints"])
        if "labels" in state:  # the first release's checkpoints have none
            self._solver.labels.load_state_dict(state["labels"])
        self._proposer.barren_waves = state["barren_steps"]
        self._is_resuming = True

    def _forget_from(self, step: int) -> None:
        """A checkpoint holds what the rollouts that ran ahead had proposed. They are made again."""
        self._is_resuming = False
        self._intrinsic.counts.forget_from(step)
        for buffer in self.buffers:
            buffer.forget_from(step)

    def _reward_proposer(
        self, rollout: Rollout, proposals: list[Proposal], posed: list[Posed]
    ) -> None:
        style = self._player.prompter.style
        rates = {(p.buffer, p.task): p.solve_rate for p in posed}
        for proposal in proposals:
            kind, task, attempt = proposal.buffer.kind, proposal.task, proposal.attempt
            rate = rates.get((proposal.buffer, task)) if task else None
            raw = self._intrinsic.measure(kind, task, proposal.examples) if task else {}
            reward = proposer_reward(proposal, rate, self._rules.rewards, self._intrinsic, raw)
            reward = less_help(reward, attempt, self._rules.cold_start)
            proposal.unstore_unless_wanted(rates, self._rules.buffer.keep)
            if reward is not None and (weight := self._rules.proposer.weight):
                rollout.episodes.append(_episode(attempt, reward, proposal.group, weight=weight))
            notes = {"refusal": proposal.refusal, "new": proposal.is_new, "solve_rate": rate}
            notes |= {"guess_rate": proposal.guess_rate, "guessable": proposal.is_guessable(rate)}
            sample = describe(proposal.group, attempt, task, reward, style)
            rollout.samples.append(sample | notes | {"intrinsic": raw})
        for proposal in proposals:  # only now, so that the order of proposals changes no reward
            if proposal.task:
                self._intrinsic.note(proposal.buffer.kind, proposal.task)

    def _reward_solver(self, rollout: Rollout, posed: list[Posed]) -> None:
        style = self._player.prompter.style
        for one in posed:
            rollout.episodes += one.labels
            for attempt in one.trained:
                reward = solver_reward(attempt, self._rules.rewards)
                reward = less_help(reward, attempt, self._rules.cold_start)
                if reward is not None:
                    solved = attempt.credit >= 1
                    rollout.episodes.append(_episode(attempt, reward, one.group, solved=solved))
                notes = {
                    "correct": None if reward is None else attempt.credit >= 1,
                    "response": style.response(one.question, attempt.reply.text),
                }
                hint = {"hint": one.question.hint} if one.question.hint else {}
                rollout.samples.append(
                    describe(one.group, attempt, one.task, reward, style) | notes | hint
                )

    def _check_for_progress(self, proposals: list[Proposal]) -> None:
        barren = self._proposer.barren_waves
        if not barren:
            return
        explanation = explain_barren(proposals, self._config)
        if barren >= self._rules.patience:
            raise UserError(f"The model made no valid proposal in {barren} steps: {explanation}")
        if barren == 1:
            self._progress.warn(f"The model made no valid proposal in this step: {explanation}")


def _episode(attempt: Attempt, reward: float, group: str, **more: Any) -> Episode:
    """Its baseline is its role and kind."""
    baseline = "/".join(group.split("/")[:2])
    return Episode.from_reply(attempt.prompt, attempt.reply, reward, group, baseline, **more)
