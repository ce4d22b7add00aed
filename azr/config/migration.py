"""Brings a stored config up to today's keys, so that it means what it meant when it was stored.

Whatever reads a run's `config.yaml`, or the history in its `run.json`, gets it through `migrated`.
"""

from copy import deepcopy
from typing import Any

from azr.errors import UserError

# A stored config has its format beside its keys. Releases 0.1.0 and 0.2.0 wrote none, which is 1.
FORMAT_KEY, CONFIG_FORMAT = "format", 2

# Each key or whole section that is gone, with its upgrade step in one sentence.
REMOVED = {
    "selfplay.fresh_inputs": "Leave it out: inputs are always drawn afresh.",
    "selfplay.proposer.kinds": "Name the other kinds in selfplay.proposer.skip.",
    "selfplay.proposer.trained_prompts": (
        "To train the proposer by RL, add proposer_rl to selfplay.objectives."
    ),
    "selfplay.solver.same_step": "Leave it out: a task may be solved in the step that proposes it.",
    "selfplay.labels.tasks": "Set selfplay.solver.tasks: in the plain style, each gets a label.",
    "selfplay.labels.warmup_steps": "Leave it out: a task that is never solved gets a label.",
    "selfplay.buffer.by_behaviour": (
        "Leave it out: behaviours are compared unless selfplay.buffer.max_per_shape is null."
    ),
    "selfplay.buffer.trivial": "Leave it out: a program is always judged on many inputs.",
}

# The keys that a config of format 1 may lack, with the values that do what was done without them.
# The schema's defaults cannot serve, since a release may change them.
_AS_IT_WAS: dict[str, Any] = {
    # Since 0.1.0
    "model.name": None,
    "prompt.template_args": {},
    "prompt.worked_examples": True,
    "prompt.wording": None,
    "selfplay.hindsight": 0,
    "selfplay.shuffle": False,
    "selfplay.proposer.model": "shared",
    "selfplay.proposer.model_name": None,
    "selfplay.proposer.train": False,
    "selfplay.proposer.style": None,
    "selfplay.proposer.trained_prompts": None,
    "selfplay.proposer.topics": None,
    "selfplay.proposer.corpus": None,
    "selfplay.proposer.targets": None,
    "selfplay.proposer.show_solve_rates": False,
    "selfplay.proposer.imitation": 0.0,
    "selfplay.solver.code_f_tasks": None,
    "selfplay.solver.weight": 1.0,
    "selfplay.labels.tasks": 0,
    "selfplay.labels.input_variants": None,
    "selfplay.labels.fade_at": 0.0,  # it had no labels outside the plain style
    "selfplay.cold_start.enabled": False,
    "selfplay.cold_start.proposer_budget": None,
    "selfplay.cold_start.solver_budget": None,
    "selfplay.cold_start.penalty": 0.25,
    "selfplay.rewards.against_chance": False,
    "selfplay.rewards.band": [0.2, 0.8],
    "selfplay.rewards.repetition": 0.0,
    "selfplay.rewards.proposer": None,
    "dataset.gym": {},
    "supervised.gym": {},
    "algorithm.loss": "ppo",
    "algorithm.old_logprobs": "learner",
    "learner.freeze_embeddings": False,
    "endpoint.concurrency": 8,
    "endpoint.retries": 6,
    "endpoint.timeout_seconds": 600.0,
    "eval.gym": {},
    "run.check_disk": True,
    "run.fork": None,
    # Since 0.2.0
    "model.kernels": "auto",
    "selfplay.proposer.grow": 0.0,
    "run.minutes": None,
    "selfplay.labels.as_reasoning": True,
    "selfplay.library": None,
    "selfplay.proposer.lr": None,
    "selfplay.solver.trace_tokens": 512,
    "selfplay.solve_rate": "samples",
    "sandbox.unconfined_scripts": False,
}


def migrated(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a whole stored config in today's format. Both are flat, with dotted keys."""
    stored_format = settings.get(FORMAT_KEY, 1)
    if not isinstance(stored_format, int):
        raise UserError(f"A stored config's format must be a number, not {stored_format!r}.")
    if stored_format > CONFIG_FORMAT:
        raise UserError("The stored config was written by a newer azr. Upgrade to use it.")
    if stored_format < 2:
        settings = _from_format_1(settings)
    kept = {key: value for key, value in settings.items() if _upgrade_step(key) is None}
    return kept | {FORMAT_KEY: CONFIG_FORMAT}


def refuse_removed(key: str, place: str = "") -> None:
    """Raise UserError with the upgrade step, if the user has set a key that is gone."""
    if step := _upgrade_step(key):
        raise UserError(f"{place}{key} has been removed. {step}")


def _from_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no objectives: the sizes and weights of each part said whether it was used."""
    old = deepcopy(_AS_IT_WAS) | settings
    if "selfplay.kinds" not in old:  # it is not a training run's
        return old
    rules = {key.removeprefix("selfplay."): value for key, value in old.items()}
    is_plain, has_labels = rules["prompt.style"] in ("plain", "auto"), rules["labels.weight"] > 0
    imitates = rules["proposer.imitation"] > 0 and is_plain
    has_rl_prompts = rules["proposer.trained_prompts"] != 0 or rules["rewards.proposer"]
    can_learn = rules["proposer.model"] == "shared" or rules["proposer.train"]
    # Every proposal was measured if every prompt was for RL, even those of a frozen proposer.
    measures_all = rules["proposer.trained_prompts"] is None
    is_used = {
        "proposer_rl": measures_all
        or (can_learn and (has_rl_prompts or (rules["proposer.imitation"] and not is_plain))),
        "proposer_imitation": imitates,
        "solver_rl": rules["solver.tasks"] > 0,
        "labels": has_labels,
        "hindsight": rules["hindsight"] > 0,
    }
    # A kind of the user's own is listed by its path, and is prompted from now on.
    prompted = rules.get("proposer.kinds") or rules["kinds"]
    skipped = [kind for kind in rules["kinds"] if kind not in prompted and kind.isidentifier()]
    labelled = rules["labels.tasks"] if has_labels and is_plain else 0
    return old | {
        "selfplay.objectives": [name for name, used in is_used.items() if used],
        "selfplay.proposer.skip": skipped,
        "selfplay.solver.tasks": max(1, rules["solver.tasks"], labelled),
    }


def _upgrade_step(key: str) -> str | None:
    return next((step for gone, step in REMOVED.items() if f"{key}.".startswith(f"{gone}.")), None)
