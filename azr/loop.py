"""The training loop."""

from dataclasses import dataclass

from azr.cluster.workers import Workers
from azr.config.schema import Config
from azr.episode import Environment, Metrics
from azr.errors import StoppedError
from azr.evaluation.evaluator import Evaluator, Respondent
from azr.evaluation.scores import metrics_of
from azr.evaluation.store import Store
from azr.rl.credit import Credit
from azr.runs.display import Display
from azr.runs.folder import RunFolder
from azr.runs.health import Health, throughput
from azr.runs.stopping import Stop
from azr.saver import Saver
from azr.scheduler import Scheduler


@dataclass
class Loop:
    config: Config
    environment: Environment
    credit: Credit
    workers: Workers
    health: Health
    evaluator: Evaluator
    respondent: Respondent
    folder: RunFolder
    saver: Saver
    display: Display
    stop: Stop

    async def run(self) -> None:
        config, workers, saver, display = self.config, self.workers, self.saver, self.display
        start = await self._start()
        scheduler = Scheduler(
            self.environment, workers.sampler, config.algorithm.staleness, config.run.steps
        )

        for step in range(start + 1, config.run.steps + 1):
            display.begin_step(step, workers.sampler.take_busy_seconds)
            async with saver.saving_on(Exception):
                rollout = await self.stop.unless_asked(scheduler.rollout(step))

            display.phase("learning")
            async with saver.saving_on(StoppedError):
                lessons = await workers.assess(self.credit.select(rollout.episodes))
                metrics = rollout.metrics | self.credit.assign(lessons)
                metrics |= await workers.update(lessons, step)
            self.health.check(metrics)

            display.phase("publishing")
            await workers.publish(version=step)
            metrics |= throughput(metrics, display.finish_step(metrics, rollout.samples))

            self.folder.write_samples(step, rollout.samples)
            saver.mark(step, metrics)
            await self._record(step, metrics)
            await saver.save_if_due()

    async def _start(self) -> int:
        step, metrics = self.folder.resumes_from, {}
        if step:
            metrics = await self.saver.restore()
        else:
            await self.stop.unless_asked(self.environment.prepare(self.workers.sampler))
        if self.folder.last_logged < step:  # it may have been stopped while it was evaluating
            await self._record(step, metrics)
        return step

    async def _record(self, step: int, metrics: Metrics) -> None:
        """Evaluate if that is due, and log the step."""
        config = self.config
        if config.run.is_due(step, config.eval.every) if step else config.eval.at_start:
            self.display.phase("evaluating")
            scoring = self.evaluator.score(self.respondent, Store(self.folder.evaluation(step)))
            async with self.saver.saving_on(Exception):
                results = await self.stop.unless_asked(scoring)
            self.display.show_scores(step, results)
            metrics = metrics | metrics_of(results)
        self.folder.write_metrics(step, metrics | self.display.take_timings())
