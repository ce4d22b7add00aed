"""The parts of `scripts/bench.sh trl`. Each runs in a process of its own, for its peak memory."""
