"""One small step with the real sampler, sandbox and learner. Nothing is kept."""

import math
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from copy import deepcopy
from statistics import fmean
from threading import Event
from typing import Any

from azr.cli.doctor.cycle import FULL_LR, LORA_LR, Cycle
from azr.cli.doctor.finding import Finding
from azr.cluster.start import run_to_end, start_placement
from azr.cluster.workers import Workers, sync_weights
from azr.config.schema import Config, ScheduleConfig
from azr.data.text import duration
from azr.envs.mix import Mix
from azr.errors import LOADING_REMEDY, explained_shortages
from azr.model.fast_parts import fallback_message, fell_back
from azr.runs.display import Display
from azr.trainer.build import make_setup
from azr.trainer.models import start_models
from azr.types import Rollout

_PROPOSALS, _TASKS, _ROWS, _SEEDS = 16, 6, 4, 32  # the most that a trial takes
_MALFORMED = ("format", "cut_off")
_PROBE = "def f(text):\n    return"


def try_a_step(config: Config, cycle: Cycle) -> Iterator[Finding]:
    with explained_shortages(LOADING_REMEDY), ExitStack() as stack:
        beside = next(path for path in config.run.path.parents if path.exists())
        small, scale = _shrunk(config)
        small.run.dir = stack.enter_context(tempfile.TemporaryDirectory(".doctor", ".", beside))
        rollout, seconds, findings = _step(small, cycle, stack.enter_context(Display()), stack)
    yield from findings
    samples = list(filter(_is_judged, rollout.samples))
    for kind in dict.fromkeys(sample["kind"] for sample in samples if "role" in sample):
        for role, judge in (("propose", _proposals), ("solve", _answers)):
            if own := [s for s in samples if (s.get("role"), s.get("kind")) == (role, kind)]:
                yield judge(kind, own, config)
    if own := [sample for sample in samples if sample["environment"] == "dataset"]:
        yield _answers("dataset", own, config)
    proposals = [sample for sample in samples if sample.get("role") == "propose"]
    if proposals and not any(sample["verdict"] == "valid" for sample in proposals):
        yield Finding("FAIL", "self-play", "No proposal was valid, so there is nothing to learn.")
    scaled = ""
    if scale > 2:
        scaled = f" That is {scale:.0f} times the trial's, so larger batches may beat it."
    step, run = seconds * scale, config.run
    whole = f"{duration(step * run.steps)} for run.steps={run.steps}"
    if run.minutes and 60 * run.minutes < step * run.steps:
        whole = f"at most {math.ceil(60 * run.minutes / step)} steps in run.minutes={run.minutes:g}"
    yield Finding.of("time", f"About {duration(step)} a step, and {whole}.{scaled}")


def _is_judged(sample: dict[str, Any]) -> bool:
    """A valid proposal has no reward if no objective needs its solve rate."""
    return sample.get("reward") is not None or sample.get("verdict") == "valid"


def _shrunk(config: Config) -> tuple[Config, float]:
    """Return a config for a small step, and how many times as large a real step is."""
    small = deepcopy(config)
    rules = small.selfplay
    rules.proposer.prompts = min(
        rules.proposer.prompts, math.ceil(_PROPOSALS / rules.proposer.samples)
    )
    rules.solver.tasks, rules.max_seeds = min(rules.solver.tasks, _TASKS), _SEEDS
    small.algorithm.mini_batches = 1
    rules.model_seeds, rules.patience = min(rules.model_seeds, 2), max(2, rules.patience)
    rules.solver.warmup_steps = small.mix.warmup_steps = 0
    small.learner.lr = LORA_LR if small.learner.lora.rank else FULL_LR
    small.learner.schedule, small.critic.warmup_steps = ScheduleConfig(), 0
    small.dataset.prompts = min(small.dataset.prompts, _ROWS)
    small.supervised.prompts = min(small.supervised.prompts, _ROWS)
    return small, _replies(config) / _replies(small)


def _replies(config: Config) -> int:
    counts = {
        "selfplay": _selfplay_replies(config),
        "dataset": config.dataset.prompts * config.dataset.samples,
        "supervised": config.supervised.prompts,
    }
    return sum(counts.get(name, 1) for name in config.mix.environments)


