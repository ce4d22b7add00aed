"""Self-play on an installed package: what its calls return, and which call returns a result."""
