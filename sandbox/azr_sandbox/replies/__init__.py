"""Reading a model's reply. Training, the reward functions and evaluation all read it here.

A reader chooses one answer from the text alone, before anything is graded. So a reply that holds
two answers has one chance.
"""

from azr_sandbox.replies.programs import read_function
from azr_sandbox.replies.values import read_arguments_text, read_error_name, read_output

_READERS = {
    "code_i": read_arguments_text,
    "code_o": read_output,
    "code_e": read_error_name,
    "code_f": lambda reply: read_function(reply, "f"),
}


def find_answer(reply: str, kind: str) -> str | None:
    """Return the reply's answer to a task of this kind, as the verifier takes it, or None."""
    return _READERS[kind](reply)


def extract_answer(reply: str, kind: str) -> str:
    """Return the reply's answer. If it has none, return the reply, to be graded as wrong."""
    answer = find_answer(reply, kind)
    return reply.strip() if answer is None else answer
