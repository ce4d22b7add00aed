"""Runs model-written Python in confinement, and gives verdicts that can serve as rewards."""

from azr_sandbox.execution import Limits
from azr_sandbox.pool import SandboxError
from azr_sandbox.remote import RemoteSandbox
from azr_sandbox.replies.layout import fenced
from azr_sandbox.rewards import trl_reward, verl_reward
from azr_sandbox.rows import Verifier
from azr_sandbox.sandbox import Sandbox
from azr_sandbox.scripts import Script, ScriptResult
from azr_sandbox.syntax import parse_expression
from azr_sandbox.verdict import Verdict

__all__ = [
    "Limits",
    "RemoteSandbox",
    "Sandbox",
    "SandboxError",
    "Script",
    "ScriptResult",
    "Verdict",
    "Verifier",
    "fenced",
    "parse_expression",
    "trl_reward",
    "verl_reward",
]
