"""Checks of a config: each key's own rules, rules that span keys, and keys without effect."""

import difflib
import math
import operator
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import Field, fields, is_dataclass
from typing import Any

from azr.config.credentials import refuse_secrets
from azr.config.own_options import option_use
from azr.config.schema import Config, EvalCommandConfig, EvalConfig, HintsConfig
from azr.config.schema.model import is_url
from azr.errors import UserError
from azr.plugins import is_import_path, load_plugin

_PLAIN_URL = r"https?://[^/@?]+(/[^?]*)?"
_BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le}

_PROPOSERS = ("proposer_rl", "proposer_imitation")
# The keys below `selfplay` that only these objectives read.
_READ_BY_OBJECTIVES = {
    "labels.": ("labels", "hindsight"),
    "hindsight": ("hindsight",),
    "solver.weight": ("solver_rl",),
    "rewards.wrong": ("solver_rl",),
    "rewards.malformed": ("solver_rl", "proposer_rl"),
    "proposer.weight": _PROPOSERS,
    "intrinsic.": _PROPOSERS,
    **{f"rewards.{key}": _PROPOSERS for key in ("learnability", "unlearnable", "repetition")},
    "rewards.proposer": _PROPOSERS,
}


def options(section: Any, prefix: str = "") -> Iterator[tuple[str, "Field[Any]", Any]]:
    """Yield each dotted key of a config, with its field and its value."""
    for field in fields(section):
        value = getattr(section, field.name)
        if is_dataclass(value):
            yield from options(value, f"{prefix}{field.name}.")
        else:
            yield f"{prefix}{field.name}", field, value


def nearest(word: str, known: Iterable[str], list_all: bool = False) -> str:
    """Return a sentence that suggests the known word closest to a mistyped one."""
    known = list(known)
    last = word.rpartition(".")[2]
    # Try a near miss, else the same name in another section, else anything alike.
    close = difflib.get_close_matches(word, known, cutoff=0.85)
    if not close and (namesakes := [name for name in known if name.rpartition(".")[2] == last]):
        return f"Did you mean {' or '.join(namesakes[:3])}?"
    close = close or difflib.get_close_matches(word, known, cutoff=0.5)
    if close:
        return f"Did you mean {close[0]}?"
    return (
        f"Choose from {', '.join(known)}."
        if list_all or len(known) < 12
        else "`azr train --dry-run` lists the keys."
    )


def check(config: Config | EvalCommandConfig) -> None:
    for key, field, value in options(config):
        refuse_secrets(key, value, names_are_settings=not key.endswith("data"))
        if field.type == dict[str, Any]:
            continue  # each generator checks its own settings
        items = list(value.values()) if isinstance(value, dict) else value
        for item in items if isinstance(items, list) else [items]:
            _check_value(key, field, item)
    _check_shared(config)
    if isinstance(config, Config):
        _check_eval(config.eval, "eval.")
        _check_training(config)
    else:
        _check_eval(config, "")
        if is_url(config.model.path):
            _check_endpoint(config.model.path, config.model.name, "model.path", "model.name")


