"""A sampler that asks an OpenAI-compatible endpoint, and keeps every reply that it has paid for."""

import asyncio
import math
import os
import threading
from collections.abc import Awaitable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from azr.config.schema import EndpointConfig, ModelConfig
from azr.data.files import append_lines, read_lines, write_lines
from azr.errors import RunError, UserError
from azr.prompts.endpoint import EndpointReply, content_of
from azr.sampler import endpoint_replies as replies
from azr.types import Reply, Request, derive_seed

JOURNAL, JOURNAL_FORMAT = "endpoint.log", 2
_KEY_VARIABLE = "OPENAI_API_KEY"
_MOST_STOPS = 4  # that OpenAI's API takes. With more, the reply is cut here
_BAD_REQUEST = (400, 413, 422)
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


class EndpointSampler:
    """Sends one request for each sample, since many servers ignore `n`. It gives no log-probs.

    A parameter that the server refuses is left out from then on. A prompt that it refuses gets a
    reply with a `fault`. Any other failure is retried, and then raised.
    """

    def __init__(self, model: ModelConfig, config: EndpointConfig) -> None:
        import openai

        self._url, self._name = model.path, model.name
        self._client = openai.OpenAI(
            base_url=model.path,
            api_key=os.environ.get(_KEY_VARIABLE) or "none",  # a local server needs none
            max_retries=config.retries,
            timeout=config.timeout_seconds,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_mark_failure]}),
        )
        self._threads = ThreadPoolExecutor(config.concurrency, "azr-endpoint")
        self._lock = threading.Lock()
        self._journal: Path | None = None
        self._paid: dict[str, dict[str, Any]] = {}
        self._refused: frozenset[str] = frozenset()  # parameters
        self._failure: Exception | None = None

    def keep_replies_in(self, folder: Path) -> None:
        """Read the replies that an earlier attempt got, and add new ones to the same file."""
        self._journal = folder / JOURNAL
        if self._journal.exists():
            rows = [line.fields for line in read_lines(self._journal) if not line.problem]
            if any(row.get("format", 0) > JOURNAL_FORMAT for row in rows):
                raise UserError(f"{self._journal} was written by a newer azr. Upgrade to use it.")
            self._paid = {row["key"]: row for row in rows}
            # This drops the half line that a kill may have left, and failures that were made good.
            write_lines(self._journal, self._paid.values())

    def holds_failure(self, request: Request) -> bool:
        """Whether the journal has a failure for this request. Format 1 kept those as replies."""
        bodies = (self._body(request, number) for number in range(request.samples))
        rows = (self._paid.get(self._key(body)) for body in bodies)
        return any(row and not _is_answer(row) for row in rows)

    def submit(self, request: Request) -> Awaitable[list[Reply]]:
        loop, numbers = asyncio.get_running_loop(), range(request.samples)
        return asyncio.gather(
            *(loop.run_in_executor(self._threads, self._sample, request, n) for n in numbers)
        )

    def close(self) -> None:
        """Wait for the requests that are under way, so that their replies are kept."""
        self._threads.shutdown(cancel_futures=True)
        self._client.close()

    def _sample(self, request: Request, number: int) -> Reply:
        body = self._body(request, number)
        key = self._key(body)
        if (row := self._paid.get(key)) is None or not _is_answer(row):
            try:
                row = {"format": JOURNAL_FORMAT, "key": key, **self._ask_or_give_up(body)}
            except _RefusedError as refusal:
                return EndpointReply((0,), (math.nan,), (0,), "", False, fault=self._told(refusal))
            if self._journal:
                with self._lock:
                    append_lines(self._journal, [row])
        return _reply(request, row)

    def _body(self, request: Request, number: int) -> dict[str, Any]:
        prompt = content_of(request.prompt)
        body: dict[str, Any] = {
            "model": self._name,
            "prompt" if isinstance(prompt, str) else "messages": prompt,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": derive_seed(request.seed, number) % 2**31,
        }
        if 0 < len(request.stop) <= _MOST_STOPS:
            body["stop"] = list(request.stop)
        return body

    def _key(self, body: Mapping[str, Any]) -> str:
        return sha256(ascii((self._url, body)).encode()).hexdigest()[:32]

    def _ask_or_give_up(self, body: dict[str, Any]) -> dict[str, Any]:
        """Ask the endpoint. After one request has failed for good, no other is sent."""
        import openai

        if self._failure is None:
            try:
                return self._ask_as_it_allows(body)
            except openai.OpenAIError as error:
                self._failure = self._explained(error, body)
            except _MALFORMED:
                self._failure = UserError(f"{self._url} did not reply as OpenAI's API does.")
        raise self._failure

    def _ask_as_it_allows(self, body: dict[str, Any]) -> dict[str, Any]:
        """Ask, leaving out one parameter after another for as long as the server names one."""
        refused = self._refused
        while True:
            sent = _without(body, refused)
            try:
                answer = self._ask(sent)
            except _RefusedError as refusal:
                if not (name := replies.refused_parameter(str(refusal), sent)):
                    raise
                refused |= {name}
                continue
            is_unanswered = answer.get("reasoning") and not answer["text"].strip()
            if is_unanswered and "stop" in sent and not replies.is_cut_off(answer):
                refused |= {"stop"}  # the server has applied it to the reasoning
                continue
            with self._lock:  # only now is it known that leaving them out helps
                self._refused |= refused
            changes = {n: sent.get(n) for n in body | sent if sent.get(n) != body.get(n)}
            return answer | ({"sent": changes} if changes else {})

    def _ask(self, body: dict[str, Any]) -> dict[str, Any]:
        import openai

        route = "/completions" if "prompt" in body else "/chat/completions"
        try:
            answer = replies.answer_in(self._client.post(route, body=body, cast_to=dict[str, Any]))
        except openai.APIStatusError as error:
            if error.status_code in _BAD_REQUEST:
                raise _RefusedError(replies.message_of(error.body) or str(error)) from None
            raise
        if replies.is_filtered(answer):
            raise _RefusedError(f"its reply ended with the finish reason {answer['finish']!r}")
        return answer

    def _explained(self, error: Exception, body: dict[str, Any]) -> Exception:
        status, detail = getattr(error, "status_code", None), str(error)
        if (response := getattr(error, "response", None)) is not None:
            detail = response.extensions.get("failure", detail)
        told = f"The endpoint {self._url} failed: {self._told(detail)}."
        if status in (401, 403):
            return UserError(f"{told} Set its key in the environment, as {_KEY_VARIABLE}.")
        if status == 404:
            route = " A server for chat alone needs the direct style." if "prompt" in body else ""
            return UserError(f"{told} Check the model's name, and that the URL ends in /v1.{route}")
        if status and status < 500 and status not in (408, 429):
            return UserError(told)
        return RunError(f"{told} The same command resumes, and asks for nothing twice.")

    @staticmethod
    def _told(detail: object) -> str:
        """Return a server's words as one short line, without the key that it may have echoed."""
        line = " ".join(str(detail).split())
        if secret := os.environ.get(_KEY_VARIABLE):
            line = line.replace(secret, "***")
        return line[:300].rstrip(".")


