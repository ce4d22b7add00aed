"""Train a language model to reason with no human data."""

from azr.api import evaluate, train
from azr.errors import UserError
from azr.results import EvalResult, TrainResult

__all__ = ["EvalResult", "TrainResult", "UserError", "evaluate", "train"]
