"""The study in docs/results.md: does self-play teach a small model, and which part of it does?

Each finished run leaves a record, and is not run again. All of it takes many hours on two cores.
"""

import argparse
import json
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))

from azr.data.files import to_line, write_whole
from scripts.bench.learning.arms import ARMS, TRIALS
from scripts.bench.learning.records import run_arm, trivial_rules
from scripts.bench.learning.summary import (
    draw_curves,
    figures,
    read_study,
    scores_table,
    trials_table,
)


def main() -> None:
    arms = ARMS | TRIALS
    names = ["trivial", *arms]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", nargs="*", default=names, choices=names, help="none only prints")
    parser.add_argument("--seeds", nargs="+", type=int, help="each arm's own by default")
    parser.add_argument("--runs", type=Path, default=Path("runs/study"), help="for the run folders")
    parser.add_argument("--records", type=Path, default=Path("runs/study"), help="ours: docs/study")
    parser.add_argument("--cruxeval", metavar="FILE", help="in place of the Hub")
    options = parser.parse_args()

    for name in options.arms:
        for seed in options.seeds or (arms[name].seeds if name in arms else [0]):
            file, folder = options.records / f"{name}-{seed}.json", options.runs / f"{name}-{seed}"
            if file.exists():
                continue
            if name in arms:
                record = run_arm(arms[name], seed, folder, options.cruxeval)
            else:
                record = trivial_rules(folder, options.cruxeval)
            write_whole(file, to_line(record))

    study = read_study(options.records)
    print(*scores_table(study), "", *trials_table(study), sep="\n")
    if "laptop" in study:
        draw_curves(study["laptop"], options.records / "curves.svg")
    print(json.dumps(figures(study) if {"laptop", "untrained"} <= study.keys() else {}))


if __name__ == "__main__":
    main()
