"""A sampler that asks an OpenAI-compatible endpoint, and keeps every reply that it has paid for."""

import asyncio
import math
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path
from typing import Any

from azr.config.schema import EndpointConfig, ModelConfig
from azr.data.files import append_lines, read_lines, write_lines
from azr.errors import RunError, UserError
from azr.prompts.endpoint import content_of
from azr.types import Reply, Request, derive_seed

JOURNAL, JOURNAL_FORMAT = "endpoint.log", 1
_KEY_VARIABLE = "OPENAI_API_KEY"
_MOST_STOPS = 4  # that OpenAI's API takes. With more, the reply is cut here


class EndpointSampler:
    """Sends one request for each sample, since many servers ignore `n`. It gives no log-probs."""

    def __init__(self, model: ModelConfig, config: EndpointConfig) -> None:
        import openai

        self._url, self._name = model.path, model.name
        self._client = openai.OpenAI(
            base_url=model.path,
            api_key=os.environ.get(_KEY_VARIABLE) or "none",  # a local server needs none
            max_retries=config.retries,
            timeout=config.timeout_seconds,
        )
        self._threads = ThreadPoolExecutor(config.concurrency, "azr-endpoint")
        self._lock = threading.Lock()
        self._journal: Path | None = None
        self._paid: dict[str, dict[str, Any]] = {}
        self._failure: Exception | None = None

    def keep_replies_in(self, folder: Path) -> None:
        """Read the replies that an earlier attempt got, and add new ones to the same file."""
        self._journal = folder / JOURNAL
        if self._journal.exists():
            rows = [line.fields for line in read_lines(self._journal) if not line.problem]
            if any(row.get("format", 0) > JOURNAL_FORMAT for row in rows):
                raise UserError(f"{self._journal} was written by a newer azr. Upgrade to use it.")
            self._paid = {row["key"]: row for row in rows}
            write_lines(self._journal, rows)  # without the half line that a kill may have left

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
        key = sha256(ascii((self._url, body)).encode()).hexdigest()[:32]
        if (row := self._paid.get(key)) is None:
            row = {"format": JOURNAL_FORMAT, "key": key, **self._ask_or_give_up(body)}
            if self._journal:
                with self._lock:
                    append_lines(self._journal, [row])
        return _reply(request, row)

    def _ask_or_give_up(self, body: dict[str, Any]) -> dict[str, Any]:
        """Ask the endpoint. After one request has failed for good, no other is sent."""
        import openai

        if self._failure is None:
            try:
                return self._ask(body)
            except openai.OpenAIError as error:
                self._failure = self._explained(error, body)
            except (AttributeError, IndexError, TypeError, ValueError):
                self._failure = UserError(f"{self._url} did not reply as OpenAI's API does.")
        raise self._failure

    def _ask(self, body: dict[str, Any]) -> dict[str, Any]:
        if "prompt" in body:
            response = self._client.completions.create(**body)
            text = response.choices[0].text or ""
        else:
            response = self._client.chat.completions.create(**body)
            text = response.choices[0].message.content or ""
        tokens = response.usage.completion_tokens if response.usage else 0
        return {"text": text, "finish": response.choices[0].finish_reason, "tokens": tokens or 1}

    def _explained(self, error: Exception, body: dict[str, Any]) -> Exception:
        status, detail = getattr(error, "status_code", None), " ".join(str(error).split())
        if secret := os.environ.get(_KEY_VARIABLE):
            detail = detail.replace(secret, "***")
        told = f"The endpoint {self._url} failed: {detail[:300].rstrip('.')}."
        if status in (401, 403):
            return UserError(f"{told} Set its key in the environment, as {_KEY_VARIABLE}.")
        if status == 404:
            route = " A server for chat alone needs the direct style." if "prompt" in body else ""
            return UserError(f"{told} Check the model's name, and that the URL ends in /v1.{route}")
        if status and status < 500 and status not in (408, 429):
            return UserError(told)
        return RunError(f"{told} The same command resumes, and asks for nothing twice.")


def _reply(request: Request, row: dict[str, Any]) -> Reply:
    """Make a reply as an engine's would be, ending in the stop string that a server leaves out."""
    text, truncated = row["text"], row["finish"] == "length"
    if ends := [text.index(stop) + len(stop) for stop in request.stop if stop in text]:
        text, truncated = text[: min(ends)], False
    elif not truncated and len(request.stop) == 1:
        text += request.stop[0]
    if "</answer>" in request.stop:  # in our prompts the reasoning is open already
        text = text.lstrip().removeprefix("<think>")
    tokens = (0,) * row["tokens"]
    return Reply(tokens, (math.nan,) * len(tokens), tokens, text, truncated)
