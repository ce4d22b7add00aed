"""The one error that is the user's to fix."""


class UserError(Exception):
    """A mistake in the call, the config or an input. The message says what to do about it."""
