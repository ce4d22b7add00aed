"""The `azr-sandbox` command."""

import argparse
import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NoReturn

from azr_sandbox.open_files import reserve
from azr_sandbox.pool import Pool, SandboxError, available_cores, describe_missing
from azr_sandbox.remote import TOKEN_VARIABLE
from azr_sandbox.service.settings import Settings

_EPILOG = f"""\
With {TOKEN_VARIABLE} set, POST requests must carry it as a bearer token.

examples:
  azr-sandbox serve --port 8080
  {TOKEN_VARIABLE}=$(cat token) azr-sandbox serve --host 0.0.0.0 --workers 32
"""
_BACKLOG = 4096  # verl opens a connection for each test, from hundreds of threads


class _MistakeError(Exception):
    """A mistake in the call, which ends with status 2."""


class _Parser(argparse.ArgumentParser):
    """An argument parser that raises `_MistakeError` instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise _MistakeError(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _serve(_parser().parse_args(arguments))
    except (_MistakeError, SandboxError) as error:
        print(f"azr-sandbox: {error}", file=sys.stderr)
        return 2 if isinstance(error, _MistakeError) else 1
    return 0


def exposure_problem(
    address: str, layers: dict[str, bool], token: str | None, open_to_all: bool
) -> str | None:
    """Why a service may not listen at this address, if it may not."""
    if token and open_to_all:
        return f"--no-token contradicts {TOKEN_VARIABLE}. Drop one of them."
    if ipaddress.ip_address(address).is_loopback:
        return None
    if gap := describe_missing(layers):
        return f"off loopback, full confinement is required. {gap}"
    if not (token or open_to_all):
        return (
            f"off loopback, set {TOKEN_VARIABLE}, or pass --no-token for clients that cannot send "
            "one."
        )
    return None


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="azr-sandbox", description="Run model-written Python in confinement.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    serve = commands.add_parser(
        "serve",
        help="the HTTP service",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = serve.add_argument
    add("--host", default="127.0.0.1", help="the address to listen at (%(default)s)")
    add("--port", type=int, default=8080, help="0 picks a free one (%(default)s)")
    add("--workers", type=int, default=available_cores(), help="programs run at once (%(default)s)")
    add(
        "--max-seconds",
        type=float,
        default=Settings.max_seconds,
        help="the most that a request may ask for a run (%(default)s)",
    )
    add("--max-memory-mb", type=int, default=Settings.max_memory_mb, help="likewise (%(default)s)")
    add("--no-token", action="store_true", help="off loopback, let anyone who can connect run code")
    add(
        "--strict", action="store_true", help="refuse to start if a layer of confinement is missing"
    )
    add(
        "--unconfined-scripts",
        action="store_true",
        help="serve /run_code even where the kernel cannot confine a script's writes",
    )
    add("--no-kernel", action="store_true", help="use only the portable floor, to test it")
    return parser


def _serve(options: argparse.Namespace) -> None:
    import uvicorn

    from azr_sandbox.service.app import create_app

    if not (options.workers > 0 and 0 < options.max_seconds <= 3600 and options.max_memory_mb > 0):
        raise _MistakeError(
            "--workers and --max-memory-mb must be positive, and --max-seconds from 0 to 3600."
        )
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    family, address = _resolve(options.host, options.port)
    reserve(2 * _BACKLOG)  # each connection is an open file
    with closing(Pool(options.workers, not options.no_kernel, options.unconfined_scripts)) as pool:
        if problem := exposure_problem(address[0], pool.layers, token, options.no_token):
            raise _MistakeError(problem)
        if gap := describe_missing(pool.layers):
            if options.strict:
                raise _MistakeError(f"{gap} Leave out --strict to serve all the same.")
            print(f"Warning: {gap} Only the portable floor does.", file=sys.stderr)
        if not pool.runs_any_script:
            print("Warning: /run_code is refused without --unconfined-scripts.", file=sys.stderr)
        app = create_app(pool, Settings(token, options.max_seconds, options.max_memory_mb))
        server = uvicorn.Server(
            uvicorn.Config(app, log_level="warning", timeout_keep_alive=75, backlog=_BACKLOG)
        )
        # uvicorn finishes what it has accepted, and then passes the signal on to these.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        with _listen(family, address) as listener:
            host = f"[{address[0]}]" if family == socket.AF_INET6 else address[0]
            print(
                f"Listening on http://{host}:{listener.getsockname()[1]} with {pool.workers} "
                "workers.",
                file=sys.stderr,
            )
            server.run([listener])


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    if not 0 <= port < 65536:
        raise _MistakeError(f"--port {port} is not a port.")
    try:
        family, *_, address = min(
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        )  # IPv4 first
    except (OSError, UnicodeError) as error:
        raise _MistakeError(f"--host {host!r} is not an address: {error}") from None
    return family, address


def _listen(family: socket.AddressFamily, address: Any) -> socket.socket:
    try:
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        raise _MistakeError(
            f"cannot listen on port {address[1]}: {os.strerror(error.errno or 0)}. "
            "Choose another --port or --host."
        ) from None
    # Accepted sockets inherit this. Without it, each kept-alive reply waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
