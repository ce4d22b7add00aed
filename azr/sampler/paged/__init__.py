"""Sampling in fixed shapes from a paged cache, with few waits: the way of a GPU."""
