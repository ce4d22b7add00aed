"""The run folder, its checkpoints, and what the terminal shows of a run."""
