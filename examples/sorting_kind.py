"""A task kind that is not Python: azr train selfplay.kinds=examples/sorting_kind.py:Sorting"""

from collections.abc import Sequence
from random import Random

import azr
from azr_sandbox import Verdict, Verifier


class Sorting(azr.DomainKind):
    """The proposer writes a word, and the solver sorts its letters."""

    name = "sorting"

    def generate(self, random: Random) -> azr.Task:
        return azr.Task("".join(random.choices("abcdefgh", k=int(self.options.get("letters", 4)))))

    def ask_proposer(self, examples: Sequence[azr.Task]) -> azr.Question[azr.Task]:
        shown = "".join(f"Word: {task.program}\n" for task in examples)
        return azr.Question(
            azr.Instruction(f"{shown}Reply with one new word.", lambda w: azr.Task(w.strip())),
            azr.Completion(f"{shown}Word:", ("\n",), lambda word: azr.Task(word.strip())),
        )

    def verify(self, draft: azr.Task, verifier: Verifier) -> azr.Task:
        if not draft.program.isalpha():
            raise azr.RejectedError.invalid("format", "a word has only letters")
        return azr.Task(draft.program, data={"sorted": "".join(sorted(draft.program))})

    def ask_solver(self, task: azr.Task) -> azr.Question[str]:
        word, answer = task.program, task.data["sorted"]
        return azr.Question(
            azr.Instruction(f"Sort the letters of {word}.", str.strip, answer=answer),
            azr.Completion(f"Word: {word}\nSorted:", ("\n",), str.strip, answer=f" {answer}\n"),
        )

    def grade(self, task: azr.Task, answer: str, verifier: Verifier) -> Verdict:
        return Verdict("correct" if answer == task.data["sorted"] else "wrong", "compared")
