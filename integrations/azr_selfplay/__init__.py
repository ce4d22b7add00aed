"""azr's self-play as a `verifiers` environment, with the id `azr-selfplay`.

An episode is one small step of self-play. The agent `proposer` writes a task of each kind, and the
agent `solver` answers the new ones. Both earn azr's own rewards.
"""

from azr.plugins import require_extras

require_extras(["verifiers"])

from azr_selfplay.environment import ChatHarness, SelfPlayEnv, SelfPlayTaskset  # noqa: E402

__all__ = ["ChatHarness", "SelfPlayEnv", "SelfPlayTaskset"]
