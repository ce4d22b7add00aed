"""Hosts that are unlike the one that the tests run on: they lack a layer, a call or room."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

import pytest
from fastapi.testclient import TestClient

from azr.config.schema import SandboxConfig
from azr.errors import UserError
from azr.graders.verifier import describe_refusal, start_verifier
from azr_sandbox import Limits, RemoteSandbox, Sandbox, SandboxError, Script
from azr_sandbox.service.app import create_app
from azr_sandbox.service.settings import Settings
from azr_sandbox.study import Study
from tests.sandbox.serving import needs_the_kernel, without_layers

QUICK = {"kind": "run", "program": "def f(n):\n    return n", "input": "1"}
OUTSIDE = [
    "open(PATH, 'w')",
    "os.mkdir(PATH)",
    "os.mkfifo(PATH)",
    "sqlite3.connect(PATH).execute('create table t (n)')",
    "sqlite3.connect(f'file:{PATH}', uri=True).execute('create table t (n)')",
    "sqlite3.connect(':memory:').executescript(f'attach {PATH!r} as o; create table o.t (n)')",
    "sqlite3.connect(':memory:').execute('attach ? as o', [PATH]).execute('create table o.t (n)')",
    "sqlite3.connect(':memory:').execute(f'vacuum into {PATH!r}')",
]


@pytest.fixture(scope="module", params=[("landlock",), ("landlock", "seccomp")], ids="+".join)
def weak(request):
    """A sandbox with default settings on a host such as gVisor, and on one such as macOS."""
    with without_layers(*request.param):
        sandbox = Sandbox(workers=1)
    with sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def allowed():
    with without_layers("landlock", "seccomp"):
        verifier = start_verifier(SandboxConfig(workers=1, unconfined_scripts=True))
    with verifier:
        yield verifier


def writing(statement, path, **fields):
    code = f"import os, sqlite3\nPATH = {str(path)!r}\nprint('began')\n{statement}"
    return Script(code, modules=["sqlite3"], **fields)


def in_new_python(code, **options):
    command = [sys.executable, "-c", dedent(code)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_script_that_could_write_is_not_run_and_the_layers_say_why(weak):
    assert not weak.layers["writes"] and weak.grade(QUICK).verdict == "valid"
    with pytest.raises(SandboxError, match=r"sandbox\.unconfined_scripts=true"):
        weak.run_script(Script("import logging"), Limits())
    assert "sandbox.unconfined_scripts=true" in describe_refusal(SandboxConfig(), weak)
    assert not describe_refusal(SandboxConfig(unconfined_scripts=True), weak)


@pytest.mark.parametrize("statement", OUTSIDE)
def test_scripts_that_do_run_write_nothing_outside(weak, allowed, statement, tmp_path):
    for sandbox, read_only in ((weak, True), (allowed, False)):
        script = writing(statement, tmp_path / "made", read_only=read_only)
        result = sandbox.run_script(script, Limits())
        assert (result.code, result.stdout, os.listdir(tmp_path)) == (1, "began\n", [])


def test_a_read_only_script_has_its_streams_and_files_and_writes_none(weak, sandbox):
    code = "print(input(), open('given').read())\nopen('own', 'w')"
    script = Script(code, "in", {"given": b"file"}, ["own"], read_only=True)
    for each in (weak, sandbox):
        result = each.run_script(script, Limits())
        assert (result.stdout, result.files) == ("in file\n", {})
        assert "PermissionError" in result.stderr


def test_seccomp_alone_stops_a_read_only_script_that_the_floor_cannot_see(sandbox, tmp_path):
    needs_the_kernel(sandbox.layers)
    statement = "sqlite3.Connection(':memory:').execute(f'vacuum into {PATH!r}')"
    with without_layers("landlock"), Sandbox(workers=1) as gvisor:
        result = gvisor.run_script(writing(statement, tmp_path / "made", read_only=True), Limits())
    assert "unable to open" in result.stderr and not os.listdir(tmp_path)


def test_once_allowed_a_script_imports_what_it_could_under_the_kernel(allowed):
    code = """
        import asyncio, doctest, gc, logging, shutil, sqlite3, subprocess, sympy, tempfile
        logging.info(gc.get_objects()[:0]), doctest.testmod()
        sqlite3.connect('own').executescript('create table t (n); vacuum')
        shutil.rmtree(tempfile.mkdtemp())
        print(sympy.isprime(asyncio.run(asyncio.sleep(0, 7))), open('/dev/stdin').read())
    """
    result = allowed.run_script(Script(dedent(code), "in"), Limits(30))
    assert result.stdout == "True in\n", result.stderr


def test_self_play_probes_programs_there_as_it_does_here(weak, sandbox):
    program = "import numpy, re\ndef f(s):\n    return int(numpy.sum([len(re.split('a', s))]))"
    here, there = (each.study(Study(program, "'bab'", ("''",))) for each in (sandbox, weak))
    assert here == there and here.signature


def test_a_service_refuses_such_a_script_and_does_not_call_it_failed(weak):
    with TestClient(create_app(weak._pool, Settings())) as client:
        refused = client.post("/run_code", json={"code": "print(1)"})
        served = client.post("/run_code", json={"code": "print(1)", "read_only": True})
    assert refused.status_code == 422 and "--unconfined-scripts" in refused.text
    assert served.json()["run_result"]["stdout"] == "1\n"


def test_a_service_keeps_a_script_read_only_and_decides_its_own_confinement(service):
    script = Script("open('own', 'w')", read_only=True)
    assert "PermissionError" in RemoteSandbox([service.url]).run_script(script, Limits()).stderr
    with pytest.raises(UserError, match="--unconfined-scripts"):
        start_verifier(SandboxConfig(urls=[service.url], unconfined_scripts=True))


def test_it_needs_no_call_that_macos_lacks():
    verdicts = in_new_python(f"""
        import json, os, resource, select, sys, sysconfig
        from azr_sandbox import Limits, Sandbox, Script
        for name in "waitid sched_getaffinity pipe2 pidfd_open memfd_create O_PATH".split():
            vars(os).pop(name, None)
        vars(resource).pop("prlimit", None), vars(select).pop("epoll", None)
        sysconfig.get_config_vars()  # which it finds by the platform's name
        sys.platform = "darwin"
        with Sandbox() as sandbox:
            result = sandbox.run_script(Script("print(1)", read_only=True), Limits())
            print(json.dumps([sandbox.grade({QUICK}).verdict, result.stdout]))
    """)
    assert verdicts == ["valid", "1\n"]


@pytest.mark.slow
@pytest.mark.parametrize(("hard", "workers"), [(96, 5), (2048, 10)])
def test_the_workers_fit_the_limit_on_open_files(hard, workers):
    found = in_new_python(f"""
        import json, resource
        from concurrent.futures import ThreadPoolExecutor
        from azr_sandbox import Sandbox
        resource.setrlimit(resource.RLIMIT_NOFILE, (96, {hard}))
        row = dict(kind="run", program="def f(n): return len({{n, 1}})", input="2")  # 16 hash seeds
        with Sandbox(workers=10) as sandbox, ThreadPoolExecutor(10) as threads:
            verdicts = [verdict.verdict for verdict in threads.map(sandbox.grade, [row] * 5)]
        print(json.dumps([sandbox.workers, verdicts]))
    """)
    assert found == [workers, ["valid"] * 5]


def test_packages_outside_the_interpreters_folder_import_and_the_users_files_stay_hidden(tmp_path):
    target, project = tmp_path / "target", tmp_path / "project"
    (target / "extra-1.0.dist-info").mkdir(parents=True)
    (target / "extra.py").write_text("N = 7")
    project.mkdir()
    (project / "answers").write_text("secret")
    if spec := find_spec("landlockpy"):
        shutil.copytree(Path(spec.origin).parent, project / "landlockpy")
    script = f"import extra; print(extra.N); open({str(project / 'answers')!r})"
    stdout, stderr = in_new_python(
        f"""
        import json, sys
        sys.path.insert(1, {str(target)!r})
        from azr_sandbox import Limits, Sandbox, Script, confinement
        confinement.numpy_home = confinement._site_folders = list  # as if they were empty
        with Sandbox(workers=1, unconfined_scripts=True) as sandbox:
            result = sandbox.run_script(Script({script!r}), Limits())
        print(json.dumps([result.stdout, result.stderr]))
        """,
        cwd=project,
    )
    assert stdout == "7\n" and "PermissionError" in stderr
