"""What the study compares. Each arm is `experiment=laptop` with these overrides."""

from dataclasses import dataclass, replace
from random import Random

from azr.envs.selfplay.environment import SelfPlay
from azr.rl.groups import indices_by
from azr.types import Rollout, Sampler, derive_seed

SMALL, LARGER = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M"))
BENCHMARKS = ("heldout", "cruxeval_o", "cruxeval_i")
_THREE = (0, 1, 2)
# Its `code_f` proposals list all their inputs in one reply, which needs more room.
_PAPER = ("recipe=paper", "selfplay.proposer.prompts=4", "selfplay.proposer.max_tokens=96")


@dataclass(frozen=True)
class Arm:
    title: str
    overrides: tuple[str, ...] | None = ()  # None: it is not trained
    seeds: tuple[int, ...] = (0,)
    model: str = SMALL
    benchmarks: tuple[str, ...] = BENCHMARKS


ARMS = {
    "untrained": Arm("Untrained", None),
    "laptop": Arm("`experiment=laptop`", seeds=_THREE),
    "seeds_only": Arm(
        "Seeds only",
        ("selfplay.solver.warmup_steps=1000", "selfplay.solver.tasks=11"),
        seeds=_THREE,
    ),
    "paper": Arm(
        "`recipe=paper`", (*_PAPER, "learner.lr=1e-5"), seeds=_THREE, benchmarks=("heldout",)
    ),
    # The most steps that stay within a third of the tokens that `paper` generates.
    "short": Arm("Seven steps", ("run.steps=7",), seeds=_THREE, benchmarks=("heldout",)),
    "shuffled": Arm(
        "Shuffled rewards and labels",
        ("mix.environments=scripts.bench.learning.arms:Shuffled",),
        benchmarks=("heldout",),
    ),
    "frozen": Arm("Proposer not trained", ("selfplay.proposer.weight=0",), benchmarks=("heldout",)),
    "rl_alone": Arm(
        "RL alone", ("selfplay.labels.weight=0", "learner.lr=2e-5"), benchmarks=("heldout",)
    ),
    "long": Arm("Four times as long", ("run.steps=96",)),
    "untrained_360m": Arm("360M, untrained", None, model=LARGER),
    "laptop_360m": Arm("360M", model=LARGER),
}


def _trial(title: str, *overrides: str) -> Arm:
    return Arm(title, overrides, seeds=(1,), benchmarks=("validation",))


# Settings are chosen by these, so they never meet a test set.
TRIALS = {
    "try_laptop": _trial("`experiment=laptop`"),
    "try_untrained": Arm("Untrained", None, benchmarks=("validation",)),
    "try_no_variants": _trial("Labels for no other inputs", "selfplay.labels.variants=0"),
    "try_unshared": _trial(
        "Each kind proposes its own programs",
        "selfplay.share_programs=false",
        "selfplay.proposer.prompts=1",
        "selfplay.proposer.samples=4",
        "selfplay.proposer.max_tokens=96",
    ),
    "try_one_answer": _trial(
        "One trained answer a task, with the paper's baseline",
        "selfplay.solver.samples=1",
        "selfplay.solver.estimates=2",
        "algorithm.estimator=reinforce_plus_plus",
    ),
    "try_equal_roles": _trial("The proposer at full weight", "selfplay.proposer.weight=1"),
    "try_wider": _trial(
        "Three times the proposals and tasks",
        "selfplay.proposer.prompts=6",
        "selfplay.solver.tasks=21",
    ),
    **{
        f"try_short_{kind}": _trial(
            f"Seven steps in {kind}", "run.steps=7", f"model.precision={kind}"
        )
        for kind in ("bfloat16", "float32")
    },
    **{
        f"try_paper_{rate}": _trial(f"`recipe=paper` at {rate}", *_PAPER, f"learner.lr={rate}")
        for rate in ("1e-5", "3e-5", "1e-4")
    },
}


class Shuffled(SelfPlay):
    """Each reply gets another's reward, and each label another task's answer, within its kind."""

    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        rollout = await super().rollout(sampler, step)
        real, random = list(rollout.episodes), Random(derive_seed(self._config.run.seed, step))
        for members in indices_by([(*e.group.split("/")[:2], e.imitated) for e in real]):
            for place, other in zip(members, random.sample(members, len(members)), strict=True):
                own, donor = real[place], real[other]
                rollout.episodes[place] = (
                    replace(donor, prompt=own.prompt, group=own.group)
                    if own.imitated
                    else replace(own, reward=donor.reward)
                )
        return rollout
