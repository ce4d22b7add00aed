"""Training: the loop, and what surrounds it. Start at `loop.py`."""
