"""What a package offers: its functions, calls of them that work, and its own examples.

Working calls are found by trial. They never come from the examples, which are a test.
"""

import doctest
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from azr.domains.library.calls import bare_call, gives_back_an_argument, redrawn
from azr.domains.library.package import Outcome, Package
from azr.domains.python.guessing import Parameter, guesses, suggested
from azr.errors import RejectedError, UserError
from azr_sandbox import Verifier

_FIRST_TRIALS, _MOST_TRIALS = 12, 200  # of one function
_CANDIDATES, _MOST_PATTERNS, _REDRAWS = 8, 3, 10
_CALLS_AT_ONCE = 1000
_LONGEST_SUMMARY = 80
_MOST_FUNCTIONS = 2000
_WORDS = """
    apple box city day egg field glass house key lady map night office paper queen river stone table
    user value water book class street wolf story bus leaf page group order light green small fast
"""
_DULL_RESULTS = ("None", "[]", "()", "{}", "''", "set()")


@dataclass(frozen=True)
class Function:
    """A public function, class or method."""

    name: str
    signature: str
    summary: str  # the start of its docstring
    patterns: tuple[str, ...]  # calls that work, as models for others


class Example(NamedTuple):
    """One of the package's doctests."""

    place: str
    setup: tuple[str, ...]  # the statements before it in its docstring
    call: str
    result: str


@dataclass(frozen=True)
class Catalog:
    """The result of surveying a package."""

    functions: Mapping[str, Function]
    left_out: Mapping[str, str]  # the reason for each
    examples: Sequence[Example]
    words: Sequence[str]  # of its summaries, for making up texts
    example_calls: frozenset[str]  # which must never be trained on


_CATALOGS: dict[Package, Catalog] = {}


def catalog_of(package: Package, verifier: Verifier) -> Catalog:
    """Survey a package, once in each process. Raises UserError if it has nothing to learn."""
    if package not in _CATALOGS:
        _CATALOGS[package] = _Survey(package, verifier).catalog()
    return _CATALOGS[package]


def is_dull(call: str, result: str) -> bool:
    return result in _DULL_RESULTS or gives_back_an_argument(call, result)


class _Survey:
    def __init__(self, package: Package, verifier: Verifier) -> None:
        self._package, self._verifier = package, verifier
        self._api = package.describe(verifier)
        self._left_out: dict[str, str] = {}
        self._objects: dict[str, str] = {}  # for each class, a call that makes one
        summaries = " ".join(_summary(each["doc"]) for each in self._api["functions"])
        self._words = sorted({*re.findall(r"\b[a-z]{3,9}\b", summaries), *_WORDS.split()})

    def catalog(self) -> Catalog:
        name, described = self._package.name, self._api["functions"]
        if len(described) > _MOST_FUNCTIONS:
            raise UserError(
                f"selfplay.library: {name} has {len(described)} functions, and the most is "
                f"{_MOST_FUNCTIONS}. {self._suggestion()}"
            )
        functions = self._usable({each["name"]: (each["name"], each) for each in described})
        methods = {
            f"{owner['name']}.{method['name']}": (
                f"{self._objects[owner['name']]}.{method['name']}",
                method | {"parameters": method["parameters"] and method["parameters"][1:]},
            )
            for owner in described
            if owner["name"] in self._objects
            for method in owner["methods"]
        }
        functions |= self._usable(methods)
        if not functions:
            why = [f"{function} {reason}" for function, reason in self._left_out.items()][:3]
            raise UserError(
                f"selfplay.library: {name} has nothing callable that makes a task"
                f"{': ' * bool(why)}{'; '.join(why)}. {self._suggestion()}".rstrip()
            )
        docs = {name: self._api["doc"]} | {each["name"]: each["doc"] for each in described}
        docs |= {f"{c['name']}.{m['name']}": m["doc"] for c in described for m in c["methods"]}
        examples = [example for place, doc in docs.items() for example in _examples(place, doc)]
        left_out = dict(sorted(self._left_out.items()))
        return Catalog(functions, left_out, examples, self._words, _calls_in(examples, name))

    def _suggestion(self) -> str:
        inside = [f"{self._package.name}.{m}" for m in self._api["modules"] if m[0] != "_"]
        return f"Name one of its modules, such as {', '.join(inside[:5])}." if inside else ""

    def _usable(self, api: dict[str, tuple[str, dict[str, Any]]]) -> dict[str, Function]:
        """Find working calls. `api` has each function's opening and description, by its name."""
        trials = {name: _trials(opening, d["parameters"]) for name, (opening, d) in api.items()}
        working = self._working({name: t[:_FIRST_TRIALS] for name, t in trials.items()})
        working |= self._working({n: t[:_MOST_TRIALS] for n, t in trials.items() if not working[n]})
        patterns = self._varying(working)
        # Where a function takes what its parameters suggest, any other call works by accident.
        for name, calls in patterns.items():
            likely = [call for call in calls if (call, True) in trials[name]]
            patterns[name] = (likely or calls)[:_MOST_PATTERNS]
        options = {
            name: [_with_option(calls[0], each) for each in _options(api[name][1]["parameters"])]
            for name, calls in patterns.items()
            if calls
        }
        for name, calls in self._varying(options).items():
            patterns[name] += calls
        usable = {}
        for name, (_, described) in api.items():
            if patterns.get(name) and name not in self._left_out:
                signature, summary = _signature(name, described), _summary(described["doc"])
                usable[name] = Function(name, signature, summary, tuple(patterns[name]))
            else:
                dull = "gave too few different results"
                unknown = "gave no plain result for the arguments that were tried"
                self._left_out.setdefault(name, dull if working[name] else unknown)
        return usable

    def _working(self, trials: dict[str, list[tuple[str, bool]]]) -> dict[str, list[str]]:
        """Keep the first calls that give a result."""
        outcomes = self._evaluate({name: [c for c, _ in each] for name, each in trials.items()})
        working = {}
        for name, each in trials.items():
            ran = [c for c, _ in each if outcomes[c].text or outcomes[c].error == "not_plain"]
            if ran:
                self._objects[name] = ran[0]
            working[name] = [c for c in ran if outcomes[c].text not in (None, "None")][:_CANDIDATES]
        return working

    def _varying(self, calls: dict[str, list[str]]) -> dict[str, list[str]]:
        """Keep the calls whose results change when their arguments are drawn anew."""
        others = {
            call: [redrawn(call, self._words, Random(f"{call}{n}")) for n in range(_REDRAWS)]
            for each in calls.values()
            for call in each
        }
        outcomes = self._evaluate({n: [o for c in calls[n] for o in others[c]] for n in calls})

        def varies(call: str) -> bool:
            results = {other: outcomes[other].text for other in others[call]}
            return len({t for other, t in results.items() if t and not is_dull(other, t)}) > 1

        return {name: list(filter(varies, each)) for name, each in calls.items()}

    def _evaluate(self, calls: dict[str, list[str]]) -> dict[str, Outcome]:
        """Evaluate each function's calls. One that needs more than its arguments is left out."""
        flat = [call for each in calls.values() for call in each]
        outcomes: dict[str, Outcome] = {}
        for start in range(0, len(flat), _CALLS_AT_ONCE):
            some = flat[start : start + _CALLS_AT_ONCE]
            outcomes.update(zip(some, self._package.evaluate(some, self._verifier), strict=True))
        for name, each in calls.items():
            for need in filter(None, (outcomes[call].needs for call in each)):
                self._left_out.setdefault(name, f"needs {need}")
        return outcomes


