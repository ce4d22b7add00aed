"""The keys for self-play's rewards."""

from dataclasses import dataclass

from azr.config.schema.fields import option


@dataclass
class IntrinsicConfig:
    """The `selfplay.intrinsic` section: extra proposer rewards for complex or diverse tasks."""

    terms: list[str] = option(
        [],
        "Extra reward terms for the proposer that measure the task itself. Each is `complexity`, "
        "`halstead`, `edit_distance`, `diversity`, `input_diversity`, `output_diversity`, or the "
        "import path of your own function.",
    )
    coefs: list[float] = option(
        [],
        "The coefficient of each term in `selfplay.intrinsic.terms`, in the same order. An empty "
        "list gives every term 1.",
    )
    caps: list[float] = option(
        [],
        "The highest value that each term in `selfplay.intrinsic.terms` may have after its "
        "coefficient is applied, in the same order. An empty list caps every term at 0.5.",
    )
    combine: str = option(
        "sum",
        "How the intrinsic terms are combined with the proposer's reward of 1 - solve rate. `sum` "
        "adds their sum to it, and `sum_multiply` adds their product. `multiply` multiplies it by "
        "their product, and `multiply_sum` by their sum.",
        choices=("sum", "multiply", "sum_multiply", "multiply_sum"),
    )
    hierarchical: bool = option(
        False, "Make the diversity terms reward a rare type of answer as well as a rare value."
    )
    own_part: bool = option(
        True,
        "When the intrinsic terms measure a composite function, count only its new code and not "
        "the earlier programs that it calls.",
    )


@dataclass
class RewardConfig:
    """The `selfplay.rewards` section: what the proposer and the solver earn for each outcome."""

    malformed: float = option(
        -1.0,
        "The reward for a reply that is cut off or badly formatted, or that proposes an invalid "
        "task.",
    )
    wrong: float = option(
        -0.5,
        "The solver's reward for an answer that is well formed but wrong. A correct answer gets 1.",
    )
    unlearnable: float = option(
        -0.25,
        "The proposer's reward for a task that the solver always or never solves. A task that is "
        "sometimes solved gets 1 - solve rate.",
    )
    repeat: float | None = option(
        -0.5,
        "The proposer's reward for a task that the buffer refuses as a repeat. null rewards such "
        "a task by its solve rate, like any other.",
    )
    trivial: float | None = option(
        -0.5,
        "The proposer's reward for a trivial program, which returns an argument or one constant "
        "for every input. Such a task is also kept out of the buffer. null treats it like any "
        "other task.",
    )
    against_chance: bool = option(
        True,
        "Give the proposer `selfplay.rewards.unlearnable` for a task that the solver gets right "
        "no more often than a blind guess would. A program that computes a hash or a checksum gets "
        "it too, and is not stored.",
    )
    learnability: str = option(
        "teachable",
        "How a task's solve rate p becomes the proposer's reward. `inverse` gives 1 - p. So does "
        "`one_minus`, but 0 to a task that is never solved, and `teachable` gives that task 1 only "
        "while it gets a label. `peak` gives 1 - |2p - 1|, which is highest at one half, and "
        "`band` gives 1 within `selfplay.rewards.band`. Where that is 0, the reward is "
        "`selfplay.rewards.unlearnable`. `constant` gives 1 at every solve rate.",
        choices=("teachable", "one_minus", "inverse", "peak", "band", "constant"),
    )
    band: list[float] = option(
        [0.2, 0.8],
        "The lowest and the highest solve rate that earn a reward under "
        "`selfplay.rewards.learnability=band`.",
        at_least=0,
        at_most=1,
    )
    repetition: float = option(
        0.0,
        "Subtract from a valid proposal's reward this times the share of the step's other valid "
        "proposals that look like it.",
        at_least=0,
    )
    proposer: str | None = option(
        None,
        "The import path of your own function, which gets all of a step's proposals and returns a "
        "reward for each. null uses azr's own rewards.",
    )
    code_f: str = option(
        "binary",
        "How an answer to a `code_f` task is scored. `binary` requires every input/output pair to "
        "pass. `accuracy` gives the share of hidden pairs that pass, and `if_one_correct` gives "
        "full credit if any hidden pair passes.",
        choices=("binary", "accuracy", "if_one_correct"),
    )
