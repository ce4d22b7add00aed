"""A BM25 retriever over a corpus that fits in memory, in this process or as a service."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import bm25s
import numpy as np

from azr.problems.generated import CORPORA
from azr.problems.records import Record, read_file

if TYPE_CHECKING:
    from fastapi import FastAPI

MAX_QUERIES, MAX_QUERY_CHARACTERS, MAX_HITS = 16_384, 1 << 20, 1000


class Index:
    """Rows have `contents`, whose first line is the title, or else `text` and perhaps `title`."""

    def __init__(self, corpus: str) -> None:
        records = CORPORA[corpus]() if corpus in CORPORA else read_file(corpus)
        self.documents = [{"id": r.id, "contents": _contents(r)} for r in records]
        self._bm25 = bm25s.BM25()
        words = [_words(document["contents"]) or ["_"] for document in self.documents]
        self._bm25.index(words, show_progress=False)

    def retrieve(self, queries: list[str], topk: int, return_scores: bool) -> dict[str, Any]:
        hits = [self._best(query, topk) for query in queries]
        return {"result": hits if return_scores else [[h["document"] for h in q] for q in hits]}

    def _best(self, query: str, count: int) -> list[dict[str, Any]]:
        """Always `count` of them, as from a dense retriever. Ties go to the earlier row."""
        words = [word for word in _words(query) if word in self._bm25.vocab_dict]
        scores = self._bm25.get_scores(words) if words else np.zeros(len(self.documents))
        best = np.argsort(-scores, kind="stable")[:count]
        return [{"document": self.documents[n], "score": float(scores[n])} for n in best]


def make_app(index: Index, usual_topk: int) -> "FastAPI":
    from fastapi import FastAPI
    from pydantic import BaseModel, Field

    class Queries(BaseModel):
        queries: list[Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS)]] = Field(
            max_length=MAX_QUERIES
        )
        topk: int | None = Field(None, ge=1, le=MAX_HITS)
        return_scores: bool = False

    app = FastAPI(docs_url=None, redoc_url=None)

    @app.post("/retrieve")
    def retrieve(body: Queries) -> dict[str, Any]:
        return index.retrieve(body.queries, body.topk or usual_topk, body.return_scores)

    return app


def _contents(record: Record) -> str:
    text = record.text("contents", "text")
    if not text.strip():
        raise record.error("its text is empty")
    has_title = record.get("contents") is not None
    title = "" if record.get("title") is None else record.text("title")
    return text if has_title else f'"{title}"\n{text}'


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
