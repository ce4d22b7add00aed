import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from azr.cli import main
from azr.data.bundled import bundled
from tests.helpers import SMOKE_MODEL, USUAL_KINDS, azr, read_rows, shared, write_rows
from tests.tiny import tiny_policy

DOUBLE = "def f(x):\n    return x * 2"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """The command in this process and a scratch folder: its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())


def test_a_dry_run_prints_the_config_and_imports_no_torch(tmp_path):
    script = "import sys, azr.cli; azr.cli.main(sys.argv[1:]); assert 'torch' not in sys.modules"
    arguments = ["train", "run.steps=3", "--dry-run", "model.path=./nothing"]
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    assert yaml.safe_load(result.stdout)["run"]["steps"] == 3
    assert "Using experiment=" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "COMMAND"),
        ("trian", "train"),
        ("train --dry-run run.stpes=1", "Did you mean run.steps?"),
        ("train --dry-run selfplay.kinds=[code_x]", "no kind 'code_x'"),
        ("train experiment=smoke model.path=./nowhere", "no such folder"),
        ("train experiment=smoke model.path=.", "holds no config.json"),
        ("train experiment=smoke selfplay.seeds=nowhere", "no seed file at nowhere"),
        ("train experiment=smoke prompt.template=nowhere", "cannot read nowhere"),
        (
            f"train experiment=smoke selfplay.seeds={bundled('seeds/smoke/code_o.jsonl')}",
            "no usable code_i task",
        ),
        (f"eval model.path={SMOKE_MODEL} model.device=cpu sampler=vllm", "sampler=torch"),
        ("seed learner.lr=1", "learner.lr has no effect"),
        ("seed source=generator model.path=x", "model.path has no effect"),
        ("grade nowhere", "cannot read nowhere"),
        ("check x run.steps=1", "run.steps has no effect"),
    ],
)
def test_a_mistake_ends_with_status_2_and_one_line(run, arguments, message):
    status, out, err = run(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]


class NoSuchModel(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    do_GET = do_HEAD  # noqa: N815

    def log_message(self, *_):
        pass


def train_from_hub(port, tmp_path):
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(tmp_path / "hub")}
    result = azr(
        "train", "experiment=smoke", "model.path=someone/model", cwd=tmp_path, env=os.environ | hub
    )
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.slow
def test_a_model_that_the_hub_lacks(tmp_path):
    with HTTPServer(("127.0.0.1", 0), NoSuchModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert "the Hub offers no such model" in train_from_hub(server.server_port, tmp_path)
        server.shutdown()


@pytest.mark.slow
def test_a_hub_that_cannot_be_reached(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        assert "the Hub cannot be reached" in train_from_hub(
            not_listening.getsockname()[1], tmp_path
        )


@pytest.mark.slow
@pytest.mark.parametrize("command", [["train", "eval.limit=1"], ["seed", "count=5"]])
def test_a_model_that_makes_no_valid_proposal(run, tmp_path, command):
    policy, _ = tiny_policy()
    policy.export(tmp_path / "random")
    status, _, err = run(*command, "experiment=smoke", "model.path=random", "selfplay.patience=2")
    assert status == 2
    assert "no valid" in err.splitlines()[-1] and "Try " in err.splitlines()[-1]


def test_a_broken_seed_line_stops_training_with_its_number(run, tmp_path):
    rows = [{"snippet": DOUBLE, "input": "1", "output": "2"}, {"input": "1"}]
    status, _, err = run(
        "train", "experiment=smoke", f"selfplay.seeds={write_rows(tmp_path / 's.jsonl', rows)}"
    )
    assert status == 2
    assert "s.jsonl, line 2: the field 'snippet' is missing" in err and "azr check" in err


def test_grade_prints_a_verdict_for_each_row_in_order():
    rows = [
        {"kind": "run", "program": DOUBLE, "input": "dict(a=1)['a']", "other": "ignored"},
        {"kind": "run", "program": "def f(x:", "input": "1"},
        {"kind": "code_o", "program": DOUBLE, "input": 2, "output": 4, "answer": "4.0"},
        {"kind": "code_i", "program": DOUBLE, "output": "4", "answer": "3"},
        {"kind": "code_e", "program": DOUBLE, "input": "None", "answer": "typeerror: no"},
        {"kind": "code_f", "inputs": ["1", "2"], "outputs": ["2", "5"], "answer": DOUBLE},
    ]
    result = azr("grade", "-", input="\n".join(map(json.dumps, rows)))
    verdicts = [json.loads(line) for line in result.stdout.splitlines()]
    assert [v["verdict"] for v in verdicts] == [
        "valid",
        "invalid",
        "correct",
        "wrong",
        "correct",
        "wrong",
    ]
    assert verdicts[0]["output"] == "2" and all(verdict["reason"] for verdict in verdicts)
    assert (result.returncode, result.stderr) == (0, "")


def test_grade_names_a_malformed_row(run, tmp_path):
    rows = [{"kind": "run", "program": DOUBLE, "input": "1"}, {"kind": "code_o", "output": "1"}]
    status, out, err = run("grade", write_rows(tmp_path / "rows.jsonl", rows))
    assert (status, out) == (2, "")
    assert "line 2: a code_o row needs 'answer'" in err


def test_check_keeps_repairs_and_drops_with_reasons(run, tmp_path):
    rows = [
        {"snippet": DOUBLE, "input": "'a'", "output": '"aa"'},
        {
            "snippet": "def f(x):\n    return math.floor(x)",
            "input": "1.5",
            "output": "1",
            "imports": ["import math"],
        },
        {"snippet": DOUBLE, "input": "2", "output": "5"},
        {"snippet": DOUBLE, "inputs": ["1", "1", "2"], "outputs": ["2", "2", ""], "message": "m"},
        {"snippet": DOUBLE, "input": "None", "output": ""},
        {"snippet": DOUBLE, "input": "1", "output": "2", "format": 2},
        {"snippet": "def f(x):\n    return 0", "inputs": ["1", "2"], "outputs": ["0", "0"]},
    ]
    file = write_rows(tmp_path / "seeds.jsonl", rows)
    file.write_text(file.read_text() + "{broken\n")
    status, out, _ = run("check", file, "--json", "--output", "mended.jsonl")
    report = json.loads(out)
    assert (status, report["rows"], report["kept"], report["repaired"], report["dropped"]) == (
        0,
        8,
        5,
        2,
        3,
    )
    expected = {
        3: "not what the program returns",
        4: "repeated inputs",
        5: "TypeError",
        6: "newer azr",
        8: "JSON",
    }
    assert [note["line"] for note in report["reasons"]] == list(expected)
    assert all(expected[note["line"]] in note["reason"] for note in report["reasons"])
    assert report["constant_output_lines"] == [7]
    assert "5 rows: 5 kept, of which 0 repaired; 0 dropped" in run("check", "mended.jsonl")[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["3b_coder_seed_io.jsonl", "3b_coder_code_f_seed_io.jsonl"])
def test_check_reads_the_reference_implementations_seeds(run, name):
    report = json.loads(run("check", shared(f"data/reference-seeds/{name}"), "--json")[1])
    assert report["rows"] == report["kept"] + report["dropped"] == 256
    assert report["kept"] > 235 and report["repaired"] > 0 and report["dropped"] > 0
    assert len(report["reasons"]) == report["repaired"] + report["dropped"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [["source=generator"], ["source=model", f"model.path={SMOKE_MODEL}"]]
)
def test_seeds_are_sound_and_can_be_trained_on(run, tmp_path, source):
    arguments = ["seed", "experiment=smoke", *source, "count=6", "output=my seeds"]
    assert run(*arguments)[0] == 0
    for kind in USUAL_KINDS:
        file = tmp_path / "my seeds" / f"{kind}.jsonl"
        assert "6 rows: 6 kept, of which 0 repaired" in run("check", file)[1]
        assert (read_rows(file)[0]["snippet"] == "def f(a):\n    return a") == (
            source[0] == "source=model"
        )
    assert "exists already" in run(*arguments)[2]
    assert (
        run("train", "experiment=smoke", "selfplay.seeds=my seeds", "run.steps=1", "eval.limit=1")[
            0
        ]
        == 0
    )
