"""The self-play environment. Its `rollout` is Algorithm 1 of Absolute Zero, up to the update."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Any

from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.controls import shuffled
from azr.envs.selfplay.hindsight import Hindsight
from azr.envs.selfplay.judging import ProposalJudge
from azr.envs.selfplay.metrics import describe_answer, describe_proposal, step_metrics
from azr.envs.selfplay.proposal import Proposal
from azr.envs.selfplay.proposer import Proposer, explain_barren
from azr.envs.selfplay.proposer_episodes import proposer_episodes
from azr.envs.selfplay.rewards import solver_reward, with_help_penalty
from azr.envs.selfplay.sampling import RoleSampler
from azr.envs.selfplay.seeding import bootstrap
from azr.tasks.seeds import fill_buffers
from azr.envs.selfplay.solver import Solver, SolverGroup
from azr.envs.selfplay.variants import InputMutator
from azr.envs.setup import Setup
from azr.errors import UserError
from azr.tasks.registry import make_kinds
from azr.types import Environment, Episode, Metrics, Rollout, Sampler, derive_seed


class SelfPlay(Environment):
    """One model proposes tasks and solves them, and the sandbox decides what is right."""

    def __init__(self, setup: Setup) -> None:
        config = self._config = setup.config
        self._rules = config.selfplay
        self._progress, self._style = setup.progress, setup.prompts.style
        self._roles = RoleSampler(config, setup.prompts, setup.sandbox, setup.proposer)
        kinds = make_kinds(self._rules, config.options, config.run.seed)
        self.buffers = [Buffer(kind, self._rules.buffer, setup.sandbox) for kind in kinds]
        self._proposed = self._buffers_to_propose_for()
        self._proposer = Proposer(config, self._roles, self.buffers)
        self._solver = Solver(config, self._roles, self.buffers)
        self._hindsight = Hindsight(self._rules, self._roles, self.buffers)
        self._judge = ProposalJudge(config)
        self._intrinsic = self._judge.intrinsic
        self._is_resuming = False

    async def prepare(self, sampler: Sampler) -> None:
        """Fill the buffers with seeds. After a restore, only those of added kinds are empty."""
        if not (empty := [buffer for buffer in self.buffers if not buffer]):
            return
        self._progress.phase("seeding")
        fill_buffers(empty, self._rules, self._roles, self._progress, self._config.run.seed)
        if (corpus := self._proposer.grounding.corpus) and corpus.unread:
            self._progress.warn(
                f"{len(corpus.unread)} file(s) of the corpus are left out. {corpus.unread[0]}"
            )
        size = self._rules.model_seeds
        await bootstrap(self._config, self._roles, sampler, self.buffers, size, self._progress)
        for buffer in empty:
            for task in buffer:
                self._intrinsic.note(buffer.kind, task)

    def first_prompts(self) -> Iterator[tuple[str, str]]:
        """Yield the name and text of a prompt of each role and kind, as the first step has them."""
        mutator = self._mutator(step=1)
        for buffer in self._proposed:
            question = next(self._proposer.prompts(buffer, 1, "1", mutator)).question
            yield question.name, self._roles.proposer_prompts.style.text(question)
        for buffer in filter(None, self.buffers):
            posed = buffer.kind.solver_question(next(iter(buffer)))
            yield posed.name, self._style.text(posed)

    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        if self._is_resuming:
            self._forget_from(step)
        mutator = self._mutator(step)

        # Propose: the model writes tasks, the sandbox verifies them, and the buffers take the new.
        proposals = await self._propose(sampler, step, mutator)

        # Solve: the model answers the new tasks, and older ones from the buffers.
        self._progress.phase("solving")
        groups = await self._solver.solve(sampler, proposals, step, mutator)

        # Label: the sandbox's answers, also to the tasks for which a wrong answer was right.
        groups += await self._hindsight.recover(groups, step, mutator)
        await self._solver.label(groups, step, mutator)

        # Reward: the proposer for tasks that are neither always nor never solved, and the solver
        # for right answers.
        rollout = Rollout([])
        self._reward_proposer(rollout, proposals, groups)
        self._reward_solver(rollout, groups)
        if self._rules.shuffle:
            random = Random(derive_seed(self._config.run.seed, "shuffle", step))
            rollout.episodes = shuffled(rollout.episodes, random)

        rollout.metrics = step_metrics(rollout.samples, proposals, groups, self.buffers)
        rollout.metrics |= self._update_curricula(proposals, groups)
        return rollout

    def _buffers_to_propose_for(self) -> list[Buffer]:
        """Return those of `selfplay.proposer.kinds`, and those that get no programs from them."""
        rules = self._rules
        named = [self.buffers[rules.kinds.index(name)] for name in rules.proposed_kinds]
        return [
            buffer
            for buffer in self.buffers
            if buffer in named or not any(buffer.kind.shares_with(b.kind) for b in named)
        ]

    def _mutator(self, step: int) -> InputMutator:
        seed = derive_seed(self._config.run.seed, "variants", step)
        return self._roles.mutator(self.buffers, seed)

    async def _propose(self, sampler: Sampler, step: int, mutator: InputMutator) -> list[Proposal]:
        if step <= self._rules.solver.warmup_steps:
            return []
        self._progress.phase("proposing")
        proposals = await self._proposer.propose(sampler, self._proposed, step, str(step), mutator)
        self._check_for_progress(proposals)
        return proposals

    def _reward_proposer(
        self, rollout: Rollout, proposals: list[Proposal], groups: list[SolverGroup]
    ) -> None:
        self._judge.judge(proposals, groups)
        config, style = self._rules.proposer, self._roles.proposer_prompts.style
        rates = {(g.buffer, g.task): g.solve_rate for g in groups if g.solve_rate is not None}
        for proposal in proposals:
            proposal.remove_unless_kept(rates, self._rules.buffer.keep)
            rollout.samples.append(describe_proposal(proposal, style))
        episodes = proposer_episodes(proposals, config, style)
        rollout.episodes += (replace(e, is_proposers=config.train) for e in episodes)

    def _reward_solver(self, rollout: Rollout, groups: list[SolverGroup]) -> None:
        for group in groups:
            episodes = list(group.labels)  # the sandbox's answers, to be imitated
            baseline = f"solve/{group.buffer.kind.name}"
            for sample in group.trained:
                reward = solver_reward(sample, self._rules.rewards)
                reward = with_help_penalty(reward, sample, self._rules)
                if reward is not None and self._rules.solver.weight:
                    solved = sample.credit >= 1
                    episode = Episode.from_reply(
                        sample.prompt, sample.reply, reward, group.name, baseline, solved=solved
                    )
                    episodes.append(replace(episode, weight=self._rules.solver.weight))
                rollout.samples.append(describe_answer(group, sample, reward, self._style))
            rollout.episodes += (replace(e, bundle=group.task.program) for e in episodes)

    def _update_curricula(self, proposals: list[Proposal], groups: list[SolverGroup]) -> Metrics:
        """Adapt the topics and the hints to how the solver did, and report on the labels."""
        self._proposer.grounding.learn(proposals)
        hinted = [(group.hint, group.solve_rate or 0) for group in groups if group.hint]
        metrics = self._solver.hints.learn(hinted)
        if self._rules.labels.weight and self._style.reasons:
            metrics["solve/label_weight"] = self._solver.labels.weight
        for kind in self._solver.labels.take_starved_kinds():
            self._progress.warn(
                f"{kind} gets no labels: the kind gives no right reply for this prompt style, or "
                "its replies are longer than selfplay.solver.max_tokens."
            )
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {
            "buffers": {buffer.kind.name: buffer.state_dict() for buffer in self.buffers},
            "shapes": {buffer.kind.name: dict(buffer.novelty.shapes) for buffer in self.buffers},
            "answer_counts": self._intrinsic.counts.state_dict(),
            "recent_answers": self._intrinsic.counts.recent(),
            "hints": self._solver.hints.state_dict(),
            "labels": self._solver.labels.state_dict(),
            "grounding": self._proposer.grounding.state_dict(),
            "barren_steps": self._proposer.barren_waves,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for buffer in self.buffers:
            buffer.load_state_dict(state["buffers"].get(buffer.kind.name, []))
            # The first release's shapes ignored less, so those of its tasks are counted anew.
            buffer.novelty.shapes |= Counter(state["shapes"].get(buffer.kind.name))
        self._intrinsic.counts.load_state_dict(
            state["answer_counts"], state.get("recent_answers", [])
        )
        self._solver.hints.load_state_dict(state["hints"])
        if "labels" in state:  # the first release's checkpoints have none
            self._solver.labels.load_state_dict(state["labels"])
        self._proposer.grounding.load_state_dict(state.get("grounding", {"topic_worths": {}}))
        self._proposer.barren_waves = state["barren_steps"]
        self._is_resuming = True

    def _forget_from(self, step: int) -> None:
        """Drop what was proposed by rollouts that ran ahead of the checkpoint: they run again."""
        self._is_resuming = False
        self._intrinsic.counts.forget_from(step)
        for buffer in self.buffers:
            buffer.forget_from(step)

    def _check_for_progress(self, proposals: list[Proposal]) -> None:
        barren = self._proposer.barren_waves
        if not barren:
            return
        explanation = explain_barren(proposals, self._config)
        if barren >= self._rules.patience:
            raise UserError(f"The model made no valid proposal in {barren} steps: {explanation}")
        if barren == 1:
            self._progress.warn(f"The model made no valid proposal in this step: {explanation}")
