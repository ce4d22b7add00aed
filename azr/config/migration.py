"""Brings a stored config up to today's keys, so that it means what it meant when it was stored.

Whatever reads a run's `config.yaml`, or the history in its `run.json`, gets it through `migrated`.
"""

from copy import deepcopy
from typing import Any

from azr.errors import UserError

# A stored config has its format beside its keys. Releases 0.1.0 and 0.2.0 wrote none, which is 1.
FORMAT_KEY, CONFIG_FORMAT = "format", 2

# Each key or whole section that is gone, with its upgrade step in one sentence.
REMOVED: dict[str, str] = {}

# The keys that a config of format 1 may lack, with the values that do what was done without them.
# The schema's defaults cannot serve, since a release may change them.
_AS_IT_WAS: dict[str, Any] = {
    # Since 0.1.0
    "model.name": None,
    "prompt.template_args": {},
    "prompt.worked_examples": True,
    "prompt.wording": None,
    "selfplay.fresh_inputs": False,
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
    "selfplay.labels.warmup_steps": 0,
    "selfplay.labels.fade_at": 0.0,  # it had no labels outside the plain style
    "selfplay.cold_start.enabled": False,
    "selfplay.cold_start.proposer_budget": None,
    "selfplay.cold_start.solver_budget": None,
    "selfplay.cold_start.penalty": 0.25,
    "selfplay.buffer.by_behaviour": False,
    "selfplay.buffer.trivial": "task",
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
    return deepcopy(_AS_IT_WAS) | settings


def _upgrade_step(key: str) -> str | None:
    return next((step for gone, step in REMOVED.items() if f"{key}.".startswith(f"{gone}.")), None)
