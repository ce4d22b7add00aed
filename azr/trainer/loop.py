"""The training loop. Everything else in azr is called from here."""

from azr.cluster.workers import LearnerGroup, sync_weights
from azr.rl.advantages import AdvantageEstimator
from azr.sampler.pool import EnginePool
from azr.trainer.rollouts import RolloutQueue
from azr.trainer.run import Run


async def train(
    run: Run,
    rollouts: RolloutQueue,
    estimator: AdvantageEstimator,
    learner: LearnerGroup,
    sampler: EnginePool,
) -> None:
    for step in run.remaining_steps:
        async with run.step(step) as log:
            # The environment samples and rewards episodes. In self-play: propose, verify, solve.
            rollout = await run.unless_stopped(rollouts.get(step))

            log.phase("learning")
            await sampler.sleep()
            episodes = estimator.filter_groups(rollout.episodes)
            batch = await learner.compute_logprobs(episodes)  # old and reference, if any are needed
            batch, kl_metrics = estimator.add_advantages(batch)
            learner_metrics = await learner.update(batch, step)

            log.phase("publishing")
            await sync_weights(learner, sampler, version=step)
            log.add(rollout.samples, rollout.metrics | kl_metrics | learner_metrics)

        await run.evaluate_and_save_if_due(step)
