"""The errors that are told in a line, with no traceback."""


class UserError(Exception):
    """A mistake in the call, the config or an input. The message says what to do about it."""


class RunError(Exception):
    """A run cannot go on, through no mistake in its config. Its last checkpoint stands."""


class LostWorkerError(RunError):
    """A process or a node of the run is gone. New ones may go on from the last checkpoint."""


class StoppedError(Exception):
    """The user asked the run to stop, and this work was given up with no weight changed."""
