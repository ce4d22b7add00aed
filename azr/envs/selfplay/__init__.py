"""The proposer/solver environment, with its buffers, rewards and seeds."""
