"""The CPU time of one confined run, against a `python -I -S` process, on CRUXEval's programs.

Time is user plus system, of this process and all its descendants, starting the workers included.
The two take turns, and each figure is the median of the rounds.
"""

import argparse
import json
import resource
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

from azr_sandbox.execution import Calls, Limits, Returned, execute
from azr_sandbox.pool import Pool, describe_missing

LOCAL_COPY = Path(__file__).resolve().parents[3] / "shared/data/benchmarks/cruxeval.jsonl"
ROUNDS = 9
BALLAST_BYTES = 2 << 30


def confined(calls: list[Calls]) -> None:
    with closing(Pool(workers=1, kernel=True)) as pool:
        for call in calls:
            (result,) = execute(pool, call, Limits())
            assert isinstance(result, Returned), (call, result)


def in_new_interpreters(calls: list[Calls]) -> None:
    for call in calls:
        source = f"{call.sources[0]}\nprint(repr(f({call.inputs[0]})))"
        subprocess.run([sys.executable, "-I", "-S", "-c", source], capture_output=True, check=True)


def cpu_ms_each(run: Callable[[list[Calls]], None], calls: list[Calls]) -> float:
    def used() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    before = used()
    run(calls)
    return 1000 * (used() - before) / len(calls)


def measure(calls: list[Calls]) -> dict[str, float]:
    rounds = [
        (cpu_ms_each(confined, calls), cpu_ms_each(in_new_interpreters, calls[n::ROUNDS]))
        for n in range(ROUNDS)
    ]
    ours, theirs = map(median, zip(*rounds, strict=True))
    return {
        "confined_ms": round(ours, 3),
        "python_ms": round(theirs, 3),
        "ratio": round(theirs / ours, 2),
    }


def read_programs(path: Path) -> list[Calls]:
    if path == LOCAL_COPY and not path.exists():
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download("cruxeval-org/cruxeval", "test.jsonl", repo_type="dataset"))
    rows = map(json.loads, path.read_bytes().splitlines())
    return [Calls((r["code"],), (r["input"],)) for r in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=LOCAL_COPY, help="rows {code, input}")
    programs = read_programs(parser.parse_args().programs)
    with closing(Pool(workers=1, kernel=True)) as pool:
        print(describe_missing(pool.layers) or "All layers of confinement hold.")
    results = {"small": measure(programs)}
    ballast = b"\1" * BALLAST_BYTES
    results["2 GiB"] = measure(programs)
    del ballast

    print(f"{len(programs)} programs, CPU-ms each\ncaller   confined   python -I -S   ratio")
    for caller, result in results.items():
        print("{:6} {confined_ms:10.2f} {python_ms:14.2f} {ratio:7.1f}".format(caller, **result))
    worst = min(result["ratio"] for result in results.values())
    print(json.dumps({"benchmark": "sandbox", "ratio": worst, "callers": results}))


if __name__ == "__main__":
    main()
