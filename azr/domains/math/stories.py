"""A generator of word problems with their programs, for seeds and held-out tasks."""

from random import Random

from azr.tasks.task import Task

# In each, N is a number, and THINGS is what is counted.
_SETTINGS = {
    "apples": ("A farmer", "She"), "books": ("A teacher", "He"), "coins": ("Mira", "She"),
    "tickets": ("A clerk", "He"), "stamps": ("Omar", "He"), "eggs": ("A baker", "She"),
}  # fmt: skip
_STEPS = {
    "+": ("buys N more THINGS", "is given N more", "finds another N THINGS"),
    "-": ("sells N THINGS", "gives away N of them", "loses N THINGS"),
    "*": ("trades until there are N times as many", "swaps each of them for N THINGS"),
    "//": ("splits them into N equal piles and keeps one", "keeps one of every N THINGS"),
}


def draw_story(random: Random) -> Task:
    """Draw a count that changes in one to three steps, and stays a whole number above zero."""
    things = random.choice(list(_SETTINGS))
    (owner, pronoun), count = _SETTINGS[things], random.randint(4, 30)
    sentences, expression, is_sum = [f"{owner} has {count} {things}."], str(count), False
    for _ in range(random.choice((1, 2, 2, 3))):
        numbers = {"+": range(2, 15), "-": range(2, min(count, 15)), "*": range(2, 5)}
        fitting = [(sign, n) for sign, each in numbers.items() for n in random.choices(each or [0])]
        fitting += [("//", n) for n in (2, 3, 4, 5) if count % n == 0][-1:]
        sign, number = random.choice([(sign, n) for sign, n in fitting if n])
        step = random.choice(_STEPS[sign]).replace("N ", f"{number} ").replace("THINGS", things)
        sentences.append(f"{pronoun} {step}.")
        expression = f"({expression})" if is_sum and sign in ("*", "//") else expression
        expression, is_sum = f"{expression} {sign} {number}", sign in "+-"
        results = {"+": count + number, "-": count - number, "*": count * number}
        count = results.get(sign, count // number)
    question = f"{' '.join(sentences)} How many {things} are there now?"
    return Task(question, data={"program": f"def f():\n    return {expression}"})
