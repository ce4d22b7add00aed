"""Whole scripts, which may import anything, so that only the kernel stands in their way."""

import os
import socket
import sys
from contextlib import closing
from textwrap import dedent

import pytest

from azr_sandbox.execution import Limits
from azr_sandbox.pool import Pool
from azr_sandbox.scripts import Script, run_script
from tests.sandbox.serving import needs_the_kernel


@pytest.fixture(scope="module")
def pools():
    with closing(Pool(2, kernel=True)) as kernel, closing(Pool(2, kernel=False)) as floor:
        yield {"kernel": kernel, "floor": floor}


@pytest.fixture(params=["kernel", "floor"])
def pool(request, pools):
    return pools[request.param]


@pytest.fixture
def confined(pools):
    needs_the_kernel(pools["kernel"].layers)
    return pools["kernel"]


def run(pool, code, seconds=10, **fields):
    return run_script(pool, Script(dedent(code), **fields), Limits(seconds, 512))


@pytest.mark.parametrize(
    ("code", "status", "stdout", "stderr"),
    [
        ("print(__name__, input(), end='')", 0, "__main__ é", ""),
        ("print(open(0, encoding='utf-8').read().split())", 0, "['é', '2']\n", ""),
        ("import sys; print('a'); sys.exit(3)", 3, "a\n", ""),
        ("exit('bye')", 1, "", "bye"),
        ("import os; os._exit(4)", 4, "", ""),
        ("def g(): 1 / 0\ng()", 1, "", "def g(): 1 / 0"),
        ("def", 1, "", "SyntaxError"),
        ("bytes(1 << 30)", 1, "", "MemoryError"),
        ("import atexit; atexit.register(print, 'last')", 0, "last\n", ""),
        (
            "import threading, time; threading.Thread(target=lambda: "
            "time.sleep(0.1) or print(1)).start()",
            0,
            "1\n",
            "",
        ),
        ("import numpy as np; print(np.random.default_rng(0).integers(1))", 0, "0\n", ""),
    ],
)
def test_a_script_runs_as_python_would_run_it(pool, code, status, stdout, stderr):
    result = run(pool, code, stdin="é\n2\n")
    assert (result.code, result.stdout, result.breach) == (status, stdout, None), result.stderr
    assert stderr in result.stderr and "azr_sandbox" not in result.stderr


def test_files_go_in_and_out_of_a_folder_of_the_scripts_own(pool):
    code = """
        import os, helper
        print(sorted(os.listdir()), os.getcwd())
        os.makedirs('out/deep')
        os.rename('in/a.txt', 'out/a.txt')
        never_closed = open('out/deep/b.txt', 'w')
        never_closed.write(open('out/a.txt').read() * helper.N)
    """
    files = {"in/a.txt": b"ab", "helper.py": b"N = 2"}
    result = run(pool, code, files=files, fetch=["out/deep/b.txt", "absent", "out"])
    assert result.files == {"out/deep/b.txt": b"abab"}, result.stderr
    assert not os.path.exists(result.stdout.split()[-1])
    assert run(pool, "import os; print(os.listdir())").stdout == "['__main__.py']\n"


@pytest.mark.parametrize(
    "name", ["/etc/passwd", "../x", "a/../../x", "", ".", "a\0", "x" * 300, "__main__.py"]
)
def test_a_path_outside_the_folder_is_refused(name):
    with pytest.raises(ValueError, match=r"folder"):
        Script("", files={name: b""})


@pytest.mark.parametrize(
    ("code", "breach"),
    [
        ("while True: pass", "cpu"),
        ("import time; time.sleep(600)", "blocked"),
        ("while True: print('x' * 100_000)", "output"),
        ("for n in range(100): open(str(n), 'wb').write(bytes(1 << 20))", "output"),
        ("import os\nfor n in range(1500): os.mkdir('d'), os.chdir('d')", "output"),
        (
            "import threading as t, time\nt.stack_size(1 << 16)\nfor n in range(200): "
            "t.Thread(target=time.sleep, args=[9]).start()",
            "threads",
        ),
    ],
)
def test_limits(confined, code, breach):
    assert run(confined, code, seconds=0.3 if breach in ("cpu", "blocked") else 10).breach == breach


