"""One step of training. Everything else in azr is called from here."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from azr.cluster.workers import sync_weights
from azr.trainer.models import Trainee
from azr.trainer.rollouts import RolloutQueue
from azr.trainer.run import Run
from azr.types import Episode, Metrics, Pace, StepResult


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
        pace, guard = run.clock.pace(step), run.saving_on_failure
        if rollout.sequel is None:
            log.metrics |= await learn(models, rollout.episodes, step, pace, guard)
        else:  # the proposer's rewards come from what the policy's update finds
            policy, *others = models
            log.metrics |= await learn([policy], rollout.episodes, step, pace, guard)
            rest = rollout.sequel(await policy.learner.likelihoods())
            log.metrics |= await learn(others, rest.episodes, step, pace, nullcontext)
            log.add(rest.samples, rest.metrics | rest.commit())
            rollout.episodes += rest.episodes

        log.phase("publishing")
        for model in models:
            await sync_weights(model.learner, model.sampler, version=step)
        log.metrics |= rollout.commit()  # in self-play: the new tasks join the archive

    metrics = await run.evaluate_and_save_if_due(step)
    return StepResult(step, rollout.episodes, metrics, log.samples)


async def learn(
    models: Sequence[Trainee],
    episodes: Sequence[Episode],
    step: int,
    pace: Pace,
    guard: Callable[[], AbstractAsyncContextManager[None]],
) -> Metrics:
    """Update each model. `guard` surrounds a user's estimator, which runs before any update."""
    metrics: Metrics = {}
    batches = []
    for model in models:
        kept = model.estimator.filter_groups(model.own(episodes))
        batch = await model.learner.compute_logprobs(kept)  # old and reference, if needed
        async with guard():
            batch, kl_metrics = model.estimator.add_advantages(batch)
        batches.append(batch)
        metrics |= model.named(kl_metrics)
    for model, batch in zip(models, batches, strict=True):
        share = pace._replace(seconds=pace.seconds and pace.seconds / len(models))
        metrics |= model.named(await model.learner.update(batch, step, share))
    return metrics