def _trials(opening: str, parameters: list[list[Any]] | None) -> list[tuple[str, bool]]:
    """Return calls to be tried, and whether each has the arguments that its parameters suggest."""
    if parameters is None:  # compiled code may have no signature
        lists = [guesses([Parameter("")] * count)[: _MOST_TRIALS // 3] for count in (1, 2, 3)]
        return [(f"{opening}({', '.join(g.arguments)})", False) for each in lists for g in each]
    needed, keywords = [], []
    for name, annotation, kind, default in parameters:
        if default is None and kind != "VAR_KEYWORD":
            repeats = 2 if kind == "VAR_POSITIONAL" else 1
            needed += [Parameter(name, annotation)] * repeats
            keywords += [f"{name}=" if kind == "KEYWORD_ONLY" else ""] * repeats
    return [
        (f"{opening}({', '.join(map(str.__add__, keywords, guess.arguments))})", guess.is_suggested)
        for guess in guesses(needed)[:_MOST_TRIALS]
    ]


def _options(parameters: list[list[Any]] | None) -> Iterator[str]:
    """Yield `name=value` for the first optional parameters for which there is a likely value."""
    optional = [p for p in parameters or () if p[3] is not None and p[2] != "POSITIONAL_ONLY"]
    for name, annotation, _, default in optional[:2]:
        if default in ("True", "False"):
            yield f"{name}={default == 'False'}"
        elif default.lstrip("-").isdigit():
            yield f"{name}={int(default) + 1}"
        else:  # not any text will do for a parameter whose default is one
            values = suggested(Parameter(name, "" if default[0] in "'\"" else annotation))
            yield from (f"{name}={value}" for value in values[:1])


def _with_option(call: str, option: str) -> str:
    return f"{call[:-1]}{'' if call.endswith('()') else ', '}{option})"


def _signature(name: str, described: dict[str, Any]) -> str:
    stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
    parts = [
        f"{stars.get(kind, '')}{own}{'' if default is None else f'={default:.20}'}"
        for own, _, kind, default in described["parameters"] or ()
    ]
    return f"{name}({', '.join(parts)})"


def _summary(doc: str) -> str:
    """Return the start of the first sentence, which ends before any example."""
    sentence = re.split(r">>>|\n\s*\n|\.\s|:\s*\n|\be\.g\.", doc.strip(), maxsplit=1)[0]
    return textwrap.shorten(re.sub(r":\w+:|[*`]", "", sentence), _LONGEST_SUMMARY, placeholder="")


def _examples(place: str, doc: str) -> Iterator[Example]:
    setup: tuple[str, ...] = ()
    with suppress(ValueError):  # a docstring whose indentation doctest refuses
        for number, example in enumerate(doctest.DocTestParser().get_examples(doc)):
            if example.want:
                yield Example(
                    f"{place}/{number}", setup, example.source.strip(), example.want.strip()
                )
            else:
                setup += (example.source.strip(),)


def _calls_in(examples: Sequence[Example], package: str) -> frozenset[str]:
    calls = set()
    for example in examples:
        with suppress(RejectedError):
            calls.add(bare_call(example.call.replace(f"{package}.", "")))
    return frozenset(calls)
