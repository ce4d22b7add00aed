"""The process in which math answers are read and compared. It dies at its limit of CPU time."""

import json
import logging
import resource
import signal
import sys

from azr.graders.math_comparison import is_readable, same_answer

_MEMORY_BYTES = 4 << 30
_REPLIES = {True: "correct", False: "wrong", None: "unparsed"}


def main() -> None:
    logging.disable()
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    same_answer(r"\frac{x^2}{2}", r"\sqrt{3} \cdot (x + 1)")  # builds the parser's tables
    print("ready", flush=True)
    for line in sys.stdin:
        gold, answer, tolerance, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        verdict = is_readable(gold) if answer is None else same_answer(gold, answer, tolerance)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(_REPLIES[verdict], flush=True)


if __name__ == "__main__":
    main()
