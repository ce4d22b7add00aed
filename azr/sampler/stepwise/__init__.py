"""Sampling a token at a time in exact shapes: the way of a CPU, and of models that do not pack."""
