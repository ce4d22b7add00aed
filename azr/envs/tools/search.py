"""Search, on Search-R1's retriever protocol."""

import json
import urllib.request
from typing import Any

from azr.config.schema import SearchConfig
from azr.envs.tools.tool import Tool

_MAX_REPLY_BYTES = 1 << 26


class Search(Tool):
    """The `search` tool, which queries a local index or a retriever service."""

    name = "search"
    purpose = "look something up"

    def __init__(self, config: SearchConfig) -> None:
        self._config = config
        self._index = None
        if config.corpus:
            from azr.envs.tools.retriever import Index

            self._index = Index(config.corpus)
        # No proxies and no redirects: queries go to the named host only.
        self._opener = urllib.request.OpenerDirector()
        for handler in (urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
            self._opener.add_handler(handler())

    def call(self, request: str) -> str:
        body = {"queries": [request], "topk": self._config.topk, "return_scores": True}
        return passages(self._index.retrieve(**body) if self._index else self._post(body))  # type: ignore[arg-type]

    def _post(self, body: dict[str, Any]) -> Any:
        url, headers = self._config.url, {"Content-Type": "application/json"}
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        try:
            with self._opener.open(request, timeout=self._config.timeout_seconds) as response:
                if response.status != 200:
                    raise ValueError(f"{url} answered with status {response.status}")
                return json.loads(response.read(_MAX_REPLY_BYTES))
        except OSError as error:
            raise ValueError(f"{url} does not answer ({error})") from None


def passages(reply: Any) -> str:
    """Format a retriever's reply. Raises ValueError unless it holds one query's hits."""
    match reply:
        case {"result": [list(hits)]} if hits:
            return "".join(_passage(number, hit) for number, hit in enumerate(hits, 1))
    raise ValueError(f"the retriever's reply holds no hits for the query: {reply!r:.100}")


def _passage(number: int, hit: Any) -> str:
    match hit:
        case {"document": {"contents": str(contents)}} if contents.strip():
            title, _, text = contents.partition("\n")
            return f"Doc {number}(Title: {title}) {text}\n"
    raise ValueError(f"a hit from the retriever has no document.contents: {hit!r:.100}")
