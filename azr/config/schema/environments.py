"""The keys for training on data, with tools and hints, and for mixing environments."""

from dataclasses import dataclass, field
from typing import Any

from azr.config.schema.fields import option


@dataclass
class RowsConfig:
    """The keys that `dataset` and `supervised` share: where rows come from, and their order."""

    path: list[str] = option(
        [],
        "The sources of the training rows. Each is a Parquet, JSON Lines, CSV or TSV file, a "
        "Hugging Face Hub id, one of the generated sets `arithmetic`, `large_arithmetic` and "
        "`facts`, or `gym_` followed by the name of a reasoning-gym generator.",
    )
    gym: dict[str, Any] = option(
        {},
        "The settings of reasoning-gym's generators, by generator, as in "
        "`dataset.gym.chain_sum.max_terms=3`.",
    )
    split: str = option("train", "The split to read from a data set on the Hub.")
    subset: str | None = option(
        None,
        "The subset (configuration name) to read from a data set on the Hub. null takes its "
        "default subset.",
    )
    prompt_field: str | None = option(
        None,
        "The field of a row that holds the prompt. null looks for `question`, `problem`, `prompt` "
        "or `messages`.",
    )
    limit: int | None = option(
        None, "Use only this many rows from the start of the data. null uses every row.", at_least=1
    )
    prompts: int = option(64, "The number of rows that each step trains on.", at_least=1)
    shuffle: bool = option(True, "Take the rows in a new random order in each pass over the data.")
    overlong: str = option(
        "error",
        "How to treat a row that exceeds the token limits. `error` stops the run before it "
        "starts, and `drop` leaves the row out with a warning.",
        choices=("error", "drop"),
    )


@dataclass
class DatasetConfig(RowsConfig):
    """The `dataset` section: the environment for RL on questions with known answers."""

    grader: str = option(
        "math",
        "How a response is scored against the row's answer. This is `math`, `exact`, `squad`, "
        "`code`, `reasoning_gym`, or the import path of your own function.",
    )
    samples: int = option(8, "The number of responses that are sampled for each row.", at_least=1)
    max_tokens: int = option(
        1024,
        "The maximum length of a response, in tokens. With tools, the limit applies to each turn.",
        at_least=1,
    )
    right: float = option(1.0, "The reward for a response that the grader scores 1 (correct).")
    wrong: float = option(
        0.0,
        "The reward for a response that the grader scores 0 (wrong). Other scores are mapped "
        "linearly, so that a score of 1 gets `dataset.right`.",
    )


@dataclass
class SupervisedConfig(RowsConfig):
    """The `supervised` section: the environment for fine-tuning on given responses."""

    response_field: str | None = option(
        None,
        "The field of a row that holds the response to imitate. null looks for `solution`, "
        "`response`, `completion`, `extra_info.answer` or `answer`.",
    )
    max_tokens: int = option(
        2048, "The maximum length of a row's prompt and response together, in tokens.", at_least=2
    )


@dataclass
class SearchConfig:
    """The `tools.search` section: where the search tool finds its passages."""

    url: str = option(
        "http://127.0.0.1:8000/retrieve",
        "The URL of the retriever that the search tool queries. It must follow Search-R1's "
        "protocol.",
    )
    corpus: str | None = option(
        None,
        "A file of passages to search in this process, with no retriever, or `facts` for the "
        "generated corpus. null sends the queries to `tools.search.url`.",
    )
    topk: int = option(
        3, "The number of passages that the search tool returns for each query.", at_least=1
    )
    timeout_seconds: float = option(
        60.0, "The number of seconds to wait for the retriever to answer one request.", above=0
    )


@dataclass
class ShapingConfig:
    """The `tools.shaping` section: Search-R1's optional rewards for well-formed turns."""

    structure: float = option(
        0.0,
        "The score for a wrong answer whose turns are all well formed, which means one `<think>` "
        "block and then one action. A correct answer loses this much if its turns are not well "
        "formed.",
        at_least=0,
    )
    final: float = option(
        0.0,
        "The score for an episode that reaches an answer, but whose answer is wrong and whose "
        "turns are not well formed.",
        at_least=0,
    )
    retrieval: float = option(
        0.0,
        "The extra score for a wrong answer in well-formed turns, if a tool's reply contained the "
        "correct answer.",
        at_least=0,
    )