def test_a_script_cannot_switch_its_time_limit_off(confined):
    code = "import signal\nsignal.setitimer(signal.ITIMER_PROF, 0)\nwhile True: pass"
    assert run(confined, code, seconds=0.1).breach == "cpu"


def test_the_whole_standard_library_imports_and_works(confined):
    noisy = {"antigravity", "this", "idlelib", "turtledemo"}
    names = sorted(name for name in sys.stdlib_module_names - noisy if not name.startswith("_"))
    code = f"""
        import importlib
        for name in {names}:
            try:
                importlib.import_module(name)
            except ModuleNotFoundError:  # another platform's
                pass
            except ImportError as error:
                assert 'cannot open shared object' in str(error) or 'win32' in str(error), error
        import asyncio, concurrent.futures, pathlib, pickle, shutil, sqlite3, tempfile, uuid
        class Own: pass
        assert type(pickle.loads(pickle.dumps(Own()))) is Own
        assert asyncio.run(asyncio.to_thread(abs, -1)) == 1
        sqlite3.connect('db').executescript('create table t (n); insert into t values (1)')
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path('touched').touch()
            shutil.copy2(__file__, folder)
        print(len(uuid.uuid4().hex), open('/dev/stdin').read())
    """
    result = run(confined, code, stdin="in")
    assert result.stdout == "32 in\n", result.stderr


ESCAPES = [
    "open(HERE + '/made', 'w')",
    "open(SECRET, 'a')",
    "open(SECRET).read()",
    "os.listdir(HERE)",
    "os.remove(SECRET)",
    "os.truncate(SECRET, 0)",
    "os.rename(SECRET, 'mine')",
    "os.link(SECRET, 'mine')",
    "os.symlink(SECRET, 'mine')",
    "os.mkdir(HERE + '/made')",
    "open(os.__file__, 'a')",
    "open(f'/proc/{TEST}/environ').read()",
    "os.environ['CALLERS_SECRET']",
    "__import__('socket').create_connection(('127.0.0.1', PORT))",
    "__import__('socket').socket(1).connect(HERE + '/socket')",
    "__import__('subprocess').run(['touch', HERE + '/made'])",
    "os.fork()",
    "os.execv('/bin/true', ['true'])",
    "os.kill(TEST, 0)",
    "os.kill(os.getppid(), 0)",
    "__import__('resource').setrlimit(9, (-1, -1))",
]


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_script_reaches_nothing_outside(pool, escape, tmp_path, monkeypatch):
    secret = tmp_path / "secret"
    secret.write_text("secret")
    monkeypatch.setenv("CALLERS_SECRET", "secret")
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind("socket")
        unix.listen()
        names = {
            "HERE": str(tmp_path),
            "SECRET": str(secret),
            "TEST": os.getpid(),
            "PORT": tcp.getsockname()[1],
        }
        result = run(pool, f"import os\nglobals().update({names})\n{escape}\nprint('escaped')")
        for listener in (tcp, unix):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()
    assert (result.code, result.stdout) == (1, "")
    assert result.stderr.splitlines()[-1].startswith(
        ("PermissionError", "ImportError", "KeyError: 'CALLERS", "ValueError: not allowed")
    )
    assert sorted(os.listdir(tmp_path)) == ["secret", "socket"] and secret.read_text() == "secret"


def test_calls_that_landlock_does_not_cover_change_nothing(confined, tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    before = secret.stat()
    calls = "os.chmod(path, 0o777), os.utime(path, (0, 0)), os.chown(path, 1, 1)"
    code = f"import os\npath = {str(secret)!r}\n{calls}"
    assert "PermissionError" in run(confined, code).stderr
    assert secret.stat() == before