def _selfplay_replies(config: Config) -> int:
    """Estimate a step's proposals, answers and labels, if half of the proposals are new."""
    rules, proposer, solver = config.selfplay, config.selfplay.proposer, config.selfplay.solver
    skipped = proposer.skip if rules.share_programs else []
    prompted = len({*rules.kinds} - {*skipped}) or len(rules.kinds)
    proposals = proposer.prompts * proposer.samples
    tasks = max(solver.tasks, proposals // 2) if solver.choice == "new_first" else solver.tasks
    labels = 1 if rules.trains("labels") else 0
    is_sampled = rules.trains("solver_rl") or (labels and not config.prompt.is_plain)
    samples = solver.samples if is_sampled else 0
    estimates = (solver.estimates or solver.samples - samples) if rules.measures_proposals else 0
    proposing = prompted * (proposals + proposals // 2 * estimates)
    return proposing + len(rules.kinds) * tasks * (samples + labels)


def _step(
    config: Config, cycle: Cycle, display: Display, stack: ExitStack
) -> tuple[Rollout, float, list[Finding]]:
    with cycle.stage("start"):
        verifier, placement = start_placement(config, display, stack, Event(), is_restart=False)
        setup = make_setup(config, verifier, display, stack)
        environment = Mix(setup)
        policy, *_ = start_models(config, placement, setup.proposer, stack)
        sampler, learner = workers = Workers(policy.sampler, policy.learner)
        estimator = policy.estimator

    async def step() -> tuple[Rollout, float, list[Finding]]:
        cycle.stages["workers"] = ", ".join(
            f"{k}={v}" for k, v in (await learner.hardware()).items()
        )
        # First, because the updates below are large ones and would spoil its replies.
        with cycle.stage("rollout"):
            await environment.prepare(sampler)
            began = time.monotonic()
            rollout = await environment.rollout(sampler, 1)
            seconds = time.monotonic() - began
        display.phase("learning")
        verdict = await cycle.run(workers, config, setup.prompts.style.encoder.text(_PROBE))
        with cycle.stage("learn from the rollout"):
            began = time.monotonic()
            await sampler.sleep()
            batch = await learner.compute_logprobs(
                estimator.filter_groups(policy.own(rollout.episodes))
            )
            batch, _ = estimator.add_advantages(batch)
            await learner.update(batch, 2)
            await sync_weights(learner, sampler, version=2)
        seconds += time.monotonic() - began
        return rollout, seconds, [verdict, *_kernels(await workers.fast_parts(), cycle)]

    return run_to_end(step(), verifier)


def _kernels(parts: dict[str, str], cycle: Cycle) -> Iterator[Finding]:
    cycle.stages.update(parts)
    in_use = [f"{kernel} for {job}" for job, kernel in parts.items() if not fell_back(kernel)]
    if in_use:
        yield Finding.of("kernels", f"In use, and equal to the plain ones: {'; '.join(in_use)}.")
    elif not parts:
        yield Finding.of("kernels", "The plain ones. The fast parts are for GPUs.")
    for job, status in parts.items():
        if fell_back(status):
            yield Finding("warn", "kernels", fallback_message(job, status))


def _proposals(kind: str, samples: list[dict[str, Any]], config: Config) -> Finding:
    causes = Counter(sample.get("cause") for sample in samples)
    cut_off = causes["cut_off"] / len(samples)
    well_formed = 1 - sum(causes[cause] for cause in _MALFORMED) / len(samples)
    valid = fmean(sample["verdict"] == "valid" for sample in samples)
    remedy = None
    if cut_off > 0.4:
        remedy = f"Try selfplay.proposer.max_tokens={2 * config.selfplay.proposer.max_tokens}."
    if well_formed < 0.2 and not config.prompt.is_plain:
        remedy = f"{remedy or ''} A small model needs prompt.style=plain.".strip()
    if valid < 0.1 and not remedy:
        remedy = f"Try sampler.temperature={0.75 * config.sampler.temperature:.2g}."
    shares = f"{well_formed:.0%} well-formed, {valid:.0%} valid, {cut_off:.0%} cut off"
    return Finding.of(kind, f"{len(samples)} proposals: {shares}.", remedy)


def _answers(kind: str, samples: list[dict[str, Any]], config: Config) -> Finding:
    solved = fmean(bool(sample["correct"]) for sample in samples)
    cut_off = fmean(s.get("cause") == "cut_off" or s.get("cut_off", False) for s in samples)
    key, tokens = "selfplay.solver.max_tokens", config.selfplay.solver.max_tokens
    teacher, is_taught = "labels in selfplay.objectives", config.selfplay.trains("labels")
    if kind == "dataset":
        key, tokens = "dataset.max_tokens", config.dataset.max_tokens
        teacher, is_taught = (
            "hints.schedule=adaback or mix.warmup_steps",
            config.mix.warmup_steps > 0,
        )
    remedy = None
    if cut_off > 0.4:
        remedy = f"Try {key}={2 * tokens}."
    elif not (solved or is_taught):
        remedy = f"RL needs some right answers. Try {teacher}."
    return Finding.of(
        kind, f"{len(samples)} answers: {solved:.0%} right, {cut_off:.0%} cut off.", remedy
    )
