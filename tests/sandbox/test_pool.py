"""The pool under failure. Every process that is killed here descends from the test's own."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from azr_sandbox import Limits, Sandbox, confinement
from tests.sandbox.serving import alive, needs_the_kernel, serving, wait_until, without_layers

SLOW = {"kind": "run", "program": "def f(n):\n    return sum(range(n))", "input": "2 * 10**7"}
ENDLESS = {"kind": "run", "program": "def f(n):\n    while True: pass", "input": "1"}
QUICK = {"kind": "run", "program": "def f(n):\n    return n", "input": "1"}


@pytest.fixture
def workers():
    """Lists the processes that have been started since the test began."""
    earlier = set(psutil.Process().children(recursive=True))
    return lambda: alive(set(psutil.Process().children(recursive=True)) - earlier)


def at_work(processes):
    """The programs, as opposed to their servers, that have been running for a while."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if os.getpgid(process.pid) != process.pid and sum(process.cpu_times()[:2]) > 0.03:
                found.append(process)
    return found


@pytest.mark.parametrize("kernel", [True, False])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("victim", ["program", "server"])
def test_a_killed_worker_changes_no_verdict(workers, victim, how, kernel):
    with Sandbox(limits=Limits(30), kernel=kernel) as sandbox, ThreadPoolExecutor(1) as thread:
        verdict = thread.submit(sandbox.grade, SLOW)
        (program,) = wait_until(lambda: at_work(workers()))
        (program if victim == "program" else program.parent()).send_signal(how)
        assert verdict.result().output == "199999990000000"
        for idle in workers():
            with suppress(psutil.NoSuchProcess):
                idle.kill()
        assert sandbox.grade(QUICK).verdict == "valid"
    wait_until(lambda: not workers() and not alive([program]))


def test_a_worker_that_always_dies_is_an_error_and_not_a_verdict(workers):
    with Sandbox(limits=Limits(30)) as sandbox, ThreadPoolExecutor(1) as thread:
        verdict = thread.submit(sandbox.grade, ENDLESS)
        while not verdict.done():
            for program in at_work(workers()):
                with suppress(psutil.NoSuchProcess):
                    program.kill()
        assert (verdict.result().verdict, verdict.result().cause) == ("error", "sandbox")


def test_time_without_a_core_does_not_count(workers):
    with Sandbox(limits=Limits(1.5)) as sandbox, ThreadPoolExecutor(1) as thread:
        verdict = thread.submit(sandbox.grade, SLOW)
        (program,) = wait_until(lambda: at_work(workers()))
        program.suspend()
        time.sleep(2)
        program.resume()
        assert verdict.result().verdict == "valid"


def test_as_many_programs_run_at_once_as_there_are_workers(workers):
    with ThreadPoolExecutor(5) as threads:
        with Sandbox(workers=3, limits=Limits(60)) as sandbox:
            verdicts = [threads.submit(sandbox.grade, ENDLESS) for _ in range(5)]
            wait_until(lambda: len(at_work(workers())) >= 3)
            time.sleep(0.3)
            assert len(at_work(workers())) == 3
        assert {verdict.result().verdict for verdict in verdicts} == {"error"}  # it was closed
    wait_until(lambda: not workers())


@pytest.mark.parametrize("kernel", [True, False])
def test_no_process_outlives_a_killed_parent(kernel):
    script = f"""
from azr_sandbox import Limits, Sandbox
sandbox = Sandbox(limits=Limits(600), kernel={kernel})
sandbox.grade({QUICK})
sandbox.grade({ENDLESS})
"""
    with psutil.Popen([sys.executable, "-c", script]) as parent:
        try:
            wait_until(lambda: at_work(parent.children(recursive=True)))
            descendants = parent.children(recursive=True)
        finally:
            parent.kill()
    assert len(descendants) >= 4
    wait_until(lambda: not alive(descendants))


def test_closing_releases_every_descriptor(workers):
    before = psutil.Process().num_fds()
    with Sandbox(limits=Limits(0.1)) as sandbox:
        assert [sandbox.grade(row).verdict for row in (QUICK, ENDLESS)] == ["valid", "invalid"]
    assert (psutil.Process().num_fds(), workers()) == (before, [])


def missing(**options):
    with Sandbox(workers=1, **options) as sandbox:
        assert sandbox.grade(QUICK).verdict == "valid"
        return {layer for layer, holds in sandbox.layers.items() if not holds}


@pytest.mark.skipif(sys.platform != "linux", reason="Linux only")
def test_every_layer_holds_where_the_kernel_offers_it():
    """Else a mistake in a filter would pass for a weak kernel, and skip the tests of it."""
    import landlockpy
    import seccompy

    if not (landlockpy.supported() and seccompy.supported()):
        pytest.skip("this kernel lacks Landlock or seccomp")
    assert not missing()


def test_the_self_test_finds_which_layers_hold(sandbox, monkeypatch):
    needs_the_kernel(sandbox.layers)
    assert missing(kernel=False) == {"writes", "reads", "network", "processes", "signals"}
    with without_layers("landlock"):
        assert missing() == {"writes", "reads"}  # seccomp alone lets a script write
    with monkeypatch.context() as patch:  # a filter that the kernel refuses, as gVisor's might
        patch.setattr(confinement, "syscall_filters", lambda for_scripts: (b"\xff" * 8, b""))
        assert {"network", "processes"} <= missing() <= {"network", "processes", "signals"}


@pytest.mark.slow
def test_the_executor_installs_alone_and_confines_a_user_who_is_not_root(sandbox, installed_alone):
    script = f"""
import importlib.util, azr_sandbox
assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("azr")
reward = azr_sandbox.verl_reward("", "1", {QUICK} | dict(kind="code_i"))
print(azr_sandbox.Sandbox().layers, reward)
"""
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    try:
        result = subprocess.run(
            [installed_alone, "-c", script], capture_output=True, text=True, cwd="/", **user
        )
    except PermissionError:
        pytest.skip("no other user can start this interpreter")
    assert result.stdout == f"{sandbox.layers} 1.0\n", result.stderr
    with serving(python=installed_alone) as service:
        assert service.run("print(6 * 7)")["run_result"]["stdout"] == "42\n"
