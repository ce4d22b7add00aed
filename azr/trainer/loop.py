"""One step of training. Everything else in azr is called from here."""

from collections.abc import Sequence

from azr.cluster.workers import sync_weights
from azr.trainer.models import Trainee
from azr.trainer.rollouts import RolloutQueue
from azr.trainer.run import Run
from azr.types import StepResult


async def train_step(
    step: int, run: Run, rollouts: RolloutQueue, models: Sequence[Trainee]
) -> StepResult:
    """`models` is the policy alone, unless the proposer is trained apart from it."""
    async with run.step(step) as log:
        # The environment samples and rewards episodes. In self-play: propose, verify, solve.
        rollout = await run.unless_stopped(rollouts.get(step))
        log.add(rollout.samples, rollout.metrics)

        log.phase("learning")
        for model in models:
            await model.sampler.sleep()
        batches = []
        for model in models:
            episodes = model.estimator.filter_groups(model.own(rollout.episodes))
            batch = await model.learner.compute_logprobs(episodes)  # old and reference, if needed
            async with run.saving_on_failure():
                batch, kl_metrics = model.estimator.add_advantages(batch)
            batches.append(batch)
            log.metrics |= model.named(kl_metrics)
        for model, batch in zip(models, batches, strict=True):
            log.metrics |= model.named(await model.learner.update(batch, step))

        log.phase("publishing")
        for model in models:
            await sync_weights(model.learner, model.sampler, version=step)
        log.metrics |= rollout.commit()  # in self-play: the new tasks join the archive

    metrics = await run.evaluate_and_save_if_due(step)
    return StepResult(step, rollout.episodes, metrics, log.samples)
