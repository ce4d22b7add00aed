"""What a request must pass before its body is parsed: its token, its size and its deadline."""

import asyncio
import hmac

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from azr_sandbox.remote import TOKEN_VARIABLE
from azr_sandbox.service.settings import Settings


class Gate:
    """Middleware that checks a request's token, size and upload time.

    GET routes run no code and stay open, for load balancers and Prometheus.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            await self._app(scope, receive, send)
            return
        headers, received, has_arrived = Headers(scope=scope), 0, False
        clock, seconds = asyncio.get_running_loop().time, self._settings.upload_seconds
        deadline = clock() + seconds

        async def receive_within_limit() -> Message:
            nonlocal received, has_arrived
            if has_arrived:
                return await receive()
            try:  # a client that stalls would otherwise hold up a shutdown for good
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                detail = f"a request must arrive within {seconds:g} s"
                raise HTTPException(408, detail, {"Connection": "close"}) from None
            has_arrived = not message.get("more_body")
            received += len(message.get("body", b""))
            self._check_size(received)  # a chunked body declares no length
            return message

        try:
            self._check_token(headers.get("authorization", ""))
            self._check_size(int(headers.get("content-length", 0)))
        except HTTPException as refusal:
            response = JSONResponse(
                {"detail": refusal.detail}, refusal.status_code, refusal.headers
            )
            await response(scope, receive, send)
        else:
            await self._app(scope, receive_within_limit, send)

    def _check_token(self, header: str) -> None:
        token = self._settings.token
        if token and not hmac.compare_digest(header.encode(), f"Bearer {token}".encode()):
            detail = (
                f"send the service's token as a bearer token; azr reads it from {TOKEN_VARIABLE}"
            )
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_request_bytes:
            raise HTTPException(413, f"a request may hold {self._settings.max_request_bytes} bytes")


async def explain_invalid_request(_: Request, error: RequestValidationError) -> JSONResponse:
    """Reply to an invalid request with a short message. FastAPI's own would echo the request."""
    problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
    return JSONResponse(
        {"detail": "; ".join(problems).encode(errors="replace").decode()[:500]}, 422
    )