def refuse_unused(config: Config, given: Collection[str]) -> None:
    """Raise UserError if a key in `given` has no effect with the rest of the config."""
    algorithm, rules, used = config.algorithm, config.selfplay, config.mix.in_use
    hints, kl, has_vllm = config.hints.schedule, algorithm.kl, config.sampler.name == "vllm"
    may_reason = not config.prompt.is_plain
    is_plain = config.prompt.is_plain or config.prompt.style == "auto"
    has_answers = rules.trains("solver_rl") or (may_reason and rules.trains("labels"))
    has_traces = config.prompt.style == "trace" or (may_reason and not rules.labels.as_reasoning)
    # By key prefix: what those keys need to have an effect, and whether the config has it.
    needs: dict[tuple[str, ...], tuple[str, object]] = {
        **{
            (f"{name}.",): (f"{name} in mix.environments", name in used)
            for name in ("selfplay", "dataset", "supervised")
        },
        ("ablation",): ("selfplay in mix.environments", "selfplay" in used),
        ("selfplay.labels.fade_at", "selfplay.labels.as_reasoning"): (
            "prompt.style=think or direct",
            may_reason,
        ),
        ("selfplay.labels.fade_at",): ("selfplay.labels.as_reasoning", rules.labels.as_reasoning),
        ("selfplay.solver.estimates",): (
            "proposer_rl in selfplay.objectives",
            rules.measures_proposals or not rules.solver.estimates,
        ),
        ("selfplay.solver.samples",): (
            "solver_rl in selfplay.objectives",
            has_answers or rules.measures_proposals,
        ),
        **{
            (f"selfplay.{key}",): (
                f"{' or '.join(readers)} in selfplay.objectives",
                set(readers) & set(rules.objectives),
            )
            for key, readers in _READ_BY_OBJECTIVES.items()
        },
        ("selfplay.cold_start.",): ("prompt.style=think", config.prompt.style == "think"),
        tuple(f"selfplay.cold_start.{key}" for key in ("proposer", "solver", "penalty")): (
            "selfplay.cold_start.enabled=true",
            rules.cold_start.enabled,
        ),
        ("selfplay.proposer.skip",): (
            "selfplay.share_programs",
            rules.share_programs or not rules.proposer.skip,
        ),
        ("selfplay.rewards.band",): (
            "selfplay.rewards.learnability=band",
            rules.rewards.learnability == "band",
        ),
        ("selfplay.proposer.model_name", "endpoint."): (
            "a URL as selfplay.proposer.model",
            is_url(rules.proposer.model),
        ),
        ("selfplay.proposer.lr",): ("selfplay.proposer.train=true", rules.proposer.train),
        ("selfplay.solver.trace_tokens",): ("prompt.style=trace", has_traces),
        ("selfplay.proposer.style",): ("a selfplay.proposer.model", not rules.proposer.is_shared),
        ("selfplay.proposer.weight",): (
            "a proposer that is shared, or selfplay.proposer.train=true",
            rules.proposer.is_trained,
        ),
        ("model.name",): ("`azr eval` and a URL as model.path", False),
        ("selfplay.proposer.imitation",): (
            "proposer_imitation in selfplay.objectives, and a trained proposer with a weight",
            not rules.proposer.imitation or rules.trains("proposer_imitation"),
        ),
        ("prompt.worked_examples",): ("prompt.style=plain", is_plain),
        ("tools.use",): ("an environment other than selfplay", used != ["selfplay"]),
        ("tools.t", "tools.r", "tools.c", "tools.shaping."): ("tools.use", config.tools.use),
        ("tools.search.",): ("search in tools.use", "search" in config.tools.use),
        ("tools.search.url",): ("tools.search.corpus=null", not config.tools.search.corpus),
        ("hints.schedule",): (
            "dataset in mix.environments, or code_o in selfplay.kinds",
            "dataset" in used or ("selfplay" in used and "code_o" in config.selfplay.kinds),
        ),
        ("hints.",): ("solver_rl in selfplay.objectives", has_answers or "dataset" in used),
        ("hints.start", "hints.end", "hints.hold_steps", "hints.steps"): (
            "hints.schedule=beta or uniform",
            hints in ("beta", "uniform"),
        ),
        ("hints.threshold", "hints.no_hint"): ("hints.schedule=adaback", hints == "adaback"),
        ("hints.rationale_field", "hints.cut_at"): (
            "hints.schedule and a data set",
            hints != "none" and "dataset" in used,
        ),
        ("upload.checkpoints", "upload.public"): ("upload.repo", config.upload.repo),
        ("critic.", "algorithm.lam"): ("algorithm.estimator=gae", algorithm.estimator == "gae"),
        ("algorithm.gamma",): (
            "algorithm.estimator=reinforce_plus_plus or gae",
            algorithm.estimator in ("reinforce_plus_plus", "gae")
            or is_import_path(algorithm.estimator),
        ),
        ("algorithm.mean_penalty",): (
            "algorithm.estimator=grpo_neg",
            algorithm.estimator == "grpo_neg",
        ),
        ("algorithm.kl.reference", "algorithm.kl.revision"): (
            "algorithm.kl.loss_coef or reward_coef",
            kl.loss_coef or kl.reward_coef,
        ),
        ("algorithm.importance_",): ("algorithm.importance", config.importance != "none"),
        ("learner.lora.alpha", "learner.lora.targets"): (
            "learner.lora.rank",
            config.learner.lora.rank,
        ),
        tuple(f"selfplay.composite.{key}" for key in ("start_step", "m", "grows")): (
            "selfplay.composite.chance",
            config.selfplay.composite.chance,
        ),
        ("sampler.vllm.", "sampler.memory_share", "sampler.sleep"): ("sampler=vllm", has_vllm),
        ("sampler.cache_tokens",): ("sampler=torch", not has_vllm),
    }
    for starts, (need, is_met) in needs.items():
        for key in given:
            if key.startswith(starts) and not is_met:
                raise UserError(f"{key} has no effect without {need}.")
    readers = {"selfplay.kinds": rules.kinds, "mix.environments": used}
    refuse_unread_options(config.options, readers, given)