@dataclass
class ToolsConfig:
    """The `tools` section: the tools that the model may call while it answers a question."""

    use: list[str] = option(
        [],
        "The tools that the model may call while it answers a question from a data set. Each is "
        "`search`, `python`, or the import path of your own tool. An empty list turns tools off.",
    )
    turns: int = option(
        2,
        "The number of turns in which the model may call a tool. It then gets one more turn to "
        "answer.",
        at_least=1,
    )
    reply_tokens: int = option(
        500,
        "The maximum length of a tool's reply, in tokens, including its tags. A longer reply is "
        "cut.",
        at_least=16,
    )
    context_tokens: int | None = option(
        None,
        "End an episode with tools once it reaches this many tokens, including its prompt. null "
        "uses the sampler's whole context.",
        at_least=2,
    )
    retries: int = option(
        6,
        "The number of times that a failed tool call is retried. The pause between tries doubles "
        "each time.",
        at_least=0,
    )
    concurrency: int = option(32, "The maximum number of tool calls that run at once.", at_least=1)
    search: SearchConfig = field(default_factory=SearchConfig)
    shaping: ShapingConfig = field(default_factory=ShapingConfig)


@dataclass
class HintsConfig:
    """The `hints` section: how much of a worked solution a training prompt reveals."""

    schedule: str = option(
        "none",
        "How to choose the share of a worked solution that a prompt reveals as a hint. `none` "
        "gives no hints. `beta` and `uniform` draw the share from a distribution that moves from "
        "`hints.start` to `hints.end`. `adaback` adapts it to the model's scores on each problem.",
        choices=("none", "beta", "uniform", "adaback"),
    )
    start: list[float] = option(
        [],
        "The two parameters of the hint distribution at the start of its schedule: alpha and beta "
        "for `beta`, or the lowest and highest share for `uniform`. An empty list means [5,5] for "
        "`beta` and [0,1] for `uniform`.",
        at_least=0,
    )
    end: list[float] = option(
        [],
        "The two parameters of the hint distribution at the end of its schedule, in the same form "
        "as `hints.start`. An empty list means [0.05,10] for `beta` and [0,0] for `uniform`.",
        at_least=0,
    )
    hold_steps: int = option(
        0,
        "The number of steps after `mix.warmup_steps` for which the hint distribution stays at "
        "`hints.start` before it begins to move.",
        at_least=0,
    )
    steps: int | None = option(
        None,
        "The number of steps after `mix.warmup_steps` until the hint distribution reaches "
        "`hints.end`. null takes the rest of the run.",
        at_least=1,
    )
    threshold: float = option(
        0.5,
        "With the `adaback` schedule, a problem gets longer hints if the mean score of its "
        "answers is below this value, and shorter hints otherwise.",
        at_least=0,
    )
    no_hint_chance: float = option(
        0.1,
        "With the `adaback` schedule, the probability that a prompt gets no hint at all.",
        at_least=0,
        at_most=1,
    )
    rationale_field: str | None = option(
        None,
        "The field of a data set's row that holds the worked solution from which hints are taken. "
        "null looks for `solution`, `response`, `completion`, `extra_info.answer` or `answer`.",
    )
    cut_at: str = option(
        "words",
        "The pieces into which a data set's worked solution is split. A hint is a whole number of "
        "these pieces.",
        choices=("words", "lines", "tokens"),
    )


@dataclass
class MixConfig:
    """The `mix` section: which environments each step trains on, and with what weights."""

    environments: list[str] = option(
        ["selfplay"],
        "The environments that every step trains on. Each is `selfplay`, `dataset`, `supervised`, "
        "or the import path of your own environment.",
    )
    weights: list[float] = option(
        [],
        "The weight of each environment's loss, in the order of `mix.environments`. An empty list "
        "gives every environment 1.",
        above=0,
    )
    warmup: str = option(
        "supervised", "The environment that runs alone during the first `mix.warmup_steps` steps."
    )
    warmup_steps: int = option(
        0,
        "The number of steps at the start of the run that train only on the environment in "
        "`mix.warmup`. 0 means no warm-up.",
        at_least=0,
    )

    @property
    def in_use(self) -> list[str]:
        """Every environment that the run uses, including that of the warm-up."""
        names = self.environments
        if self.warmup_steps:
            names = [self.warmup, *names]
        return list(dict.fromkeys(names))

    def shares_at(self, step: int) -> dict[str, float]:
        """The environments that this step trains on, each with the weight of its loss."""
        if step <= self.warmup_steps:
            return {self.warmup: 1.0}
        weights = self.weights or [1.0] * len(self.environments)
        return dict(zip(self.environments, weights, strict=True))
