"""The keys for self-play: the proposer, the solver, the labels and the task buffers."""

from dataclasses import dataclass, field

from azr.config.schema.composite import CompositeConfig
from azr.config.schema.fields import option
from azr.config.schema.proposer import ProposerConfig
from azr.config.schema.rewards import IntrinsicConfig, RewardConfig


@dataclass
class SolverConfig:
    """The `selfplay.solver` section: which tasks the model answers, and how many times."""

    tasks: int = option(
        64,
        "The number of tasks that the solver trains on in each step, for each task kind. With "
        "`selfplay.solver.choice=new_first`, it takes more if the step proposed more.",
        at_least=1,
    )
    code_f_tasks: int | None = option(
        None,
        "The most `code_f` tasks that the solver trains on in a step. Their answers are long, and "
        "a small model seldom gets one right. null sets no limit.",
        at_least=0,
    )
    samples: int = option(
        4, "The number of answers to each task that are sampled and trained on.", at_least=1
    )
    weight: float = option(
        0.4,
        "The weight of the `solver_rl` objective. At 0 the solver learns from labels alone.",
        at_least=0,
    )
    estimates: int = option(
        0,
        "The number of extra answers to each newly proposed task that only measure its solve "
        "rate, and are not trained on. 0 measures the solve rate on the answers that are trained "
        "on. A task is measured for `proposer_rl`, an intrinsic term, a reward of your own or "
        "`selfplay.buffer.keep`.",
        at_least=0,
    )
    max_tokens: int = option(
        8096, "The maximum length of the solver's reply, in tokens.", at_least=1
    )
    trace_tokens: int = option(
        512, "The same for a reply or a label that is a trace, in the trace style.", at_least=1
    )
    choice: str = option(
        "new_first",
        "How the solver's tasks are chosen. `new_first` takes all new tasks and fills up with "
        "older ones. `half_learned` does so too, but favours older ones with a solve rate near one "
        "half, and `half_new` takes at most half new ones. `uniform` draws evenly from the buffer. "
        "`recent` favours newer tasks, by weighting each with the step that proposed it plus one.",
        choices=("new_first", "half_learned", "half_new", "uniform", "recent"),
    )
    new_steps: int = option(
        0,
        "When the solver's tasks are chosen by `new_first` or `half_new`, tasks from this many "
        "previous steps also count as new. At 0, only the current step's tasks do.",
        at_least=0,
    )
    warmup_steps: int = option(
        0,
        "The number of steps at the start of the run in which nothing is proposed, and the solver "
        "trains on the seed tasks alone.",
        at_least=0,
    )


@dataclass
class LabelsConfig:
    """The `selfplay.labels` section: supervised training on the sandbox's correct answers."""

    weight: float = option(
        4.0,
        "The weight of the `labels` and `hindsight` objectives. A label is the sandbox's correct "
        "answer. In the plain style each of the solver's tasks gets one, and in the others each "
        "task that it never got right.",
        at_least=0,
    )
    variants: int = option(
        5,
        "For each task that gets a label, also train on the correct answers for this many other "
        "inputs to the same program.",
        at_least=0,
    )
    input_variants: int | None = option(
        0,
        "The same number for `code_i`, where a label is only one of many right answers. null uses "
        "`selfplay.labels.variants`.",
        at_least=0,
    )
    as_reasoning: bool = option(
        True,
        "In the `think` and `direct` styles, write a label as the model's own reasoning. If false, "
        "every task's label is learned under the `trace` style's prompt, and never fades, so that "
        "only RL changes how the model reasons.",
    )
    fade_at: float = option(
        0.6,
        "The weight of the labels falls linearly to zero as the solver's share of correct answers "
        "rises to this value, and it never rises again. This applies to the `think` and `direct` "
        "prompt styles only.",
        at_least=0,
        at_most=1,
    )


@dataclass
class ColdStartConfig:
    """The `selfplay.cold_start` section: help for a model that cannot keep the think format."""

    enabled: bool = option(
        True,
        "Help a reply that breaks the think/answer format: azr writes the missing tags, and the "
        "model then finishes its answer. This applies to the `think` prompt style only.",
    )
    proposer_budget: int | None = option(
        None,
        "The number of tokens for which the proposer may reason before the cold start ends its "
        "reasoning and opens its answer. null is three quarters of "
        "`selfplay.proposer.max_tokens`.",
        at_least=1,
    )
    solver_budget: int | None = option(
        None,
        "The number of tokens for which the solver may reason before the cold start ends its "
        "reasoning and opens its answer. null is three quarters of `selfplay.solver.max_tokens`.",
        at_least=1,
    )
    penalty: float = option(
        0.25,
        "The amount that is subtracted from the reward of a reply that the cold start helped to "
        "finish.",
        at_least=0,
    )


