"""Train a language model to reason with no human data."""

from azr.api import train
from azr.errors import UserError
from azr.results import TrainResult

__all__ = ["TrainResult", "UserError", "train"]
