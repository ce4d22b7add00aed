"""A user's reward function, called as verl calls one."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from azr.problems.problem import Graders, Judge
from azr.problems.records import Record


def own_judge(function: Callable[..., Any], name: str, record: Record) -> Judge:
    """A function that fails stops the run: a zero in its place would be learned from."""

    def judge(response: str, graders: Graders) -> float:
        extra_info = record.select((), lists=("extra_info",)).get("extra_info")
        try:
            result = function(
                data_source=record.get("data_source"),
                solution_str=response,
                ground_truth=record.get("reward_model.ground_truth", "answer"),
                extra_info=extra_info or dict(record.fields),
            )
        except Exception as error:
            raised = f"{type(error).__name__}: {error}"
            raise record.error(
                f"{name} raised {raised} on the response {response!r:.200}"
            ) from error
        score = result.get("score") if isinstance(result, Mapping) else result
        score = score.item() if getattr(score, "ndim", None) == 0 else score  # type: ignore[union-attr]
        if not (isinstance(score, Real) and math.isfinite(score)):
            raise record.error(
                f"{name} returned {result!r:.80}, not a finite score, on the response "
                f"{response!r:.200}"
            )
        return float(score)

    return judge
