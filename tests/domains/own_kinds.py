"""Small games as a user would write them, each on one part of the interface."""

from collections import Counter
from dataclasses import replace

import azr
from azr_sandbox import Verdict

RIGHT, WRONG = Verdict("correct", "it matches"), Verdict("wrong", "it differs")


def line(text, read=str.strip):
    return azr.Question(azr.Instruction(text, read), azr.Completion(text, ("\n",), read))


class Terse(azr.OutputPrediction):
    name = "terse"


class Marked(azr.OutputPrediction):
    name = "code_marked"

    def verify(self, draft, verifier):
        return replace(super().verify(draft, verifier), data={"lines": draft.program.count("\n")})


class ByText(azr.OutputPrediction):
    name = "by_text"

    def shape_of(self, task):
        return task.program


class ByInput(azr.OutputPrediction):
    name = "by_input"

    def shape_of(self, task):
        return task.inputs[0]


class Specified(azr.OutputPrediction):
    name = "specified"

    def ask_proposer(self, examples):
        program = "def f(x):\n    return [x, x + 100, 3]"
        return line("Describe it:", lambda text: azr.Task(program, ("4",), message=text.strip()))


class Sums(azr.DomainKind):
    """A task is written `question = answer`."""

    name = "sums"

    def ask_proposer(self, examples):
        return line("New:", lambda text: azr.Task(*self._parts(text)))

    def _parts(self, text):
        question, _, answer = text.strip().partition(" = ")
        return question, (answer,)

    def verify(self, draft, verifier):
        return draft

    def ask_solver(self, task):
        return line(f"Solve {task.program}:")

    def grade(self, task, answer, verifier):
        return RIGHT if self.is_same_math(task.inputs[0], answer) else WRONG


class Compared(Sums):
    def grade(self, task, answer, verifier):
        return RIGHT if answer == task.inputs[0] else WRONG


class Tested(Sums):
    """A task is written `tests = a right expression in x`."""

    def verify(self, draft, verifier):
        self.grade(draft, draft.inputs[0], verifier)
        return draft

    def grade(self, task, answer, verifier):
        passes = self.passes_tests(f"def f(x): return {answer}", task.program, "f", verifier)
        return RIGHT if passes else WRONG


class Voted(Compared):
    def score(self, task, answers, verifier):
        ((commonest, votes),) = Counter(answers).most_common(1)
        share = votes / len(answers)
        return [azr.Score(RIGHT, share) if a == commonest else azr.Score(WRONG, 0) for a in answers]


class Limited(Compared):
    name = "limited"

    def limits(self):
        sizes = {"prompts": 2, "proposer_tokens": 11, "solver_tokens": 7, "samples": 3}
        return replace(super().limits(), **sizes, tasks=1, per_shape=1)


class Judged(Compared):
    """A judge says whether the solver's first answer is right, unless all of them are."""

    roles = ("judge",)

    def ask_role(self, role, task, answers):
        if all(answer.correct for answer in answers):
            return None
        return line(f"Is {task.program} = {answers[0].text.strip()}?")

    def score_role(self, role, task, answers, replies, verifier):
        truth = "yes" if answers[0].correct else "no"
        return [azr.Score(RIGHT, 1) if reply == truth else azr.Score(WRONG, 0) for reply in replies]
