"""The training loop."""

import time
from dataclasses import dataclass

from azr.config.schema import Config
from azr.episode import Environment, Metrics
from azr.evaluation.evaluator import Evaluator, Respondent
from azr.evaluation.scores import metrics_of
from azr.evaluation.store import Store
from azr.learner.learner import Learner
from azr.rl.advantages import estimate_advantages
from azr.runs.checkpoints import Checkpoint
from azr.runs.display import Display
from azr.runs.folder import RunFolder
from azr.sampler.torch_sampler import TorchSampler


@dataclass
class Loop:
    config: Config
    environment: Environment
    sampler: TorchSampler
    learner: Learner
    evaluator: Evaluator
    respondent: Respondent
    folder: RunFolder
    display: Display

    async def run(self) -> None:
        start, last = self.folder.resumes_from, self.config.run.steps
        if start:
            self._restore(self.folder.checkpoints.load(start))
        else:
            scores = await self._evaluate(0) if self.config.eval.at_start else {}
            self.folder.log(0, scores | self.display.take_timings())

        for step in range(start + 1, last + 1):
            began = time.monotonic()
            rollout = await self.environment.rollout(self.sampler, step)

            self.display.phase("learning")
            advantages = estimate_advantages(rollout.episodes, self.config.algorithm.estimator)
            metrics = rollout.metrics | self.learner.update(rollout.episodes, advantages)
            self.sampler.publish(self.learner.weights(), version=step)
            self.display.finish_step(step, time.monotonic() - began, metrics, rollout.samples)

            if step == last or step % (self.config.eval.every or last) == 0:
                metrics |= await self._evaluate(step)
            self.folder.write_samples(step, rollout.samples)
            self.folder.log(step, metrics | self.display.take_timings())
            if (
                step == last
                or step % (self.config.run.checkpoint_every or last) == 0
                or step == self.folder.best_step()
            ):
                self._save(step)

    async def _evaluate(self, step: int) -> Metrics:
        self.display.phase("evaluating")
        results = await self.evaluator.score(self.respondent, Store(self.folder.evaluation(step)))
        for benchmark, result in results.items():
            self.display.say(
                f"{benchmark} at step {step}: {result['pass@1']:.1%} of {result['n']} problems"
            )
        return metrics_of(results)

    def _save(self, step: int) -> None:
        self.folder.save(Checkpoint(step, self.environment.state_dict(), self.learner.state_dict()))

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.environment.load_state_dict(checkpoint.environment)
        self.folder.write_buffers(checkpoint.environment)
        self.learner.load_state_dict(checkpoint.learner)
        self.sampler.publish(self.learner.weights(), version=checkpoint.step)
        self.display.resume_at(checkpoint.step)
