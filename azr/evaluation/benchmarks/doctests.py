"""`doctests`: the examples in a package's own docstrings, which training never shows."""

import re
from collections.abc import Sequence
from contextlib import closing

from azr.config.schema import SandboxConfig
from azr.domains.library.calls import same_result
from azr.domains.library.catalog import Example, catalog_of
from azr.domains.library.kinds import ask_for_result
from azr.domains.library.package import find_package
from azr.errors import UserError
from azr.evaluation.benchmarks.held_out import read_response
from azr.graders.problem import Graders, Problem
from azr.graders.verifier import start_verifier
from azr.tasks.kind import DomainKind

_PLAIN_TOKENS = 128


def problems(kinds: Sequence[DomainKind], sandbox: SandboxConfig, prefix: str) -> list[Problem]:
    """Return each example that uses the package, and gives its documented value in the sandbox."""
    if not (name := next((kind.config.library for kind in kinds), None)):
        key = "selfplay.library" if prefix else "library"
        raise UserError(f"The benchmark doctests needs a package. Set {key}=NAME.")
    package = find_package(name)
    with closing(start_verifier(sandbox)) as verifier:
        catalog = catalog_of(package, verifier)
        names = {each.partition(".")[0] for each in (*catalog.functions, *catalog.left_out)}
        examples = [
            example
            for example in catalog.examples
            if names & set(re.findall(r"\w+", " ".join([*example.setup, example.call])))
        ]
        outcomes = package.run([(example.call, example.setup) for example in examples], verifier)
    distinct = {
        (example.setup, example.call): _problem(package.name, example, outcome.text)
        for example, outcome in zip(examples, outcomes, strict=True)
        if outcome.text and outcome.form == "plain" and _agrees(example, outcome.text)
    }
    return list(distinct.values())


def _agrees(example: Example, result: str) -> bool:
    """A docstring shows an enum as `<Color.RED: 1>`, where a task has `Color.RED`."""
    return same_result(result, re.sub(r"<(\w+\.\w+): [^<>]*>", r"\1", example.result))


def _problem(library: str, example: Example, result: str) -> Problem:
    question = ask_for_result(library, example.setup, example.call)

    def judge(response: str, graders: Graders) -> bool | None:
        answer = read_response(question, response)
        return None if answer is None else same_result(result, answer)

    return Problem(
        example.place,
        f"doctests {example.place}",
        question,
        judge,
        plain_tokens=_PLAIN_TOKENS,
        survives_cut=lambda _: False,
        task=(library, *example.setup, example.call),
    )
