"""Train a language model to reason with no human data."""

from azr.api import evaluate, train
from azr.envs.setup import Setup
from azr.episode import Environment, Episode, Reply, Request, Rollout
from azr.errors import RunError, UserError
from azr.results import EvalResult, TrainResult
from azr.tasks.code_i import InputPrediction
from azr.tasks.code_o import OutputPrediction
from azr.tasks.kind import TaskKind
from azr.tasks.question import Completion, Instruction, Question
from azr.tasks.task import RejectedError, Task
from azr.tools.tool import Tool

__all__ = [
    "Completion",
    "Environment",
    "Episode",
    "EvalResult",
    "InputPrediction",
    "Instruction",
    "OutputPrediction",
    "Question",
    "RejectedError",
    "Reply",
    "Request",
    "Rollout",
    "RunError",
    "Setup",
    "Task",
    "TaskKind",
    "Tool",
    "TrainResult",
    "UserError",
    "evaluate",
    "train",
]
