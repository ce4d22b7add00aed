"""The bodies of requests and replies. Those of `/run_code` are SandboxFusion's.

The models are described in comments, since pydantic would publish docstrings in the OpenAPI schema.
"""

import base64
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from azr_sandbox.execution import Limits
from azr_sandbox.scripts import (
    MAX_FILE_BYTES,
    MAX_FOLDER_BYTES,
    MAX_FOLDER_ENTRIES,
    Script,
    ScriptResult,
)
from azr_sandbox.study import Study

_FLOOD_SHOWN = 1 << 16  # characters of each stream, where a script was stopped at a limit
_BREACHES = {
    "cpu": "the script used up its CPU time",
    "blocked": "the script slept or waited for its whole time limit",
    "threads": "the script started too many threads",
    "output": (
        f"the script wrote more than {MAX_FILE_BYTES >> 20} MiB to one stream or file, or more "
        "than "
        f"{MAX_FOLDER_BYTES >> 20} MiB or {MAX_FOLDER_ENTRIES} entries to its folder"
    ),
}


# The body of a request to `/run_code`.
class RunCodeRequest(BaseModel):
    code: str
    language: Literal["python"] = "python"
    stdin: str | None = None
    run_timeout: float = Field(
        10, gt=0, allow_inf_nan=False, description="Seconds of CPU time, and of waiting"
    )
    compile_timeout: float | None = Field(
        None,
        allow_inf_nan=False,
        description="Nothing is compiled. It bounds the wait in the queue",
    )
    memory_limit_MB: int | None = Field(None, description="Absent or -1: the service's default")  # noqa: N815
    files: dict[str, str | None] | None = Field(None, description="Relative path to base64")
    fetch_files: list[str] | None = None
    read_only: bool = Field(False, description="Forbid the script to write any file")

    @property
    def patience(self) -> float | None:
        """The longest that this request may wait in the queue, in seconds.

        verl waits 10 s more than both timeouts, and scores silence as a failed test.
        """
        return None if self.compile_timeout is None else max(0, self.compile_timeout) + 5

    def script(self) -> Script:
        files = {}
        for name, content in (self.files or {}).items():
            try:
                files[name] = base64.b64decode("".join((content or "").split()), validate=True)
            except ValueError:
                raise ValueError(f"the content of {name!r:.80} is not base64") from None
        return Script(
            self.code, self.stdin or "", files, self.fetch_files or (), read_only=self.read_only
        )

    def limits(self, default_memory_mb: int) -> Limits:
        asked = self.memory_limit_MB or -1
        return Limits(self.run_timeout, asked if asked > 0 else default_memory_mb)


# How a script ended, as a part of `RunCodeReply`.
class RunResult(BaseModel):
    status: Literal["Finished", "TimeLimitExceeded", "Error"]
    return_code: int | None
    stdout: str
    stderr: str
    execution_time: float
    cpu_time: float


# The body of a reply from `/run_code`.
class RunCodeReply(BaseModel):
    status: Literal["Success", "Failed", "SandboxError"]
    message: str = ""
    compile_result: None = None
    run_result: RunResult | None = None
    files: dict[str, str] = {}

    @classmethod
    def of(cls, result: ScriptResult) -> Self:
        timed_out = result.breach in ("cpu", "blocked")
        shown = _FLOOD_SHOWN if result.breach else None
        return cls(
            status="Failed" if result.code or result.breach else "Success",
            message=_BREACHES[result.breach] if result.breach else "",
            run_result=RunResult(
                status="TimeLimitExceeded" if timed_out else "Finished",
                return_code=None if timed_out else result.code or int(bool(result.breach)),
                stdout=result.stdout[:shown],
                stderr=result.stderr[:shown],
                execution_time=result.seconds,
                cpu_time=result.cpu_seconds,
            ),
            files={
                name: base64.b64encode(content).decode() for name, content in result.files.items()
            },
        )


# The body of a request to `/grade`.
class GradeRequest(BaseModel):
    rows: list[dict[str, Any]] = Field(
        description="As for `azr grade`: kind, program, input, output, answer"
    )
    limits: Limits | None = None


# The body of a reply from `/grade`.
class GradeReply(BaseModel):
    verdicts: list[dict[str, str]] = Field(
        description="In the rows' order: verdict, reason, and more where it applies"
    )


# The body of a request to `/validate`.
class ValidateRequest(BaseModel):
    program: str
    inputs: list[str]
    enough: int = Field(description="Inputs are judged in turn, until this many are valid")
    limits: Limits | None = None


# The body of a request to `/study`.
class StudyRequest(BaseModel):
    study: Study
    limits: Limits | None = None
