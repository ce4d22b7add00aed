"""Translates the config keys of verl, and of the reference implementation that is built on it."""
