"""Scoring by reasoning-gym's own rules. Its scorers see model text only inside the sandbox."""

import json
import math
from pathlib import Path

from azr.data.gym import EXTRA
from azr.data.records import Record
from azr.graders.math_answers import last_boxes
from azr.graders.problem import Graders, Judge
from azr.plugins import require_extras
from azr_sandbox import Limits, SandboxError, Script
from azr_sandbox.replies.layout import conclusion

_SCORER = (Path(__file__).parent / "confined/gym_scorer.py").read_text(encoding="utf-8")
_LIMITS = Limits(cpu_seconds=30, memory_mb=2048)  # with the imports. The scorer itself gets less


def gym_judge(record: Record) -> Judge:
    """Judge a row that is laid out as reasoning-gym writes it."""
    require_extras([EXTRA])
    parts = record.select(("question", "answer"), ("metadata", "settings"))
    job = {
        "generator": record.text("metadata.source_dataset"),
        "settings": parts.pop("settings", {}),
        "entry": {"answer": None} | parts,
    }

    def judge(response: str, graders: Graders) -> float:
        text = conclusion(response)
        question = json.dumps(job | {"answer": (last_boxes(text) or text).strip()}, default=str)
        script = Script(_SCORER, question, modules=["reasoning_gym", "sympy"])
        result = graders.verifier.run_script(script, _LIMITS)
        if not result.stdout.startswith("ready"):
            cause = result.stderr.strip().rpartition("\n")[2]
            raise SandboxError(f"{record.place}: reasoning-gym did not start: {cause}")
        score = 0.0 if result.code else float(result.stdout.split()[-1])  # the answer broke it
        return score if math.isfinite(score) else 0.0

    return judge
