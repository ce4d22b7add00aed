"""Whether this machine, model and config will train, and what to change if not."""
