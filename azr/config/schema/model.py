"""The keys for the model, its prompts and the engine that samples from it."""

from dataclasses import dataclass, replace

from azr.config.schema.fields import option

# The prompt tokens in one vLLM pass, unless `sampler.vllm.max_num_batched_tokens` is set.
VLLM_PREFILL_TOKENS = 16_384


def is_url(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


@dataclass
class ModelConfig:
    """The `model` section: which model to load, and where and in what precision it computes."""

    path: str = option(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "The model to load, as a Hugging Face Hub id or a local folder.",
    )
    revision: str | None = option(
        None, "The branch, tag or commit of the model on the Hub. null takes the default branch."
    )
    end_tokens: list[str] = option(
        [], "Extra tokens that end a reply, in addition to the model's own end tokens."
    )
    trust_remote_code: bool = option(
        False, "Allow the custom Python code that comes with the model to run."
    )
    device: str = option(
        "auto",
        "The device on which the model computes. `auto` takes a GPU if there is one, and "
        "otherwise the CPU.",
        choices=("auto", "cpu", "cuda", "mps"),
    )
    precision: str = option(
        "auto",
        "The number type of the model's matrix products. `auto` measures which type is faster. "
        "The weights that are trained are always kept in float32.",
        choices=("auto", "float32", "bfloat16"),
    )
    name: str | None = option(
        None,
        "In `azr eval`, `model.path` may be the URL of an OpenAI-compatible endpoint. This is then "
        "the name under which it serves the model.",
    )
    kernels: str = option(
        "auto",
        "How the learner and the torch sampler compute. `auto` takes the fastest way for the "
        "device. `reference` runs the GPU path's scheduler and shapes on ordinary torch "
        "operations, on any device. `plain` is the CPU's way, which compiles nothing.",
        choices=("auto", "reference", "plain"),
    )


@dataclass
class EndpointConfig:
    """The `endpoint` section: how a model behind an OpenAI-compatible URL is called."""

    concurrency: int = option(
        8, "The number of requests that are sent to the endpoint at once.", at_least=1, at_most=1024
    )
    retries: int = option(
        6,
        "The number of times that a request is sent again after status 429, a server's error, an "
        "aborted reply or a lost connection.",
        at_least=0,
    )
    timeout_seconds: float = option(
        600.0, "The number of seconds to wait for one reply from the endpoint.", above=0
    )


@dataclass
class PromptConfig:
    """The `prompt` section: how a task is worded and formatted for the model."""

    style: str = option(
        "think",
        "How a task is put to the model. `think` is the paper's format, with `<think>` and "
        "`<answer>` tags. `direct` is an ordinary request, and `plain` is text for the model to "
        "continue. `trace` is `plain`, but the model traces a call before it gives the result. "
        "`auto` picks `direct` for a chat model and `plain` for any other.",
        choices=("think", "direct", "plain", "trace", "auto"),
    )
    chat: bool | None = option(
        None,
        "Whether the `think` and `direct` styles use the model's chat template. null uses it if "
        "the model is a chat model.",
    )
    template: str | None = option(
        None,
        "A file with your own text to put around each task. It must hold `{task}` exactly once. "
        "null uses the built-in text.",
    )
    template_args: dict[str, str] = option(
        {},
        "Extra arguments for the model's chat template, as in "
        "`prompt.template_args.enable_thinking=false`.",
    )
    max_tokens: int = option(
        6144, "The maximum length of a training prompt, in tokens.", at_least=1
    )
    worked_examples: bool = option(
        True,
        "In the plain style, start each `code_i` prompt with two worked examples. An untrained "
        "model needs them, so the evaluation at step 0 always has them. A trained one does better "
        "without.",
    )
    wording: str | None = option(
        None,
        "A YAML file with your own prompt for any role and task kind. Evaluation of the trained "
        "model uses it too. null uses the built-in wording.",
    )

    @property
    def for_untrained(self) -> "PromptConfig":
        """These settings without what must be taught first: traces, and answers with no example."""
        style = "plain" if self.style == "trace" else self.style
        return replace(self, style=style, worked_examples=True)

    @property
    def is_plain(self) -> bool:
        """Whether a prompt is sure to be text that the model continues."""
        return self.style in ("plain", "trace")


@dataclass
class SamplerConfig:
    """The `sampler` section: the engine that generates replies, and how it samples them."""

    name: str = option(
        "torch",
        "The engine that generates replies. Choose it with `sampler=torch` or `sampler=vllm`.",
        choices=("torch", "vllm"),
    )
    temperature: float = option(
        1.0,
        "The sampling temperature in training and when the model writes seed tasks. Evaluation "
        "has its own setting.",
        above=0,
    )
    top_p: float = option(
        1.0,
        "In training and seeding, sample only from the likeliest tokens whose probabilities add "
        "up to this share (nucleus sampling). 1 turns that off.",
        above=0,
        at_most=1,
    )
    context_tokens: int | None = option(
        None,
        "The maximum length of a prompt and its reply together, in tokens. null uses the model's "
        "context length.",
        at_least=2,
    )
    max_sequences: int = option(
        256, "The maximum number of replies that one engine generates at once.", at_least=1
    )
    cache_tokens: int = option(
        65_536,
        "The number of prompt and reply tokens that the KV cache may grow to hold. Only the torch "
        "sampler uses this.",
        at_least=1,
    )
    tensor_parallel: int = option(
        1,
        "The number of devices over which each copy of the model is split for sampling. More than "
        "1 needs the vLLM sampler.",
        at_least=1,
    )
    memory_share: float = option(
        0.4,
        "The share of a GPU's memory that vLLM takes while it is awake. The engines of two models "
        "get half each. Only the vLLM sampler uses this.",
        above=0,
        at_most=1,
    )
    sleep: bool = option(
        True,
        "Put vLLM to sleep while the learner works on the same GPU, which frees its memory. Only "
        "the vLLM sampler uses this.",
    )
    vllm: dict[str, str] = option(
        {}, "Extra arguments for the vLLM engine, as in `sampler.vllm.enforce_eager=true`."
    )
    max_logprob_gap: float | None = option(
        0.25,
        "Stop the run if the sampler's and the learner's log-probs differ by more than this, on "
        "average per token. The limit is multiplied by one plus the number of steps by which the "
        "sampler lags. null turns the check off.",
        above=0,
    )
