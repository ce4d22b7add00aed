"""The training loop."""

from dataclasses import dataclass

from azr.cluster.workers import Workers
from azr.config.schema import Config
from azr.episode import Environment, Metrics
from azr.evaluation.evaluator import Evaluator, Respondent
from azr.evaluation.scores import metrics_of
from azr.evaluation.store import Store
from azr.rl.credit import Credit
from azr.runs.display import Display
from azr.runs.folder import RunFolder
from azr.runs.health import check_weights_arrived, throughput
from azr.scheduler import Scheduler


@dataclass
class Loop:
    config: Config
    environment: Environment
    credit: Credit
    workers: Workers
    evaluator: Evaluator
    respondent: Respondent
    folder: RunFolder
    display: Display

    async def run(self) -> None:
        config, workers, start = self.config, self.workers, self.folder.resumes_from
        await (self._restore(start) if start else self._begin())
        scheduler = Scheduler(
            self.environment, workers.sampler, config.algorithm.staleness, config.run.steps
        )

        for step in range(start + 1, config.run.steps + 1):
            self.display.begin_step(workers.sampler.take_busy_seconds)
            rollout = await scheduler.rollout(step)

            self.display.phase("learning")
            lessons = await workers.assess(self.credit.select(rollout.episodes))
            metrics = rollout.metrics | self.credit.assign(lessons)
            metrics |= await workers.update(lessons, step)
            check_weights_arrived(metrics, config)

            self.display.phase("publishing")
            await workers.publish(version=step)
            metrics |= throughput(metrics, self.display.finish_step(step, metrics, rollout.samples))

            if self._is_due(step, config.eval.every):
                metrics |= await self._evaluate(step)
            self.folder.write_samples(step, rollout.samples)
            self.folder.log(step, metrics | self.display.take_timings())
            if self._is_due(step, config.run.checkpoint_every) or step == self.folder.best_step():
                await self._save(step)

    def _is_due(self, step: int, every: int) -> bool:
        return step == self.config.run.steps or (every > 0 and step % every == 0)

    async def _begin(self) -> None:
        await self.environment.prepare(self.workers.sampler)
        scores = await self._evaluate(0) if self.config.eval.at_start else {}
        self.folder.log(0, scores | self.display.take_timings())

    async def _evaluate(self, step: int) -> Metrics:
        self.display.phase("evaluating")
        results = await self.evaluator.score(self.respondent, Store(self.folder.evaluation(step)))
        for name, result in results.items():
            self.display.say(f"{name} at step {step}: {result['pass@1']:.1%} of {result['n']}")
        return metrics_of(results)

    async def _save(self, step: int) -> None:
        state = {"environments": self.environment.state_dict(), "credit": self.credit.state_dict()}
        with self.folder.saving(step, state) as checkpoint:
            await self.workers.save(checkpoint)

    async def _restore(self, step: int) -> None:
        state = self.folder.restore(step)
        self.environment.load_state_dict(state["environments"])
        self.credit.load_state_dict(state["credit"])
        await self.workers.load(self.folder.checkpoints.path(step))
        await self.workers.publish(version=step)
        self.display.resume_at(step)
