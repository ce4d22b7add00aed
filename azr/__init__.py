"""Train a language model to reason with no human data.

`train` and `evaluate` do what the commands `azr train` and `azr eval` do:

    result = azr.train(["experiment=smoke"])
    print(result.summary)

To extend training, subclass `TaskKind` (a kind of self-play task), `Environment` (a source of
scored episodes) or `Tool` (something that the model can call). See `docs/extending.md`.
"""

from azr.api import evaluate, train
from azr.envs.setup import Setup
from azr.envs.tools.tool import Tool
from azr.errors import RejectedError, RunError, UserError
from azr.prompts.question import Completion, Instruction, Question
from azr.tasks.code_i import InputPrediction
from azr.tasks.code_o import OutputPrediction
from azr.tasks.kind import TaskKind
from azr.tasks.task import Task
from azr.types import Environment, Episode, EvalResult, Reply, Request, Rollout, TrainResult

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
