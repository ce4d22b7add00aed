"""What other tools take from a run: its tasks, its model and its buffers."""
