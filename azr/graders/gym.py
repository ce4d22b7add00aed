"""Judging by reasoning-gym's own scorers, which see model text only inside the sandbox.

Only full marks count. Their partial credit goes by likeness of text, so it would pay `-12157` more
than a sentence that ends in the right 12157.
"""

import json
import re
from pathlib import Path

from azr.data.gym import EXTRA
from azr.data.records import Record
from azr.graders.math_answers import announced, last_boxes, read_math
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

    is_number = bool(re.fullmatch(r"-?\d+(\.\d+)?", str(parts.get("answer"))))

    def judge(response: str, graders: Graders) -> bool | None:
        if not (spellings := answer_spellings(response, is_number)):
            return None
        question = json.dumps(job | {"spellings": spellings}, default=str)
        script = Script(_SCORER, question, modules=["reasoning_gym", "sympy"])
        result = graders.verifier.run_script(script, _LIMITS)
        if not result.stdout.startswith("ready"):
            cause = result.stderr.strip().rpartition("\n")[2]
            raise SandboxError(f"{record.place}: reasoning-gym did not start: {cause}")
        # A status other than 0 means that the answer broke the scorer.
        return not result.code and float(result.stdout.split()[-1]) >= 1

    return judge


def answer_spellings(response: str, is_number: bool) -> list[str]:
    """Return the response's one answer, as it is written and without its markup."""
    text = conclusion(response).strip()
    if is_number:
        answer = (read_math(response) or "").rpartition("=")[2].strip()
    else:
        answer = last_boxes(text) or [text, *announced(text)][-1]
    bare = re.sub(r"^```\w*\n|\\text\{([^{}]*)\}", r"\1", answer).removesuffix(".")
    bare = bare.strip("*`$ \n").removesuffix(".")
    return [spelling for spelling in dict.fromkeys([answer, bare]) if spelling]
