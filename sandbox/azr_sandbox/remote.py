"""The verifier on other machines: a client for one or more `azr-sandbox serve`."""

import http.client
import itertools
import json
import os
import threading
import time
import urllib.request
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

from azr_sandbox.execution import Limits
from azr_sandbox.pool import LAYERS, SandboxError
from azr_sandbox.rows import Row
from azr_sandbox.scripts import Script, ScriptResult
from azr_sandbox.study import Findings, Study
from azr_sandbox.verdict import Verdict

T = TypeVar("T")

PROTOCOL = 1
TOKEN_VARIABLE = "AZR_SANDBOX_TOKEN"

_HEALTH_SECONDS = 10
_QUEUE_SECONDS = 60  # allowed for a row's wait behind others
_RUNS_PER_INPUT = 18  # at most: every hash seed, or an answer's doubled limit
_REST_SECONDS = 2  # for which a service that failed is asked last


class _OutageError(Exception):
    """A service failed in a way that is worth retrying, there or at another service."""


class RemoteSandbox:
    """A client for one or more `azr-sandbox serve` services, with the interface of `Sandbox`.

    Requests go to the `urls` in turn, and are retried during an outage. After `outage_seconds`
    without any answer, verdicts are `error` until a service is back.

    `limits` apply to each graded program. `token` is the services' bearer token, and defaults to
    the environment variable AZR_SANDBOX_TOKEN. If a service cannot be used at the start, the
    constructor raises a ValueError that says why.

    The attribute `workers` is how many threads keep the services busy. `layers` says which kinds of
    kernel confinement hold on all of them.
    """

    def __init__(
        self,
        urls: Sequence[str],
        *,
        limits: Limits | None = None,
        token: str | None = None,
        outage_seconds: float = 300,
    ) -> None:
        self._urls = [_checked(url) for url in ([urls] if isinstance(urls, str) else urls)]
        if not self._urls:
            raise ValueError("no service URL was given")
        self.limits = limits or Limits()
        self._token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        self._outage_seconds = outage_seconds
        self._outage_began: float | None = None
        self._failed_at = dict.fromkeys(self._urls, -float("inf"))
        self._turns = itertools.count()
        self._closed = threading.Event()
        # No proxies and no redirects: programs and the token go to the named hosts only.
        self._opener = urllib.request.OpenerDirector()
        for handler in (urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
            self._opener.add_handler(handler())
        services = [self._greet(url) for url in self._urls]
        self.workers = 2 * sum(service["workers"] for service in services)  # to hide the round trip
        self.layers = {layer: all(s["layers"].get(layer) for s in services) for layer in LAYERS}

    def grade(self, row: Row | Mapping[str, Any]) -> Verdict:
        """Validate a task or grade an answer, as `Sandbox.grade` does.

        If no service answers or the request is refused, the verdict is `error`.
        """
        row = row if isinstance(row, Row) else Row.from_mapping(row)
        body = {"rows": [row.to_dict()], "limits": asdict(self.limits)}
        try:
            return self._ask("/grade", body, self._patience(len(row.inputs)), _read_verdict)
        except SandboxError as error:
            return Verdict("error", str(error), "sandbox")

    def validate(self, program: str, inputs: Sequence[str], enough: int) -> dict[str, Verdict]:
        """Validate a program on several inputs in one request, as `Sandbox.validate` does."""
        body = {"program": program, "inputs": list(inputs), "enough": enough}
        body["limits"] = asdict(self.limits)
        try:
            return self._ask("/validate", body, self._patience(len(inputs)), _read_verdicts)
        except SandboxError as error:
            return dict.fromkeys(inputs, Verdict("error", str(error), "sandbox"))

    def study(self, study: Study) -> Findings:
        """Try a program on many inputs. Raise SandboxError if no service answers."""
        body = {"study": asdict(study), "limits": asdict(self.limits)}
        return self._ask("/study", body, self._patience(study.validate + 3), _read_findings)

    def run_script(self, script: Script, limits: Limits) -> ScriptResult:
        """Run a whole script on a service. Raise SandboxError if none answers or it is refused."""
        body = {
            "code": script.code,
            "stdin": script.stdin,
            "files": {name: b64encode(data).decode() for name, data in script.files.items()},
            "fetch_files": list(script.fetch),
            "read_only": script.read_only,
            "run_timeout": limits.cpu_seconds,
            "memory_limit_MB": limits.memory_mb,
        }
        return self._ask("/run_code", body, _QUEUE_SECONDS + 4 * limits.cpu_seconds, _read_result)

    def close(self) -> None:
        """Stop retrying, so that calls that are waiting out an outage end. The services stay up."""
        self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _patience(self, inputs: int) -> float:
        return _QUEUE_SECONDS + _RUNS_PER_INPUT * self.limits.cpu_seconds * max(1, inputs)

    def _ask(self, route: str, body: object, patience: float, read: Callable[[Any], T]) -> T:
        pause = 0.05
        while True:
            for url in self._in_turn():
                try:
                    answer = read(self._call(url, route, body, patience))
                except _OutageError as error:
                    self._failed_at[url], cause = time.monotonic(), f"{url}: {error}"
                else:
                    self._outage_began = None
                    return answer
            began = self._outage_began = self._outage_began or time.monotonic()
            if time.monotonic() - began >= self._outage_seconds or self._closed.wait(pause):
                raise SandboxError(f"no service answered for {self._outage_seconds:g} s ({cause})")
            pause = min(2 * pause, 2.0)

    def _in_turn(self) -> list[str]:
        """Return the URLs in round-robin order, with those that failed recently last."""
        first = next(self._turns) % len(self._urls)
        rested = time.monotonic() - _REST_SECONDS
        return sorted(
            self._urls[first:] + self._urls[:first], key=lambda url: self._failed_at[url] > rested
        )

    def _greet(self, url: str) -> dict[str, Any]:
        """Check that a service speaks our protocol, and accepts our token and our limits."""
        deadline = time.monotonic() + min(_HEALTH_SECONDS, self._outage_seconds)
        while True:
            try:
                health = self._call(url, "/health", None, _HEALTH_SECONDS)
                if not isinstance(health, dict) or health.get("protocol") != PROTOCOL:
                    raise ValueError(f"{url} is not an azr-sandbox service of protocol {PROTOCOL}")
                self._call(
                    url, "/grade", {"rows": [], "limits": asdict(self.limits)}, _HEALTH_SECONDS
                )
                return health
            except SandboxError as error:
                raise ValueError(str(error)) from None
            except _OutageError as error:
                if time.monotonic() >= deadline:
                    raise ValueError(
                        f"{url} does not answer ({error}); start `azr-sandbox serve` there"
                    ) from None
                time.sleep(0.25)

    def _call(self, url: str, route: str, body: object, timeout: float) -> Any:
        headers = {"Content-Type": "application/json"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        request = urllib.request.Request(
            url + route, None if body is None else json.dumps(body).encode(), headers
        )
        try:
            with self._opener.open(request, timeout=timeout) as response:
                content = response.read()
            if response.status == 200:
                return json.loads(content)
        except (
            OSError,
            http.client.HTTPException,
            json.JSONDecodeError,
            UnicodeDecodeError,
        ) as error:
            raise _OutageError(getattr(error, "reason", None) or error) from None
        if response.status == 404 and route in ("/validate", "/study"):
            raise SandboxError(f"{url} runs an older azr-sandbox, with no {route}; upgrade it")
        if response.status in (401, 413, 422):  # asking again would not help
            raise SandboxError(
                f"{url} refused the request: {content[:400].decode(errors='replace')}"
            )
        raise _OutageError(f"HTTP {response.status}")


def _checked(url: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError(f"a service's URL must hold no credentials; set {TOKEN_VARIABLE}")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{url!r} is not a URL such as http://127.0.0.1:8080")
    return url.rstrip("/")


def _read_verdict(reply: Any) -> Verdict:
    try:
        (given,) = reply["verdicts"]
        return _verdict_of(given)
    except (KeyError, TypeError, ValueError):
        raise _OutageError("the reply holds no verdict") from None


def _read_verdicts(reply: Any) -> dict[str, Verdict]:
    try:
        return {given: _verdict_of(verdict) for given, verdict in reply["verdicts"].items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise _OutageError("the reply holds no verdicts") from None


def _verdict_of(given: Any) -> Verdict:
    verdict = Verdict(**{f.name: given[f.name] for f in fields(Verdict) if f.name in given})
    if verdict.cause == "sandbox":
        raise _OutageError(verdict.reason)
    return verdict


def _read_findings(reply: Any) -> Findings:
    try:
        return Findings.from_mapping(reply)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise _OutageError("the reply holds no findings") from None


def _read_result(reply: Any) -> ScriptResult:
    try:
        run = reply["run_result"]
        return ScriptResult(
            run["return_code"] or 0,
            run["stdout"],
            run["stderr"],
            {name: b64decode(data) for name, data in reply["files"].items()},
            run["execution_time"],
            run["cpu_time"],
            "cpu" if run["status"] == "TimeLimitExceeded" else None,
        )
    except (KeyError, TypeError, ValueError):
        raise _OutageError("the reply holds no result") from None