class _RefusedError(Exception):
    """Raised when the server will not answer this request, though it may answer others."""


def _mark_failure(response: Any) -> None:
    """Give a failure that came with status 200 the status of one, so that the client retries it."""
    if response.is_success:
        response.read()
        with suppress(*_MALFORMED):
            if failure := replies.failure_in(response.json()):
                response.status_code, response.extensions["failure"] = 502, failure


def _without(body: Mapping[str, Any], refused: frozenset[str]) -> dict[str, Any]:
    if "max_tokens" in refused:  # the name that reasoning models have for it
        body = {**body, "max_completion_tokens": body["max_tokens"]}
    return {name: value for name, value in body.items() if name not in refused}


def _is_answer(row: Mapping[str, Any]) -> bool:
    return not (replies.is_failure(row) or replies.is_filtered(row))


def _reply(request: Request, row: Mapping[str, Any]) -> Reply:
    """Make a reply as an engine's would be, ending in the stop string that a server leaves out."""
    text, truncated, sent = row["text"], replies.is_cut_off(row), row.get("sent", {})
    if ends := [text.index(stop) + len(stop) for stop in request.stop if stop in text]:
        text, truncated = text[: min(ends)], False
    elif not truncated and len(request.stop) == 1 and "stop" not in sent:
        closes_nothing = request.stop == ("</answer>",) and "<answer>" not in text
        text += "" if closes_nothing else request.stop[0]
    text = replies.whole_text(text, row.get("reasoning"), request.stop)
    tokens = (0,) * row["tokens"]
    return EndpointReply(tokens, (math.nan,) * len(tokens), tokens, text, truncated, sent=sent)
