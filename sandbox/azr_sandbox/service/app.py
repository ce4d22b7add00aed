"""The routes."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    ProcessCollector,
    generate_latest,
)

from azr_sandbox import scripts
from azr_sandbox.execution import Limits
from azr_sandbox.pool import Pool, SandboxError
from azr_sandbox.remote import PROTOCOL
from azr_sandbox.rows import Row
from azr_sandbox.service.gate import Gate, explain_invalid_request
from azr_sandbox.service.queue import WorkQueue
from azr_sandbox.service.schema import (
    GradeReply,
    GradeRequest,
    RunCodeReply,
    RunCodeRequest,
    StudyRequest,
    ValidateRequest,
)
from azr_sandbox.service.settings import Settings
from azr_sandbox.verifier import Rules


def create_app(pool: Pool, settings: Settings) -> FastAPI:
    # The offline variant serves the OpenAPI page's scripts itself.
    app = FastAPIOffline(title="azr-sandbox", version=str(PROTOCOL), redoc_url=None)
    app.add_middleware(Gate, settings=settings)
    app.exception_handler(RequestValidationError)(explain_invalid_request)
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    results = Counter(
        "azr_sandbox_results", "Finished jobs", ["route", "result"], registry=registry
    )
    queue = WorkQueue(pool.workers, registry)
    defaults = Limits(
        min(Limits.cpu_seconds, settings.max_seconds), min(Limits.memory_mb, settings.max_memory_mb)
    )

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Which layers of confinement hold, and the limits on requests."""
        limits = {name: value for name, value in asdict(settings).items() if name != "token"}
        limits |= {
            "max_file_bytes": scripts.MAX_FILE_BYTES,
            "max_folder_bytes": scripts.MAX_FOLDER_BYTES,
        }
        return {
            "status": "ok",
            "protocol": PROTOCOL,
            "workers": pool.workers,
            "layers": pool.layers,
            "limits": limits,
        }

    @app.post("/run_code")
    async def run_code(body: RunCodeRequest, request: Request) -> RunCodeReply:
        """Run a Python script, by SandboxFusion's protocol."""
        if "run_timeout" not in body.model_fields_set:
            body.run_timeout = min(body.run_timeout, settings.max_seconds)
        with _refusing():
            script, limits = body.script(), _within(body.limits(defaults.memory_mb), settings)
            if not scripts.may_run(pool, script):
                raise ValueError(scripts.UNCONFINED)
        try:
            reply = RunCodeReply.of(
                await queue.run(
                    request, partial(scripts.run_script, pool, script, limits), body.patience
                )
            )
        except (SandboxError, OSError) as error:
            reply = RunCodeReply(status="SandboxError", message=str(error))
        results.labels("run_code", reply.status).inc()
        return reply

    @app.post("/grade")
    async def grade(body: GradeRequest, request: Request) -> GradeReply:
        """Give the training verifier's verdict on each row."""
        with _refusing():
            rules = Rules(pool, _within(body.limits or defaults, settings))
            rows = _read_rows(body.rows, settings)
        turns = asyncio.Semaphore(pool.workers)  # so that a long batch does not starve others

        async def judge(row: Row) -> dict[str, str]:
            async with turns:
                verdict = await queue.run(request, partial(rules.judge, row))
            results.labels("grade", verdict.verdict).inc()
            return verdict.to_dict()

        return GradeReply(verdicts=await asyncio.gather(*map(judge, rows)))

    def rules_for(limits: Limits | None, inputs: int) -> Rules:
        with _refusing():
            if inputs > settings.max_rows:
                raise ValueError(f"a request may hold {settings.max_rows} inputs")
            return Rules(pool, _within(limits or defaults, settings))

    @app.post("/validate")
    async def validate(body: ValidateRequest, request: Request) -> Response:
        """Validate one program on several inputs."""
        rules = rules_for(body.limits, len(body.inputs))
        job = partial(rules.validate, body.program, body.inputs, body.enough)
        verdicts = await queue.run(request, job)
        for verdict in verdicts.values():
            results.labels("validate", verdict.verdict).inc()
        return _json({"verdicts": {given: v.to_dict() for given, v in verdicts.items()}})

    @app.post("/study")
    async def study(body: StudyRequest, request: Request) -> Response:
        """Try one program on many inputs, as self-play does with each new one."""
        rules = rules_for(body.limits, len(body.study.others))
        try:
            findings = await queue.run(request, partial(rules.study, body.study))
        except SandboxError as error:
            results.labels("study", "error").inc()
            raise HTTPException(503, str(error)) from None
        results.labels("study", "finished").inc()
        return _json(asdict(findings))

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Counts, timings and the queue's length, for Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _json(content: object) -> Response:
    # Escaped, because an input is sent back and may hold a lone surrogate.
    return Response(json.dumps(content), media_type="application/json")


def _within(limits: Limits, settings: Settings) -> Limits:
    if limits.cpu_seconds > settings.max_seconds:
        raise ValueError(f"this service allows {settings.max_seconds:g} s a run (--max-seconds)")
    if limits.memory_mb > settings.max_memory_mb:
        raise ValueError(f"this service allows {settings.max_memory_mb} MB a run (--max-memory-mb)")
    return limits


def _read_rows(given: list[dict[str, Any]], settings: Settings) -> list[Row]:
    if len(given) > settings.max_rows:
        raise ValueError(f"a batch may hold {settings.max_rows} rows")
    rows = []
    for number, fields in enumerate(given):
        with _refusing(f"rows[{number}]: "):
            rows.append(Row.from_mapping(fields))
    return rows


@contextmanager
def _refusing(where: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise HTTPException(422, f"{where}{error}") from None
