import asyncio
import base64
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from starlette.exceptions import HTTPException

import azr
from azr.cluster.start import run_to_end
from azr_sandbox import Limits, RemoteSandbox
from azr_sandbox.pool import LAYERS
from azr_sandbox.service.cli import exposure_problem, main
from azr_sandbox.service.gate import Gate
from azr_sandbox.service.settings import Settings
from tests.helpers import ROOT, read_rows
from tests.sandbox.serving import alive, serving, wait_until

ROW = {"kind": "code_i", "program": "def f(x):\n    return -x", "output": "1", "answer": "-1"}
SMALL_RUN = ["experiment=smoke", "run.steps=2", "eval.limit=2"]


def test_the_sandbox_fusion_client_works_unchanged(service):
    from sandbox_fusion import RunCodeRequest, run_code

    def run(code, **fields):
        return run_code(
            RunCodeRequest(code=code, language="python", **fields),
            endpoint=service.url,
            max_attempts=1,
        )

    files = {
        "files": {"a.txt": base64.b64encode(b"ab").decode(), "empty": None},
        "fetch_files": ["b.txt"],
    }
    good = run(
        "open('b.txt', 'w').write(open('a.txt').read() * 2); print(input())", stdin="hi", **files
    )
    assert (good.status, good.run_result.return_code, good.run_result.stdout) == (
        "Success",
        0,
        "hi\n",
    )
    assert base64.b64decode(good.files["b.txt"]) == b"abab"
    failed, slow = run("raise KeyError"), run("while True: pass", run_timeout=0.2)
    assert (failed.status, failed.run_result.status, failed.run_result.return_code) == (
        "Failed",
        "Finished",
        1,
    )
    assert (slow.status, slow.run_result.status, slow.run_result.return_code) == (
        "Failed",
        "TimeLimitExceeded",
        None,
    )


def test_a_request_as_verl_sends_it(service):
    fields = {
        "compile_timeout": 10,
        "run_timeout": 10,
        "stdin": None,
        "memory_limit_MB": 1024,
        "files": {},
        "fetch_files": [],
    }
    reply = service.run(
        "from statistics import *\nfrom builtins import *\nprint(mean([1, 3]))", unknown=1, **fields
    )
    assert (reply["status"], reply["compile_result"], reply["files"]) == ("Success", None, {})
    assert (reply["run_result"]["stdout"], reply["run_result"]["stderr"]) == ("2\n", "")
    assert service.run("bytes(300 << 20)", memory_limit_MB=200)["status"] == "Failed"
    assert service.run("bytes(300 << 20)", memory_limit_MB=-1)["status"] == "Success"


def test_a_flood_fails_and_comes_back_short(service):
    reply = service.run("while True: print('x' * 100_000)")
    assert reply["status"] == "Failed" and "16 MiB" in reply["message"]
    assert reply["run_result"]["return_code"] and len(reply["run_result"]["stdout"]) < 100_000