def refuse_unread_options(
    names: Collection[str], readers: Mapping[str, Iterable[str]], given: Collection[str]
) -> None:
    """Raise UserError for an `options.NAME` that none of the user's classes reads.

    `readers` has the kinds and environments in use, by the key that names them. A name that a
    preset sets, or that may be read in a way that the source hides, is refused only as a typo.
    """
    if not names:
        return
    paths = [(path, key) for key in readers for path in readers[key] if is_import_path(path)]
    plugins = [load_plugin(path, key) for path, key in paths]
    use = option_use(plugin for plugin in plugins if isinstance(plugin, type))
    known = use.names | use.words if use.is_open else use.names
    for name in sorted({*names} - known):
        unset = sorted(known - {*names})
        if use.is_open:  # a word may be part of a name that is computed
            unset = [word for word in unset if not (name.startswith(word) or name.endswith(word))]
        is_certain = f"options.{name}" in given and not use.is_open
        if meant := difflib.get_close_matches(name, unset, cutoff=0.6 if is_certain else 0.8):
            advice = f"Did you mean options.{meant[0]}?"
        elif is_certain:
            advice = f"They read {', '.join(sorted(known))}." if known else "Leave it out."
        else:
            continue
        raise UserError(f"options.{name} is read by no task kind or environment in use. {advice}")


def _check_eval(config: EvalConfig, prefix: str) -> None:
    if config.samples > 1 and config.temperature == 0:
        raise UserError(f"At {prefix}temperature=0 all samples are equal. Raise it, or take one.")
    for name in config.data:
        if not re.fullmatch(r"\w[\w-]*", name):
            raise UserError(f"{prefix}data: {name!r} must be letters, digits, _ and - alone.")


def _check_training(config: Config) -> None:
    selfplay = config.selfplay
    if not selfplay.kinds or len(set(selfplay.kinds)) < len(selfplay.kinds):
        raise UserError("selfplay.kinds must name at least one kind, and none twice.")
    mix, intrinsic, algorithm = config.mix, selfplay.intrinsic, config.algorithm
    if not mix.environments or len(set(mix.environments)) < len(mix.environments):
        raise UserError("mix.environments must name at least one environment, and none twice.")
    for key, values, names in (
        ("mix.weights", mix.weights, mix.environments),
        ("selfplay.intrinsic.coefs", intrinsic.coefs, intrinsic.terms),
        ("selfplay.intrinsic.caps", intrinsic.caps, intrinsic.terms),
    ):
        if values and len(values) != len(names):
            raise UserError(f"{key} needs one number for each of [{', '.join(names)}].")
    _check_hints(config.hints)
    if (
        config.run.minutes
        and config.hints.schedule in ("beta", "uniform")
        and not config.hints.steps
    ):
        raise UserError("With run.minutes, set hints.steps, since the number of steps is unknown.")
    _check_proposer(config)
    for role, budget, limit in (
        ("proposer", selfplay.cold_start.proposer_budget, selfplay.proposer.max_tokens),
        ("solver", selfplay.cold_start.solver_budget, selfplay.solver.max_tokens),
    ):
        if selfplay.cold_start.enabled and budget and budget >= limit:
            raise UserError(
                f"selfplay.cold_start.{role}_budget={budget} leaves no room for an answer within "
                f"selfplay.{role}.max_tokens={limit}. Lower the first, or raise the second."
            )
    if selfplay.composite.min_parts > selfplay.composite.max_parts:
        raise UserError("selfplay.composite.min_parts cannot be above max_parts.")
    if algorithm.min_success > algorithm.max_success:
        raise UserError("algorithm.min_success cannot be above max_success.")
    if algorithm.old_logprobs == "sampler" and config.importance != "none":
        raise UserError(
            "algorithm.importance would correct twice for the sampler. Leave it out, or set "
            "algorithm.old_logprobs=learner."
        )
    if algorithm.kl.target and not algorithm.kl.reward_coef:
        raise UserError("algorithm.kl.target adapts algorithm.kl.reward_coef. Set that above 0.")
    if config.critic.warmup_steps and algorithm.estimator != "gae":
        raise UserError("critic.warmup_steps needs algorithm.estimator=gae, which has a critic.")
    if config.cluster.nodes > 1 and not config.cluster.address:
        raise UserError("Several cluster.nodes need a Ray cluster. Set cluster.address.")
    if len(config.learner.betas) != 2 or not all(0 <= beta < 1 for beta in config.learner.betas):
        raise UserError("learner.betas must be two numbers from 0 to below 1, such as [0.9,0.99].")
    if selfplay.solve_rate == "likelihood" and selfplay.proposer.is_shared:
        raise UserError(
            "selfplay.solve_rate=likelihood is known only once the solver has learned, so it needs "
            "a proposer of its own. Set selfplay.proposer.train=true, or selfplay.proposer.model."
        )
    if selfplay.solve_rate == "likelihood" and not selfplay.trains("labels"):
        raise UserError("selfplay.solve_rate=likelihood needs labels in selfplay.objectives.")
    if selfplay.solve_rate == "none" and selfplay.measures_proposals:
        raise UserError(
            "selfplay.solve_rate=none leaves no solve rate for proposer_rl, your own rewards, "
            "intrinsic terms or selfplay.buffer.keep. Turn those off."
        )
    if "selfplay" in config.mix.in_use and not selfplay.objectives:
        raise UserError("selfplay.objectives is empty, so the model would learn nothing.")
    if selfplay.proposer.train and not {*_PROPOSERS} & {*selfplay.objectives}:
        raise UserError(
            f"selfplay.proposer.train=true needs {' or '.join(_PROPOSERS)} in selfplay.objectives."
        )
    if (selfplay.solver.estimates or selfplay.solver.samples) < 2:
        raise UserError(
            "With one answer, every task is always or never solved, which no role can learn from. "
            "Raise selfplay.solver.estimates, or selfplay.solver.samples if that is 0."
        )


