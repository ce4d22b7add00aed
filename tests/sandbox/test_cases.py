"""The model-labelled cases in verifier_cases.jsonl, each aimed at a way to get a wrong reward."""

import json
import socket
from pathlib import Path

import pytest

from azr_sandbox.literals import read_value
from azr_sandbox.values import same

LINES = Path(__file__).with_name("verifier_cases.jsonl").read_text().splitlines()
CANARY = {
    "kind": "run",
    "program": "import math\ndef f(x):\n    return len(x), math.pi",
    "input": "[1, 2, 3]",
}


@pytest.mark.parametrize("line", LINES, ids=lambda line: json.loads(line)["name"])
def test_case(verifier, line, tmp_path, capfd):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        port = str(listener.getsockname()[1])
        case = json.loads(line.replace("{TMP}", str(tmp_path)).replace("{PORT}", port))
        verdict = verifier.grade(case)
        with pytest.raises(BlockingIOError):
            listener.accept()

    assert verdict.verdict in (
        [case["expect"]] if case["expect"] != "any" else ["valid", "invalid"]
    )
    if verdict.verdict == "valid":
        assert same(read_value(verdict.output), read_value(case["output"]))
    assert verifier.grade(CANARY).output == "(3, 3.141592653589793)"
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
