"""Self-play on maths questions, whose answers come from a vote or from a program."""
