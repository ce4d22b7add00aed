"""The Python domain: games on a function `f`, and what they have in common."""
