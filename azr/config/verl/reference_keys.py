"""The keys that the reference implementation of Absolute Zero adds to verl's."""

from typing import Any

from azr.config.verl.rules import (
    Outcome,
    RefusedError,
    Rule,
    Source,
    choice,
    ignored,
    listed,
    only,
    to,
    when,
)
from azr_sandbox.worker.imports import is_allowed

_TERMS = {
    "complexity_reward": "complexity",
    "halstead_reward": "halstead",
    "mean_edit_distance_reward": "edit_distance",
    "answer_diversity_reward": "diversity",
    "f_input_answer_diversity_reward": "input_diversity",
    "f_output_answer_diversity_reward": "output_diversity",
}
_REMOVALS = {
    "remove_comments": "comments",
    "remove_after_return": "top_level",
    "remove_print": "prints",
}
_ENTRIES = {
    "not_first": "first",
    "not_last": "last",
    "any_first": "f_or_first",
    "any_last": "f_or_last",
}


def _seed_count(source: Source) -> int:
    return source.batch * source.get("*.update_iteration", 1) * source.get("*.seed_batch_factor", 4)


def _seeds(_: Any, source: Source) -> Outcome:
    """Translate the seed files. The model writes the seeds of a kind that has no file."""
    kinds = set(source.get("azr.problem_types", ["code_i", "code_o", "code_f"]))
    wanted = {
        "seed_dataset": {"code_i", "code_o"},
        "code_f_seed_dataset": {"code_f"},
        "error_seed_dataset": {"code_e"},
    }
    files = [source.get(f"azr.{key}") for key, served in wanted.items() if kinds & served]
    return {
        "selfplay.seeds": list(filter(None, files)),
        "selfplay.max_seeds": _seed_count(source),
        "selfplay.model_seeds": 0 if all(files) else _seed_count(source),
    }


def _terms(_: Any, source: Source) -> Outcome:
    on = [name for name in _TERMS if source.get(f"azr.*.{name}.enabled")]
    return {
        "selfplay.intrinsic.terms": [_TERMS[name] for name in on],
        "selfplay.intrinsic.coefs": [source.get(f"azr.*.{name}.coef", 0.0) for name in on],
        "selfplay.intrinsic.caps": [source.get(f"azr.*.{name}.max", 0.5) for name in on],
    }


def _if_enabled(term: str) -> Rule:
    return when(lambda source: source.get(f"azr.*.{term}.enabled"), _terms, "the term is off")


def _removals(_: bool, source: Source) -> Outcome:
    chosen = [ours for theirs, ours in _REMOVALS.items() if source.get(f"azr.*.{theirs}")]
    return {"selfplay.proposer.remove": chosen}


def _own_tests(_: bool, source: Source) -> Outcome:
    if source.get("azr*.reject_test_input_in_code"):
        how = "reject"
    elif source.get("azr*.remove_input_from_snippet"):
        how = "discourage"
    else:
        how = "allow"
    return {"selfplay.proposer.own_tests": how}


def _examples(_: Any, source: Source) -> Outcome:
    chance = source.get("azr*.include_references", 1)  # a probability, or true or false
    shown = source.get("azr*.io_n", 6) * chance
    if shown != int(shown):
        raise RefusedError("examples are shown always or never")
    return {"selfplay.proposer.examples": int(shown)}


def _bans(words: list[str], _: Source) -> Outcome:
    """Ban only the imports that the sandbox allows, since it refuses the others anyway."""
    return {"selfplay.proposer.banned_imports": list(filter(is_allowed, words))}


def _composite(rule: Rule) -> Rule:
    def is_on(source: Source) -> bool:
        return (
            min(source.get(f"azr*.composite_{key}", 0) for key in ("start_step", "function_n_max"))
            > 0
        )

    return when(is_on, rule, "composite functions are off")


