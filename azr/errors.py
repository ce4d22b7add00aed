"""The errors that are told in a line, with no traceback."""


class UserError(Exception):
    """A mistake in the call, the config or an input. The message says what to do about it."""


class RunError(Exception):
    """A run cannot go on, through no mistake in its config. Its last checkpoint stands."""
