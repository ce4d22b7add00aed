"""The keys for self-play's proposer."""

from dataclasses import dataclass

from azr.config.schema.fields import option


@dataclass
class ProposerConfig:
    """The `selfplay.proposer` section: how the model proposes tasks, and which are valid."""

    skip: list[str] = option(
        ["code_i", "code_f", "sql_query", "library_call"],
        "The task kinds for which the proposer is not prompted, as long as they get the programs "
        "of another kind through `selfplay.share_programs`.",
    )
    prompts: int = option(
        64, "The number of proposer prompts in each step, for each task kind.", at_least=1
    )
    samples: int = option(
        8, "The number of proposals that are sampled for each proposer prompt.", at_least=1
    )
    model: str = option(
        "shared",
        "The model that proposes. `shared` is the solver itself, and `frozen` is a copy of its "
        "starting weights. Any other value is a Hub id, a model's folder, or the URL of an "
        "OpenAI-compatible endpoint.",
    )
    model_name: str | None = option(
        None, "The name under which the endpoint in `selfplay.proposer.model` serves its model."
    )
    train: bool = option(
        False,
        "Train a proposer of its own, apart from the solver. It starts from "
        "`selfplay.proposer.model`, or else from the solver's starting weights.",
    )
    lr: float | None = option(
        None,
        "The learning rate of a proposer that is trained apart. null is `learner.lr`.",
        at_least=0,
    )
    style: str | None = option(
        None,
        "The prompt style of a proposer that is not the solver. null uses `prompt.style`, except "
        "that an endpoint takes `direct` in place of `think`.",
        choices=("think", "direct", "plain", "auto"),
    )
    topics: str | None = option(
        "builtins",
        "Give each proposer prompt a topic. `builtins` takes the methods of Python's own types and "
        "its built-in functions. Any other value is a text file with a topic on each line. Topics "
        "that yield new tasks which the solver has not mastered come up more often. null gives "
        "no topic.",
    )
    corpus: str | None = option(
        None,
        "A file or a folder of code or text. A proposer prompt then shows a passage from it, and "
        "asks for a task on its subject.",
    )
    targets: str | None = option(
        None,
        "Ask the proposer for easier relatives of hard tasks. `true` takes the buffer's tasks that "
        "the solver has failed. Any other value is a seed file of such tasks.",
    )
    grow: float = option(
        0.0,
        "The share of proposer prompts that ask for one more step in a program that the solver has "
        "mastered. Until there is such a program, they are ordinary prompts.",
        at_least=0,
        at_most=1,
    )
    show_solve_rates: bool = option(
        False, "Tell the proposer how often the solver got each of its examples right, if known."
    )
    examples: int = option(
        6,
        "The number of earlier tasks that a prompt for a new program shows as examples.",
        at_least=0,
    )
    inputs: int = option(
        10,
        "The number of inputs in a `code_f` task. The solver sees the first half with their "
        "outputs, and the rest are hidden tests.",
        at_least=2,
    )
    max_tokens: int = option(8096, "The maximum length of a proposal, in tokens.", at_least=1)
    weight: float = option(
        0.25,
        "The weight of the proposer's objectives. At 0, tasks are still proposed, but the model is "
        "not trained on its proposals.",
        at_least=0,
    )
    imitation: float = option(
        8.0,
        "The weight of the `proposer_imitation` objective. It is multiplied by "
        "`selfplay.proposer.weight`, and by each proposal's reward. A reward below 0 counts as 0.",
        at_least=0,
    )
    choice: str = option(
        "lean",
        "How the examples in a proposer prompt are drawn from the buffer of earlier tasks. "
        "`uniform` gives every task the same chance. `recent` favours newer tasks, by weighting "
        "each with the step that proposed it plus one. `lean` favours programs of several "
        "lines in which every part matters to the output.",
        choices=("uniform", "recent", "lean"),
    )
    entry: str = option(
        "f_or_first",
        "Which function of a proposed program is renamed to `f`, the function that the task "
        "calls. `first` and `last` choose by position. `f_or_first` and `f_or_last` do so only if "
        "the program has no `f` already.",
        choices=("f_or_first", "f_or_last", "first", "last"),
    )
    remove: list[str] = option(
        ["comments", "extra_results"],
        "The parts that are removed from a proposed program before it runs. `comments` includes "
        "docstrings, `top_level` is every top-level statement other than an import, function or "
        "class, and `prints` is the `print` statements. `extra_results` is every returned value "
        "after the first, such as the 0 in `return text, 0`.",
        choices=("comments", "top_level", "prints", "extra_results"),
    )
    own_tests: str = option(
        "allow",
        "How to treat a proposed program that contains a test of itself. `allow` accepts it. "
        "`discourage` asks in the prompt for no such tests, but still accepts it. `reject` also "
        "makes the proposal invalid.",
        choices=("allow", "discourage", "reject"),
    )
    banned_error_statements: list[str] = option(
        ["raise"],
        "The Python statements that make a proposed `code_e` (error prediction) task invalid.",
        choices=("raise", "assert", "try", "except"),
    )
    single_function: bool = option(
        False, "Treat a proposed program with more than one `def` as invalid."
    )
    banned_imports: list[str] = option(
        [],
        "Modules that a proposed program may not import, in addition to those that the sandbox "
        "refuses.",
    )

    @property
    def is_shared(self) -> bool:
        """Whether one set of weights both proposes and solves."""
        return self.model == "shared" and not self.train

    @property
    def is_trained(self) -> bool:
        return self.is_shared or self.train
