"""An installed package, as the sandbox sees it. This process never imports it."""

import importlib.metadata
import importlib.util
import json
import re
import sysconfig
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from azr.domains.library import runner
from azr.errors import UserError
from azr_sandbox import Limits, Script, Verifier

_RUNNER = Path(runner.__file__).read_text(encoding="utf-8")
# These parts of the standard library are loaded ahead, since the runner needs them every time.
_PRELOADED = ("decimal", "enum", "fractions", "inspect", "pkgutil", "queue", "signal", "threading")
_LIMITS = Limits(cpu_seconds=60, memory_mb=2048)
_MOST_FILES, _MOST_BYTES = 500, 16 << 20
_MOST_REMEMBERED = 50_000


class Outcome(NamedTuple):
    """What a call came to: a result, an error, or something that it needs and cannot have."""

    text: str | None = None
    form: str = "plain"  # or how an iterator was read out: `list`, `first` or `nested`
    error: str | None = None
    needs: str | None = None


class Package:
    """Describes a package and evaluates calls of it, each time in a fresh confined process."""

    def __init__(self, name: str) -> None:
        self.name, self._files = name, _own_files(name.partition(".")[0])
        self._outcomes: dict[str, Outcome] = {}

    def describe(self, verifier: Verifier) -> dict[str, Any]:
        """Return its `functions`, its `doc`, and the names of the `modules` in it."""
        if not (reports := self._run({}, verifier)):
            raise UserError(f"selfplay.library: {self.name} crashed while its API was read.")
        return reports[0]

    def evaluate(self, calls: Sequence[str], verifier: Verifier) -> list[Outcome]:
        known = {call: self._outcomes.get(call) for call in calls}
        missing = [call for call, outcome in known.items() if outcome is None]
        found = dict(zip(missing, self.run([(c, None) for c in missing], verifier), strict=True))
        if len(self._outcomes) > _MOST_REMEMBERED:
            self._outcomes = {}
        self._outcomes |= found
        return [known[call] or found[call] for call in calls]

    def run(
        self, calls: Sequence[tuple[str, Sequence[str] | None]], verifier: Verifier
    ) -> list[Outcome]:
        """Evaluate each call after its statements, if it has any. A crash costs only that call."""
        outcomes: list[Outcome] = []
        slow: list[str] = []  # functions that have crashed, which the runner soon gives up on
        while rest := calls[len(outcomes) :]:
            reports = self._run({"calls": rest, "slow": slow}, verifier)[: len(rest)]
            outcomes += (Outcome(**report) for report in reports)
            for call, _ in rest[len(reports) :][:1]:
                outcomes.append(Outcome(error="crash"))
                slow.append(call.partition("(")[0])
        return outcomes

    def _run(self, job: dict[str, Any], verifier: Verifier) -> list[dict[str, Any]]:
        stdin = json.dumps({"name": self.name, **job})
        script = Script(_RUNNER, stdin, self._files, modules=_PRELOADED, read_only=True)
        result = verifier.run_script(script, _LIMITS)
        lines = re.findall(rf"^{runner.MARK}(\{{.*\}})\n", result.stdout, re.MULTILINE)
        imported, *reports = map(json.loads, lines or ['{"failure": "its process ended"}'])
        if failure := imported.get("failure"):
            raise UserError(
                f"selfplay.library: {self.name} fails to import in the sandbox, where it can write "
                f"no file and reach no network. {failure}"
            )
        if imported["compiled"] and not verifier.layers["writes"]:
            raise UserError(
                f"selfplay.library: {self.name} has compiled code ({imported['compiled'][0]}), "
                "which this host cannot confine. Use sandbox.urls, or a host with Landlock."
            )
        return reports


@cache
def find_package(name: str) -> Package:
    """Find a package by the name that imports it, or by the one that installs it."""
    if not re.fullmatch(r"[A-Za-z_][\w-]*(\.[A-Za-z_]\w*)*", name):
        raise UserError(f"selfplay.library must be a package's name, not {name!r:.60}.")
    if _find(name.partition(".")[0]):
        return Package(name)
    modules = [
        module
        for module, sources in sorted(importlib.metadata.packages_distributions().items())
        if _plain(name) in map(_plain, sources) and module.isidentifier() and module[0] != "_"
    ]
    if len(modules) > 1:
        raise UserError(f"selfplay.library: {name} has several packages. Name one of {modules}.")
    if not (modules or _find(_plain(name))):
        raise UserError(
            f"selfplay.library: there is no package {name}. Install it in the environment that "
            "runs azr."
        )
    return Package(modules[0] if modules else _plain(name))


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _find(top: str) -> list[Path]:
    """Return a top-level package's folders, or its file. Finding them runs none of its code."""
    spec = importlib.util.find_spec(top) if top != "__main__" else None
    return list(map(Path, spec.submodule_search_locations or [str(spec.origin)])) if spec else []


def _own_files(top: str) -> dict[str, bytes]:
    """Read a package that the sandbox cannot, as after `pip install -e`, to be sent along."""
    homes = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    files: dict[Path, Path] = {}
    for place in _find(top):
        if place.exists() and not any(map(place.is_relative_to, homes)):
            inside = {Path(top, p.relative_to(place)): p for p in place.rglob("*") if p.is_file()}
            files |= inside or {Path(place.name): place}
    # Hidden files, such as `.env`, are not the package's to read.
    files = {n: p for n, p in files.items() if not re.search(r"/(\.|__pycache__)", n.as_posix())}
    if len(files) > _MOST_FILES or sum(p.stat().st_size for p in files.values()) > _MOST_BYTES:
        raise UserError(
            f"selfplay.library: {top} is not in site-packages, so it is copied into the sandbox, "
            f"which takes {_MOST_FILES} files and {_MOST_BYTES >> 20} MiB. Install it without -e."
        )
    return {name.as_posix(): path.read_bytes() for name, path in files.items()}
