"""What `azr eval` does: it finds a model and starts what scores it. Start at `run.py`."""
