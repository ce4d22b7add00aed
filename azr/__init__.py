"""Train a language model to reason with no human data.

`train` and `evaluate` do what the commands `azr train` and `azr eval` do:

    result = azr.train(["experiment=smoke"])
    print(result.summary)

`Trainer` does the same one step at a time, and `TaskSet` gives a run's tasks to other trainers. To
extend training, subclass `TaskKind` (a kind of Python task), `DomainKind` (any other kind of task),
`Environment` (a source of scored episodes) or `Tool` (something that the model can call). See
`docs/extending.md`.
"""

from azr.api import Trainer, evaluate, train
from azr.domains.python.code_i import InputPrediction
from azr.domains.python.code_o import OutputPrediction
from azr.domains.python.kind import TaskKind
from azr.envs.setup import Setup
from azr.envs.tools.tool import Tool
from azr.errors import RejectedError, RunError, UserError
from azr.interop.task_set import TaskSet
from azr.prompts.question import Completion, Instruction, Question
from azr.selfplay.own_reward import Proposal
from azr.tasks.brief import Brief
from azr.tasks.kind import DomainKind, KindLimits, Score
from azr.tasks.task import Answer, Task
from azr.types import (
    Environment,
    Episode,
    EvalResult,
    Reply,
    Request,
    Rollout,
    SampledTokens,
    StepResult,
    TrainResult,
)

__all__ = [
    "Answer",
    "Brief",
    "Completion",
    "DomainKind",
    "Environment",
    "Episode",
    "EvalResult",
    "InputPrediction",
    "Instruction",
    "KindLimits",
    "OutputPrediction",
    "Proposal",
    "Question",
    "RejectedError",
    "Reply",
    "Request",
    "Rollout",
    "RunError",
    "SampledTokens",
    "Score",
    "Setup",
    "StepResult",
    "Task",
    "TaskKind",
    "TaskSet",
    "Tool",
    "TrainResult",
    "Trainer",
    "UserError",
    "evaluate",
    "train",
]