@dataclass
class BufferConfig:
    """The `selfplay.buffer` section: the store of earlier tasks, and which tasks it accepts."""

    size: int = option(
        16_384,
        "The maximum number of tasks that the buffer keeps for each task kind. A full buffer "
        "drops its oldest task.",
        at_least=1,
    )
    max_per_shape: int | None = option(
        2,
        "Refuse a proposed program once the buffer has held this many programs of the same shape, "
        "including any that it has since dropped. A shape is a program's syntax without its "
        "variable names, its constants and the code that changes no output. A program that does "
        "the same as one in the buffer is refused too. null refuses only an identical task.",
        at_least=1,
    )
    keep: str = option(
        "all",
        "Which new tasks stay in the buffer once their solve rate is known. `all` keeps every "
        "one, and `not_always_solved` drops those that the solver always got right. "
        "`sometimes_solved` also drops those that it never got right.",
        choices=("all", "not_always_solved", "sometimes_solved"),
    )
    refresh_every: int = option(
        1,
        "The number of steps that draw their examples and older tasks from one snapshot of the "
        "buffers. 1 takes a new snapshot for every step.",
        at_least=1,
    )


@dataclass
class SelfPlayConfig:
    """The `selfplay` section: the environment in which the model proposes and solves tasks."""

    kinds: list[str] = option(
        ["code_i", "code_o", "code_f"],
        "The kinds of task to train on. Each is `code_i` (predict an input), `code_o` (predict "
        "the output), `code_f` (write the function), `code_e` (predict the error), `sql_rows` "
        "(predict a query's rows), `sql_query` (write the query), `library_result` (predict a "
        "call's result), `library_call` (write the call), `write` (write a function from its "
        "docstring), `repair` (mend a bug), `math`, or the import path of your own.",
    )
    library: str | None = option(
        None, "The installed package that the kinds `library_result` and `library_call` teach."
    )
    objectives: list[str] = option(
        ["proposer_imitation", "solver_rl", "labels", "hindsight"],
        "What the model learns from. `proposer_rl` and `solver_rl` are RL on each role's replies. "
        "`proposer_imitation` imitates the new proposals, `labels` the sandbox's answers, and "
        "`hindsight` its answers to tasks that are made of wrong ones. The default recipe adds "
        "`proposer_rl` if you set `selfplay.rewards.proposer`.",
        choices=("proposer_rl", "proposer_imitation", "solver_rl", "labels", "hindsight"),
    )
    seeds: list[str] = option(
        ["${bundled:seeds/generator}"],
        "The files of seed tasks that fill the buffers before the first step. An entry may also "
        "be a folder of such files.",
    )
    max_seeds: int | None = option(
        None,
        "Use only this many rows from the start of each seed file. null uses every row.",
        at_least=1,
    )
    model_seeds: int = option(
        0,
        "The number of seed tasks that the model writes itself for each kind that the seed files "
        "do not cover. At 0, such a kind is an error.",
        at_least=0,
    )
    patience: int = option(
        5,
        "Stop the run after this many steps in a row without a valid proposal. The same limit "
        "applies to the rounds in which the model writes seed tasks.",
        at_least=1,
    )
    share_programs: bool = option(
        True,
        "Turn each newly proposed program into a task of every kind, and not only of the kind for "
        "which it was proposed.",
    )
    hindsight: int = option(
        1,
        "The number of wrong answers to each task that the `hindsight` objective makes tasks of. A "
        "wrong `code_i` input makes a true pair with its own output, and a wrong `code_f` program "
        "is a new program.",
        at_least=0,
    )
    solve_rate: str = option(
        "samples",
        "Where the solve rates that steer the proposer and the curriculum come from. `samples` are "
        "the solver's answers. For a kind with one right answer, `likelihood` is the chance that "
        "the solver would have written the whole label. `none` is a control, in which nothing is "
        "steered.",
        choices=("samples", "likelihood", "none"),
    )
    shuffle: bool = option(
        False,
        "A control: give each reply another's reward, and each label another task's answer, within "
        "its kind. A gain that survives this does not come from the sandbox's verdicts.",
    )
    proposer: ProposerConfig = field(default_factory=ProposerConfig)
    solver: SolverConfig = field(default_factory=SolverConfig)
    labels: LabelsConfig = field(default_factory=LabelsConfig)
    cold_start: ColdStartConfig = field(default_factory=ColdStartConfig)
    buffer: BufferConfig = field(default_factory=BufferConfig)
    rewards: RewardConfig = field(default_factory=RewardConfig)
    intrinsic: IntrinsicConfig = field(default_factory=IntrinsicConfig)
    composite: CompositeConfig = field(default_factory=CompositeConfig)

    def trains(self, objective: str) -> bool:
        """Whether an objective is listed, and has any weight."""
        proposer = self.proposer.weight if self.proposer.is_trained else 0
        amounts = {
            "proposer_rl": proposer,
            "proposer_imitation": proposer * self.proposer.imitation,
            "solver_rl": self.solver.weight,
            "labels": self.labels.weight,
            "hindsight": self.hindsight,
        }
        return objective in self.objectives and amounts[objective] > 0

    @property
    def measures_proposals(self) -> bool:
        """Whether each new proposal gets a solve rate of its own, which these rules all need."""
        has_own_rewards = bool(self.rewards.proposer or self.intrinsic.terms)
        return "proposer_rl" in self.objectives or has_own_rewards or self.buffer.keep != "all"