def test_a_batch_keeps_its_order(service):
    rows = [ROW | {"answer": str(-(n % 3))} for n in range(30)] + [ROW | {"answer": "\ud800"}]
    verdicts = service.post("/grade", json={"rows": rows}).json()["verdicts"]
    assert [verdict["verdict"] for verdict in verdicts] == ["wrong", "correct", "wrong"] * 10 + [
        "wrong"
    ]


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("/run_code", {}, "code"),
        ("/run_code", {"code": "", "language": "cpp"}, "python"),
        ("/run_code", {"code": "", "run_timeout": 21}, "allows 20 s"),
        ("/run_code", {"code": "", "run_timeout": -1}, "run_timeout"),
        ("/run_code", {"code": "", "memory_limit_MB": 10**6}, "allows 4096 MB"),
        ("/run_code", {"code": "", "files": {"a": "!"}}, "not base64"),
        ("/run_code", {"code": "", "fetch_files": ["../stdin"]}, "relative path"),
        ("/run_code", {"code": "\ud800"}, "code"),
        ("/grade", {"rows": [ROW, {"kind": "run"}]}, "rows[1]: a run row needs"),
        ("/grade", {"rows": [ROW] * 1025}, "1024 rows"),
        ("/grade", {"rows": [], "limits": {"cpu_seconds": 0}}, "positive"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(service, route, body, message):
    response = service.post(route, json=body)
    assert response.status_code == 422 and message in response.json()["detail"]


def test_too_large_a_body_is_refused_whether_declared_or_chunked(service):
    pieces, headers = [b" " * (1 << 20)] * 17, {"Content-Type": "application/json"}
    for data in (b"".join(pieces), iter(pieces)):
        assert service.post("/run_code", data=data, headers=headers).status_code == 413


def test_health_metrics_and_the_openapi_page(service, sandbox):
    def get(route):
        return requests.get(service.url + route, timeout=60)

    health = get("/health").json()
    assert (health["layers"], health["limits"]["max_seconds"]) == (sandbox.layers, 20)
    counter = 'azr_sandbox_results_total{result="Success",route="run_code"}'
    before = service.metric(counter)
    service.run("pass")
    assert service.metric(counter) == before + 1
    assert set(get("/openapi.json").json()["paths"]) == {
        "/health",
        "/run_code",
        "/grade",
        "/study",
        "/validate",
        "/metrics",
    }
    assert "swagger" in get("/docs").text and "https://" not in get("/docs").text


def test_requests_queue_and_sigterm_drains_them():
    with serving("--workers", "1") as service, ThreadPoolExecutor(4) as threads:
        replies = [
            threads.submit(service.run, f"import time; time.sleep(0.5); print({n})")
            for n in range(4)
        ]
        wait_until(
            lambda: service.metric("azr_sandbox_waiting") + sum(r.done() for r in replies) >= 3
        )
        workers = service.process.children(recursive=True)
        service.process.terminate()
        assert [reply.result()["run_result"]["stdout"] for reply in replies] == [
            f"{n}\n" for n in range(4)
        ]
        assert service.process.wait(30) == 0
        assert not alive(workers)


def test_a_token_is_required_once_it_is_set(monkeypatch):
    with serving(AZR_SANDBOX_TOKEN="s3cret") as service:
        for headers in ({}, {"Authorization": "Bearer other"}):
            assert service.post("/run_code", json={"code": ""}, headers=headers).status_code == 401
        assert "s3cret" not in requests.get(f"{service.url}/health", timeout=60).text
        with pytest.raises(ValueError, match="AZR_SANDBOX_TOKEN"):
            RemoteSandbox([service.url])
        monkeypatch.setenv("AZR_SANDBOX_TOKEN", "s3cret")
        assert RemoteSandbox([service.url]).grade(ROW).verdict == "correct"


@pytest.mark.parametrize(
    ("address", "confined", "token", "no_token", "problem"),
    [
        ("127.0.0.1", False, None, False, None),
        ("::1", False, None, False, None),
        ("0.0.0.0", True, "t", False, None),
        ("0.0.0.0", True, None, True, None),
        ("0.0.0.0", True, None, False, "--no-token"),
        ("0.0.0.0", False, "t", False, "full confinement"),
        ("::", False, None, True, "full confinement"),
        ("127.0.0.1", True, "t", True, "contradicts"),
    ],
)
def test_who_may_listen_where(address, confined, token, no_token, problem):
    found = exposure_problem(address, dict.fromkeys(LAYERS, confined), token, no_token)
    assert problem in found if problem else found is None


def test_a_mistake_in_the_call_ends_with_status_2(service, capsys):
    taken = service.url.rpartition(":")[2]
    mistakes = {
        "": "COMMAND",
        "serve --workers 0": "positive",
        "serve --no-kernel --strict": "does not confine",
        f"serve --port {taken}": "in use",
    }
    for arguments, message in mistakes.items():
        assert main(arguments.split()) == 2
        assert message in capsys.readouterr().err


def test_a_client_rides_out_an_outage_and_never_calls_it_a_wrong_answer():
    with serving() as first, ThreadPoolExecutor(1) as thread:
        patient, hasty = (RemoteSandbox([first.url], outage_seconds=s) for s in (60, 0.2))
        first.process.kill()
        first.process.wait()
        waiting = thread.submit(patient.grade, ROW)
        assert (hasty.grade(ROW).verdict, waiting.done()) == ("error", False)
        with serving("--port", first.url.rpartition(":")[2]):
            assert waiting.result().verdict == hasty.grade(ROW).verdict == "correct"


def test_a_failure_in_training_does_not_wait_for_an_outage_to_end():
    with serving() as lost:
        verifier = RemoteSandbox([lost.url], outage_seconds=10**6)
    verdicts = []

    async def fail_while_grading():
        grading = asyncio.ensure_future(
            asyncio.to_thread(lambda: verdicts.append(verifier.grade(ROW)))
        )
        await asyncio.wait([grading], timeout=0.3)
        raise RuntimeError("the learner failed")

    with pytest.raises(RuntimeError, match="learner"):
        run_to_end(fail_while_grading(), verifier)
    assert [verdict.verdict for verdict in verdicts] == ["error"]


def test_work_is_spread_over_services_and_moves_off_a_dead_one(service):
    with serving() as second:
        verifier = RemoteSandbox([service.url, second.url], outage_seconds=0.0001)
        assert {verifier.grade(ROW).verdict for _ in range(6)} == {"correct"}
        assert second.metric('azr_sandbox_results_total{result="correct",route="grade"}') == 3
        second.process.kill()
        assert {verifier.grade(ROW).verdict for _ in range(6)} == {"correct"}


def test_a_service_that_cannot_be_used_is_named_at_the_start(service, tmp_path):
    with pytest.raises(ValueError, match="allows 20 s"):
        RemoteSandbox([service.url], limits=Limits(21))
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        with pytest.raises(azr.UserError, match=f"{url} does not answer"):
            azr.train(
                [
                    *SMALL_RUN,
                    f"run.dir={tmp_path}",
                    f"sandbox.urls={url}",
                    "sandbox.outage_seconds=0",
                ]
            )


@pytest.mark.slow
def test_training_is_the_same_through_services_and_on_the_floor(service, tmp_path, capsys):
    def train(name, *overrides):
        run = azr.train([*SMALL_RUN, f"run.dir={tmp_path / name}", *overrides]).run_dir
        layers = json.loads((run / "run.json").read_text())["sandbox_layers"]
        return (
            read_rows(run / "samples/step-000002.jsonl"),
            (run / "model/model.safetensors").read_bytes(),
            layers,
        )

    local = train("local")
    with serving() as second:
        assert train("remote", f"sandbox.urls=[{service.url},{second.url}]") == local
    capsys.readouterr()
    *outcome, layers = train("floor", "sandbox.kernel=false")
    assert tuple(outcome) == local[:2] and not layers["network"]
    assert "Warning: The kernel does not confine" in capsys.readouterr().err
    with pytest.raises(azr.UserError, match="does not confine"):
        train("strict", "sandbox.kernel=false", "sandbox.strict=true")


@pytest.mark.slow
def test_a_short_load_with_workers_being_killed():
    command = [sys.executable, "-P", ROOT / "scripts/bench/load.py", "--requests", "600"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    report = json.loads(result.stdout.splitlines()[-1])
    assert report["right"] == 600 and report["workers_killed"] > 5


@pytest.mark.slow
def test_a_wait_that_verl_would_give_up_on_ends_in_504():
    with serving("--workers", "1") as service, ThreadPoolExecutor(1) as thread:
        long = thread.submit(service.run, "import time; time.sleep(6.5)")
        wait_until(lambda: service.metric("azr_sandbox_running"))
        late = service.post("/run_code", json={"code": "", "compile_timeout": 0})
        assert (late.status_code, long.result()["status"]) == (504, "Success")
        assert service.run("print(1)", compile_timeout=0)["status"] == "Success"


def test_a_client_that_stalls_in_its_upload_is_cut_off():
    async def app(scope, receive, send):
        await receive()
        await receive()

    async def stall():
        if not sent:
            sent.append(True)
            return {"type": "http.request", "body": b"{", "more_body": True}
        return await asyncio.Event().wait()

    sent, scope = [], {"type": "http", "method": "POST", "headers": []}
    with pytest.raises(HTTPException, match="408"):
        asyncio.run(Gate(app, Settings(upload_seconds=0.05))(scope, stall, None))
