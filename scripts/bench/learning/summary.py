"""The study's tables and chart, from its records."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from azr.data.files import read_json
from azr.evaluation.scores import paired_change
from scripts.bench.learning.arms import ARMS, BENCHMARKS, SMALL, TRIALS
from scripts.bench.learning.records import Record

Study = dict[str, list[Record]]  # by arm, a record for each seed

_GENERATED = "sampler/generated_tokens"
_PANELS = {
    "Right answers in training": [f"solve/{k}/correct" for k in ("code_i", "code_o", "code_f")],
    "Loss on the sandbox's labels": ["learner/supervised_loss"],
    "New programs, of 12": ["propose/code_o/new"],
    "Their syntax nodes": ["propose/program_size"],
    "Entropy": ["learner/entropy"],
}


def read_study(folder: Path) -> Study:
    names = ("trivial", *ARMS, *TRIALS)
    found = {name: sorted(folder.glob(f"{name}-[0-9].json")) for name in names}
    return {name: list(map(read_json, files)) for name, files in found.items() if files}


def scores_table(study: Study) -> Iterator[str]:
    yield "| | Seeds | `heldout` | CRUXEval-O | CRUXEval-I | Tokens generated | Tokens trained on |"
    yield "|---|---|---|---|---|---|---|"
    for name, records in study.items():
        if name in TRIALS:
            continue
        cells = [ARMS[name].title if name in ARMS else "Trivial rules"]
        if "curves" in records[0]:
            untrained = study.get("untrained" if ARMS[name].model == SMALL else "untrained_360m")
            cells += [str(len(records)), *(_score(records, b, untrained) for b in BENCHMARKS)]
        else:
            cells += ["", *(_score(records, b, None) for b in BENCHMARKS)]
        yield f"| {' | '.join([*cells, *_tokens(records)])} |"


def trials_table(study: Study) -> Iterator[str]:
    """Each trial's change is from `laptop`, which it would replace."""
    yield "| | `validation` | Tokens generated | Tokens trained on |"
    yield "|---|---|---|---|"
    for name, trial in TRIALS.items():
        if records := study.get(name):
            ours = None if name == "try_laptop" else study.get("try_laptop")
            cells = [trial.title, _score(records, "validation", ours), *_tokens(records)]
            yield f"| {' | '.join(cells)} |"


def figures(study: Study) -> dict[str, object]:
    """What the table does not show about `laptop`."""
    ours = study["laptop"]
    found = _split_gain(study["untrained"], ours, study.get("trivial"))
    for name in ("seeds_only", "paper", "shuffled", "frozen", "rl_alone"):
        if theirs := study.get(name):
            found[f"ahead_of_{name}"] = {
                benchmark: _change(_shares(theirs, benchmark), _shares(ours, benchmark))
                for benchmark in theirs[0]["marks"]
            }
    for metric in ("propose/code_o/new", "propose/program_size", "propose/trivial"):
        curve = _mean_curve(ours, metric)
        quarters = (curve[: len(curve) // 4], curve[-(len(curve) // 4) :])
        found[f"{metric}, first and last quarter"] = [round(fmean(q), 2) for q in quarters]
    if "short" in study and "paper" in study:
        short, paper = study["short"], study["paper"]
        found["short_against_paper"] = {
            "heldout": _change(_shares(paper, "heldout"), _shares(short, "heldout")),
            "share_of_tokens": round(_total(short, _GENERATED) / _total(paper, _GENERATED), 2),
        }
    if "untrained_360m" in study and "laptop_360m" in study:
        larger = study["untrained_360m"], study["laptop_360m"]
        found["360m"] = _split_gain(*larger, study.get("trivial"))
    return found


def draw_curves(records: Sequence[Record], file: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "azr"}):
        figure = Figure((11, 2.3), layout="constrained")
        for place, (title, metrics) in enumerate(_PANELS.items(), 1):
            axes = figure.add_subplot(1, len(_PANELS), place, title=title, xlabel="step")
            for metric in metrics:
                curve = _mean_curve(records, metric)
                axes.plot(range(1, len(curve) + 1), curve, label=metric.split("/")[1])
            axes.set_ylim(0, 1.4 * axes.get_ylim()[1])  # room for the legend
            if len(metrics) > 1:
                axes.legend(frameon=False)
        figure.savefig(file, metadata={"Date": None})


def _split_gain(
    untrained: Sequence[Record], trained: Sequence[Record], trivial: Sequence[Record] | None
) -> dict[str, object]:
    found: dict[str, object] = {}
    for benchmark in BENCHMARKS:
        old, new = _shares(untrained, benchmark), _shares(trained, benchmark)
        before = untrained[0]["marks"][benchmark]
        repaired = sum(n for n, mark in zip(new, before, strict=True) if mark == "-")
        found[benchmark] = {
            "by_seed": [round(100 * fmean(_shares([one], benchmark)), 1) for one in trained],
            "points_where_there_was_no_answer": round(100 * repaired / len(new), 1),
        }
        if trivial:
            ruled = _shares(trivial, benchmark)
            rest = [[s for s, r in zip(side, ruled, strict=True) if not r] for side in (old, new)]
            found[f"{benchmark}, where no trivial rule is right"] = [
                *(round(100 * fmean(side), 1) for side in rest),
                _change(*rest),
            ]
        if benchmark == "heldout":  # a third of it for each kind
            found["heldout_code_i_o_f"] = [
                [round(100 * fmean(side[n : n + len(old) // 3]), 1) for side in (old, new)]
                for n in range(0, len(old), len(old) // 3)
            ]
    return found


def _mean_curve(records: Sequence[Record], metric: str) -> list[float]:
    steps = zip(*(record["curves"][metric] for record in records), strict=True)
    return [fmean([v for v in step if v is not None] or [float("nan")]) for step in steps]


def _shares(records: Sequence[Record], benchmark: str) -> list[float]:
    """For each problem, the share of the seeds that got it right."""
    marks = zip(*(record["marks"][benchmark] for record in records), strict=True)
    return [problem.count("1") / len(problem) for problem in marks]


def _tokens(records: Sequence[Record]) -> list[str]:
    if "curves" not in records[0]:
        return ["", ""]
    return [f"{_total(records, metric):,.0f}" for metric in (_GENERATED, "learner/trained_tokens")]


def _total(records: Sequence[Record], metric: str) -> float:
    return fmean(sum(record["curves"][metric]) for record in records)


def _score(records: Sequence[Record], benchmark: str, before: Sequence[Record] | None) -> str:
    if benchmark not in records[0]["marks"]:
        return ""
    shares = _shares(records, benchmark)
    change = f" ({_change(_shares(before, benchmark), shares)})" if before else ""
    return f"{100 * fmean(shares):.1f}{change}"


def _change(before: Sequence[float], after: Sequence[float]) -> str:
    change, reach = paired_change(before, after)
    return f"{100 * change:+.1f} ± {100 * reach:.1f}"
