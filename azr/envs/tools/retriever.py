"""A BM25 retriever over a corpus that fits in memory, in this process or as a service."""

import json
import re
import unicodedata
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

import bm25s
import numpy as np

from azr.data.generated import CORPORA
from azr.data.records import Record, read_file

if TYPE_CHECKING:
    from fastapi import FastAPI

MAX_QUERIES, MAX_QUERY_CHARACTERS, MAX_HITS = 16_384, 1 << 20, 1000
MAX_TOTAL_HITS, MAX_REPLY_CHARACTERS = 100_000, 1 << 27

# Thai, Lao, kana, Han and Hangul, in which spaces do not part the words, or not all of them.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0970-\u0dff"  # accents and Indic vowels, which `\w` lacks
_WORD = re.compile(rf"([{_UNSPACED}]+)|(?:[^\W{_UNSPACED}]|[{_MARKS}])+")


class Index:
    """A BM25 index of a corpus.

    A row has `contents`, whose first line is the title, or else `text` and perhaps `title`.
    """

    def __init__(self, corpus: str) -> None:
        records = CORPORA[corpus]() if corpus in CORPORA else read_file(corpus)
        self.documents = [{"id": r.id, "contents": _contents(r)} for r in records]
        self.mean_characters = sum(len(d["contents"]) for d in self.documents) / len(records)
        self._bm25 = bm25s.BM25()
        words = [_words(document["contents"]) or ["_"] for document in self.documents]
        self._bm25.index(words, show_progress=False)

    def retrieve(self, queries: list[str], topk: int, return_scores: bool) -> dict[str, Any]:
        hits = [self._best(query, topk) for query in queries]
        return {"result": hits if return_scores else [[h["document"] for h in q] for q in hits]}

    def _best(self, query: str, count: int) -> list[dict[str, Any]]:
        """Return `count` hits however poor, as a dense retriever does. Earlier rows win ties."""
        words = [word for word in _words(query) if word in self._bm25.vocab_dict]
        scores = self._bm25.get_scores(words) if words else np.zeros(len(self.documents))
        best = np.argsort(-scores, kind="stable")[:count]
        return [{"document": self.documents[n], "score": float(scores[n])} for n in best]


def make_app(index: Index, usual_topk: int) -> "FastAPI":
    from fastapi import FastAPI, HTTPException, Response
    from fastapi.exceptions import RequestValidationError
    from pydantic import BaseModel, BeforeValidator, Field

    from azr_sandbox.service.gate import Gate, explain_invalid_request
    from azr_sandbox.service.settings import Settings

    class Queries(BaseModel):  # the request's body; a docstring would be served in its schema
        queries: list[
            Annotated[str, BeforeValidator(_encodable), Field(max_length=MAX_QUERY_CHARACTERS)]
        ] = Field(max_length=MAX_QUERIES)
        topk: int | None = Field(None, ge=1, le=MAX_HITS)
        return_scores: bool = False

    app = FastAPI(docs_url=None, redoc_url=None)
    app.add_middleware(Gate, settings=Settings())
    app.exception_handler(RequestValidationError)(explain_invalid_request)

    @app.post("/retrieve")
    def retrieve(body: Queries) -> Response:
        topk = body.topk or usual_topk
        hits = len(body.queries) * min(topk, len(index.documents))
        if hits > MAX_TOTAL_HITS or hits * index.mean_characters > MAX_REPLY_CHARACTERS:
            limits = f"{MAX_TOTAL_HITS:,} hits and about {MAX_REPLY_CHARACTERS:,} characters"
            raise HTTPException(413, f"a reply may hold {limits}; send fewer queries at once")
        # In ASCII, since a corpus may hold half of a surrogate pair.
        reply = json.dumps(index.retrieve(body.queries, topk, body.return_scores))
        return Response(reply, media_type="application/json")

    return app


def _encodable(query: object) -> object:
    """Replace lone surrogates, since a model can end its query in the middle of an emoji."""
    return query.encode(errors="replace").decode() if isinstance(query, str) else query


def _contents(record: Record) -> str:
    text = record.text("contents", "text")
    if not text.strip():
        raise record.error("its text is empty")
    has_title = record.get("contents") is not None
    title = "" if record.get("title") is None else record.text("title")
    return text if has_title else f'"{title}"\n{text}'


def _words(text: str) -> list[str]:
    """Split text into words. In scripts without spaces, use characters and adjacent pairs."""
    words: list[str] = []
    for word in _WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        if unspaced := word[1]:
            words += [*unspaced, *map("".join, pairwise(unspaced))]
        else:
            words.append(word[0])
    return words