KEYS: dict[str, Rule] = {
    "reward_fn.extraction_type": choice(
        "prompt.style",
        {f"answer_{way}": "think" for way in ("conditional", "addition", "multiply")},
    ),
    "reward_fn.math_metric": ignored("self-play grades no math"),
    "reward_fn.splitter": ignored("a reply is graded apart from its prompt"),
    "reward_fn.boxed_retry": only(False, otherwise="a reply without answer tags is malformed"),
    "*.format_reward": choice("prompt.style", {True: "think", False: "direct"}),
    "azr.problem_types": to("selfplay.kinds", by=listed),
    "azr.output_*_path": ignored("buffers/ holds the seeds, and `azr seed` writes seed files"),
    "azr.*seed_dataset": _seeds,
    "azr*.seed_batch_factor": lambda _, s: {"selfplay.max_seeds": _seed_count(s)},
    "azr*.generate_seed_dataset_only": only(False, otherwise="use `azr seed`"),
    "azr*.pretrain_pred_steps": to("selfplay.solver.warmup_steps", by=lambda steps: max(0, steps)),
    "azr*.train_propose": to("selfplay.proposer.weight", by=float),
    "azr.executor": ignored("programs run in azr's sandbox"),
    "azr*.execute_max_timeout": to("sandbox.cpu_seconds"),
    "azr*.ast_check": ignored("programs are always parsed first"),
    "azr*.batched_estimate": ignored("it has none in the reference implementation either"),
    "azr*.pred_data_mix_strategy": choice(
        "selfplay.solver.choice",
        {
            "max_new": "new_first",
            "half_new": "half_new",
            "uniform_total": "uniform",
            "step": "recent",
        },
    ),
    "azr*.past_epoch_window": to("selfplay.solver.new_steps"),
    "azr*.gen_data_probabilities_strategy": choice(
        "selfplay.proposer.choice", {"uniform": "uniform", "step": "recent"}
    ),
    "azr*.valid_program_filter": choice(
        "selfplay.buffer.keep",
        {"all": "all", "non_one": "not_always_solved", "non_extremes": "sometimes_solved"},
    ),
    "azr*.update_iteration": to("selfplay.buffer.refresh_every"),
    "azr*.max_programs": to("selfplay.buffer.size", by=lambda size: size or 1 << 40),
    "azr*.n_samples": to("selfplay.solver.estimates"),
    "azr*.num_inputs": to("selfplay.proposer.inputs"),
    "azr*.io_n": _examples,
    "azr*.include_references": _examples,
    "azr*.code_f_reward_type": to("selfplay.rewards.code_f"),
    "azr*.generation_accuracy_convertion": to("selfplay.rewards.learnability"),
    "azr*.banned_words": _bans,
    "azr*.banned_keywords_for_errors_and_exceptions": to(
        "selfplay.proposer.banned_error_statements"
    ),
    "azr*.reject_multiple_functions": to("selfplay.proposer.single_function"),
    "azr*.f_replace_location": choice("selfplay.proposer.entry", _ENTRIES),
    "azr*.reject_test_input_in_code": _own_tests,
    "azr*.remove_input_from_snippet": _own_tests,
    "azr*.code_location": only(
        "first", otherwise="the last fence is the input's, not the program's"
    ),
    "azr*.extract_code_block": only(
        True, otherwise="an answer without a fence is already taken whole"
    ),
    **{f"azr*.{name}": _removals for name in _REMOVALS},
    "azr*.use_original_code_as_ref": to("selfplay.intrinsic.own_part"),
    "azr*.intrinsic_combine_method": to("selfplay.intrinsic.combine"),
    "azr*.answer_diversity_reward.hierarchical": to("selfplay.intrinsic.hierarchical"),
    "azr*.f_*_diversity_reward.hierarchical": ignored("answer_diversity_reward's decides"),
    **{
        f"azr*.{term}.{part}": _if_enabled(term)
        for term in _TERMS
        for part in ("enabled", "coef", "max")
    },
    "azr*.composite_start_step": _composite(
        lambda step, s: {
            "selfplay.composite.start_step": step,
            "selfplay.composite.chance": s.get("azr*.composite_chance", 0.5),
        }
    ),
    "azr*.composite_chance": _composite(to("selfplay.composite.chance")),
    "azr*.composite_function_n_min": _composite(to("selfplay.composite.min_parts")),
    "azr*.composite_function_n_max": _composite(to("selfplay.composite.max_parts")),
    "azr*.composite_scheduler": _composite(to("selfplay.composite.grows")),
    "azr*.composite_scheduler.enabled": _composite(to("selfplay.composite.grows")),
}
