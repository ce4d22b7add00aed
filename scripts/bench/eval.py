"""Scoring saved responses: CRUXEval-O's 8,000 published samples, start-up included.

The peer follows the official scorer's method, a forked process for each assertion, on as many
cores. It gets each distinct response once, as we do, and it is not confined.
"""

import argparse
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from azr.data.files import read_lines
from azr_sandbox.pool import available_cores

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"
OURS = "import azr, sys; azr.evaluate(sys.argv[1:]); sys.exit('torch' in sys.modules)"


def holds_in_a_fork(program: str) -> bool:
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        os.closerange(0, 3)
        signal.alarm(3)
        exec(program, {})
        os._exit(0)
    finally:
        os._exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED / "benchmarks/cruxeval.jsonl")
    parser.add_argument(
        "--responses", type=Path, default=SHARED / "verdicts/cruxeval_o_codellama7b.jsonl"
    )
    options = parser.parse_args()
    if not (options.data.exists() and options.responses.exists()):
        parser.error("name CRUXEval's rows with --data, and samples you trust with --responses")

    with tempfile.TemporaryDirectory() as output:
        files = [f"data.cruxeval_o={options.data}", f"responses={options.responses}"]
        began = time.perf_counter()
        command = [sys.executable, "-c", OURS, "benchmarks=cruxeval_o", f"output={output}", *files]
        subprocess.run(command, check=True)
        seconds = time.perf_counter() - began
        rows = [line.fields for line in read_lines(Path(output) / "cruxeval_o.jsonl")]

    tasks = {line.fields["id"]: line.fields for line in read_lines(options.data)}
    verdicts = [
        (f"{tasks[row['id']]['code']}\nassert {tasks[row['id']]['output']} == {response}", correct)
        for row in rows
        for response, correct in zip(row["responses"], row["correct"], strict=True)
    ]
    programs = list(dict(verdicts))
    began = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(available_cores()) as pool:
        theirs = dict(zip(programs, pool.map(holds_in_a_fork, programs), strict=True))
    peer_seconds = time.perf_counter() - began

    agreed = sum(theirs[program] == correct for program, correct in verdicts)
    print(f"{len(verdicts)} responses, {len(programs)} distinct, on {available_cores()} cores")
    print(
        f"azr eval, without torch  {seconds:6.1f} s\na fork for each          {peer_seconds:6.1f} s"
    )
    print(f"verdicts that agree      {agreed:6}")
    figures = {"responses": len(verdicts), "agreed": agreed, "seconds": round(seconds, 2)}
    print(
        json.dumps(
            figures
            | {"peer_seconds": round(peer_seconds, 2), "ratio": round(peer_seconds / seconds, 2)}
        )
    )


if __name__ == "__main__":
    main()