def _check_proposer(config: Config) -> None:
    proposer, band = config.selfplay.proposer, config.selfplay.rewards.band
    if len(band) != 2 or band[0] > band[1]:
        raise UserError(
            "selfplay.rewards.band must be a lower and an upper rate, such as [0.2,0.8]."
        )
    if is_url(config.model.path):
        raise UserError("model.path cannot be a URL in training. Only selfplay.proposer.model can.")
    if is_url(proposer.model):
        _check_endpoint(
            proposer.model,
            proposer.model_name,
            "selfplay.proposer.model",
            "selfplay.proposer.model_name",
        )
        if proposer.train:
            raise UserError("selfplay.proposer.train=true cannot train a model behind a URL.")


def _check_endpoint(url: str, name: str | None, key: str, name_key: str) -> None:
    if not re.fullmatch(_PLAIN_URL, url):
        raise UserError(f"{key} must hold no credentials or query. Set OPENAI_API_KEY instead.")
    if not name:
        raise UserError(
            f"{key} is a URL, so set {name_key} to the name of the model that it serves."
        )


def _check_hints(hints: HintsConfig) -> None:
    for key, pair in (("hints.start", hints.start), ("hints.end", hints.end)):
        if pair and hints.schedule == "beta" and not (len(pair) == 2 and all(pair)):
            raise UserError(f"{key} must be alpha and beta, both above 0, such as [5,5].")
        if (
            pair
            and hints.schedule == "uniform"
            and not (len(pair) == 2 and pair[0] <= pair[1] <= 1)
        ):
            raise UserError(f"{key} must be a lower and an upper portion, such as [0,0.5].")


def _check_shared(config: Config | EvalCommandConfig) -> None:
    if not re.fullmatch(_PLAIN_URL, config.tools.search.url):
        raise UserError(
            "tools.search.url must be an http or https URL, with no credentials or query."
        )
    if config.sampler.name == "torch" and config.sampler.tensor_parallel > 1:
        raise UserError("sampler.tensor_parallel needs sampler=vllm.")
    if config.sandbox.urls and (config.sandbox.workers or not config.sandbox.kernel):
        raise UserError(
            "With sandbox.urls, each service sets its own workers and confinement. "
            "Leave out sandbox.workers and sandbox.kernel."
        )
    if any(re.search("[@?#]", url) for url in config.sandbox.urls):
        raise UserError(
            "sandbox.urls must hold no credentials or query. Set AZR_SANDBOX_TOKEN instead."
        )
    if config.prompt.chat and config.prompt.is_plain:
        raise UserError(
            "prompt.chat=true needs prompt.style=think or direct: the plain style has no chat "
            "template."
        )


def _check_value(key: str, field: "Field[Any]", value: Any) -> None:
    rules = field.metadata
    if isinstance(value, float) and not math.isfinite(value):
        raise UserError(f"{key} must be a finite number, not {value}.")
    if isinstance(value, list | dict) or value == "":
        raise UserError(f"{key} cannot hold {value!r}.")
    is_plugin = rules.get("or_plugin") and is_import_path(value)
    if "choices" in rules and value not in (*rules["choices"], None) and not is_plugin:
        raise UserError(f"{key} cannot be {value!r}. {nearest(value, rules['choices'])}")
    for rule, holds in _BOUNDS.items():
        if rule in rules and value is not None and not holds(value, rules[rule]):
            raise UserError(f"{key} must be {rule.replace('_', ' ')} {rules[rule]}, not {value}.")
