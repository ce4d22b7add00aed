"""Self-play, for any domain. `environment.py` shows a whole step."""
