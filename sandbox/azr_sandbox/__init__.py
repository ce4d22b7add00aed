"""Runs model-written Python in confinement, and gives verdicts that can serve as rewards."""

from azr_sandbox.execution import Limits
from azr_sandbox.pool import SandboxError
from azr_sandbox.rows import Verdict
from azr_sandbox.sandbox import Sandbox

__all__ = ["Limits", "Sandbox", "SandboxError", "Verdict"]
