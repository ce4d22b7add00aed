"""Runs model-written Python in confinement, and gives verdicts that can serve as rewards."""

from azr_sandbox.execution import Limits
from azr_sandbox.pool import SandboxError
from azr_sandbox.remote import RemoteSandbox
from azr_sandbox.rewards import trl_reward, verl_reward
from azr_sandbox.rows import Verdict
from azr_sandbox.sandbox import Sandbox

__all__ = [
    "Limits",
    "RemoteSandbox",
    "Sandbox",
    "SandboxError",
    "Verdict",
    "trl_reward",
    "verl_reward",
]
