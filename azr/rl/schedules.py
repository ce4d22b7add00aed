"""The learning rate over a run."""

import math

from azr.config.schema import ScheduleConfig


def lr_factor(config: ScheduleConfig, step: int, last_step: int) -> float:
    """Steps count from 1. The decay would reach its floor one step after the end."""
    if step <= config.warmup_steps:
        return step / config.warmup_steps
    span = max(1, (config.steps or last_step) - config.warmup_steps)
    done = min(1.0, (step - 1 - config.warmup_steps) / span)
    left = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return config.floor + (1 - config.floor) * left[config.shape]
