"""A generator of functions with docstrings, for the seeds and held-out tasks of `write`."""

from random import Random

from azr.tasks.task import Task

_NUMBERS, _TEXT, _WORDS, _NUMBER = "nums", "text", "words", "n"  # each is also a variable's name
_STARTS = {
    _NUMBERS: ("a list of integers", "[4, 1, 7, 2]"),
    _TEXT: ("a string", "'Red fox 12'"),
    _WORDS: ("a list of strings", "['apple', 'no', 'Big']"),
    _NUMBER: ("an integer", "14"),
}
# By the types that they take and give: a word for the name, the code, and what it does.
# X is the value so far, N a small number and C a letter.
_STEPS = {
    (_NUMBERS, _NUMBERS): """
        evens | [x for x in X if x % 2 == 0] | keep the even numbers
        odds | [x for x in X if x % 2 == 1] | keep the odd numbers
        large | [x for x in X if x > N] | keep the numbers greater than N
        small | [x for x in X if x <= N] | drop the numbers greater than N
        shifted | [x + N for x in X] | add N to each number
        scaled | [x * N for x in X] | multiply each number by N
        squares | [x * x for x in X] | square each number
        negated | [-x for x in X] | flip the sign of each number
        sorted | sorted(X) | sort the numbers in ascending order
        descending | sorted(X, reverse=True) | sort the numbers from largest to smallest
        distinct | sorted(set(X)) | remove duplicates and sort what is left
        reversed | X[::-1] | reverse the list
        head | X[:N] | keep the first N numbers
        tail | X[-N:] | keep the last N numbers
        alternate | X[::2] | keep every second number, starting with the first
    """,
    (_NUMBERS, _NUMBER): """
        sum | sum(X) | add the numbers up
        count | len(X) | count the numbers
        largest | max(X, default=0) | find the largest number, or 0 if there is none
        smallest | min(X, default=0) | find the smallest number, or 0 if there is none
    """,
    (_NUMBERS, _WORDS): "strings | [str(x) for x in X] | turn each number into a string",
    (_TEXT, _TEXT): """
        upper | X.upper() | convert it to upper case
        lower | X.lower() | convert it to lower case
        swapped | X.swapcase() | swap the case of each letter
        mirrored | X[::-1] | reverse the string
        prefix | X[:N] | keep the first N characters
        suffix | X[-N:] | keep the last N characters
        trimmed | X[N:] | drop the first N characters
        without | X.replace(C, '') | remove every letter C
        dashed | X.replace(' ', '-') | replace each space with a dash
        letters | ''.join(c for c in X if c.isalpha()) | keep only the letters
        consonants | ''.join(c for c in X if c not in 'aeiou') | remove the lower-case vowels
        ordered | ''.join(sorted(X)) | sort the characters
        twice | X * 2 | repeat it twice
    """,
    (_TEXT, _WORDS): "words | X.split() | split it into words",
    (_TEXT, _NUMBER): """
        length | len(X) | count its characters
        variety | len(set(X)) | count its different characters
        vowels | sum(c in 'aeiou' for c in X) | count its lower-case vowels
    """,
    (_WORDS, _WORDS): """
        long | [w for w in X if len(w) > N] | keep the strings longer than N characters
        having | [w for w in X if C in w] | keep the strings that contain C
        capitalized | [w.capitalize() for w in X] | capitalize each string
        flipped | [w[::-1] for w in X] | reverse each string
        shortened | [w[:N] for w in X] | cut each string to its first N characters
        alphabetical | sorted(X) | sort the strings alphabetically
        by_length | sorted(X, key=len) | sort the strings by their length
    """,
    (_WORDS, _TEXT): """
        joined | ' '.join(X) | join the strings with spaces
        longest | max(X, key=len, default='') | find the first longest string, or the empty one
    """,
    (_WORDS, _NUMBERS): "lengths | [len(w) for w in X] | take the length of each string",
    (_NUMBER, _NUMBER): """
        plus | X + N | add N to it
        times | X * N | multiply it by N
        remainder | X % N | take its remainder when divided by N
        squared | X * X | square it
    """,
    (_NUMBER, _NUMBERS): """
        digits | [int(d) for d in str(abs(X))] | list its digits, ignoring any sign
        multiples | [X * i for i in range(1, N + 1)] | list its first N multiples
    """,
}


def draw_described(random: Random) -> Task:
    """Draw a function of two or three steps, whose `message` says what they do."""
    value = first = random.choice(list(_STARTS))
    names, lines, phrases = [], [], []
    for _ in range(random.choice((2, 2, 3))):
        steps = [
            (gives, line.strip().split(" | "))
            for (takes, gives), text in _STEPS.items()
            if takes == value
            for line in text.strip().splitlines()
        ]
        gives, (name, code, phrase) = random.choice([s for s in steps if s[1][0] not in names])
        constants = {"N": str(random.randint(2, 5)), "C": repr(random.choice("aeiorst"))}
        for mark, constant in constants.items():
            code, phrase = code.replace(mark, constant), phrase.replace(mark, constant)
        names.append(name)
        lines.append((gives, code.replace("X", value)))
        phrases.append(phrase)
        value = gives
    body = [*(f"{variable} = {code}" for variable, code in lines[:-1]), f"return {lines[-1][1]}"]
    noun, given = _STARTS[first]
    docstring = f"Given {noun}, {', then '.join(phrases)}."
    program = "\n    ".join([f"def f({first}):", *body])
    return Task(program, (given,), message=docstring, data={"name": "_".join(names[-2:])})
