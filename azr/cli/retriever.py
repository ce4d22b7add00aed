"""Serve BM25 search over a corpus, on Search-R1's protocol: POST /retrieve.

The corpus is JSON Lines, CSV, TSV or parquet. A row has `contents`, whose first line is its title,
or else `text` and `title`.

examples:
  azr retriever corpus.jsonl
  azr retriever facts --port 8001
"""

import socket
import sys
from argparse import ArgumentParser, Namespace

from azr.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help="a file, or our generated `facts`")
    parser.add_argument("--host", default="127.0.0.1", help="it asks for no token (%(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (%(default)s)")
    parser.add_argument("--topk", type=int, default=3, help="hits, if a request names no number")


def run(options: Namespace) -> None:
    import uvicorn

    from azr.envs.tools.retriever import Index, make_app

    if options.topk < 1:
        raise UserError("--topk must be at least 1.")
    index = Index(options.corpus)
    try:
        listener = socket.create_server((options.host, options.port), backlog=1024)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {options.host}:{options.port}: {error}") from None
    url = f"http://{options.host}:{listener.getsockname()[1]}/retrieve"
    print(f"Serving {len(index.documents):,} documents at {url}", file=sys.stderr, flush=True)
    settings = uvicorn.Config(make_app(index, options.topk), log_level="warning")
    uvicorn.Server(settings).run([listener])
