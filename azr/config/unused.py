"""Keys that a user may set, but that the rest of the config leaves without any effect."""

from collections.abc import Collection

from azr.config.schema import Config
from azr.errors import UserError


def refuse_unused(config: Config, given: Collection[str]) -> None:
    algorithm, rules, used = config.algorithm, config.selfplay, config.mix.in_use
    hints, kl, has_vllm = config.hints.schedule, algorithm.kl, config.sampler.name == "vllm"
    # What the keys that start so need, and whether they have it.
    needs: dict[tuple[str, ...], tuple[str, object]] = {
        **{
            (f"{name}.",): (f"{name} in mix.environments", name in used)
            for name in ("selfplay", "dataset", "supervised")
        },
        ("ablation",): ("selfplay in mix.environments", "selfplay" in used),
        ("selfplay.labels.warmup_steps", "selfplay.labels.fade_at"): (
            "selfplay.labels.weight, and prompt.style=think or direct",
            rules.labels.weight and config.prompt.style != "plain",
        ),
        ("selfplay.cold_start.",): ("prompt.style=think", config.prompt.style == "think"),
        tuple(f"selfplay.cold_start.{key}" for key in ("proposer", "solver", "penalty")): (
            "selfplay.cold_start.enabled=true",
            rules.cold_start.enabled,
        ),
        ("selfplay.proposer.kinds",): (
            "selfplay.share_programs, and each of them in selfplay.kinds",
            rules.share_programs and {*rules.proposer.kinds} <= {*rules.kinds},
        ),
        ("tools.use",): ("an environment other than selfplay", used != ["selfplay"]),
        ("tools.t", "tools.r", "tools.c", "tools.shaping."): ("tools.use", config.tools.use),
        ("tools.search.",): ("search in tools.use", "search" in config.tools.use),
        ("tools.search.url",): ("tools.search.corpus=null", not config.tools.search.corpus),
        ("hints.schedule",): (
            "dataset in mix.environments, or code_o in selfplay.kinds",
            "dataset" in used or ("selfplay" in used and "code_o" in config.selfplay.kinds),
        ),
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
            algorithm.estimator in ("reinforce_plus_plus", "gae"),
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
