"""Runs grouped into arms: those whose configs differ only in the seed. Arms are then compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean

from azr.data.files import read_json, write_json
from azr.errors import UserError
from azr.evaluation.folder import EvalFolder, is_same_problem
from azr.evaluation.seeds import Estimate, Scores, difference_over_seeds, mean_over_seeds
from azr.runs.naming import names_of
from azr.runs.stored import StoredRun

_SWEEP_FILE, _SWEEP_FORMAT = "sweep.json", 1


@dataclass
class Arm:
    """Runs that differ only in their seed, under a name that says how they differ from the rest."""

    name: str
    runs: list[StoredRun]


@dataclass(frozen=True)
class ArmScore:
    """An arm's last score on a benchmark."""

    arm: str
    benchmark: str
    by_seed: list[float]
    estimate: Estimate


@dataclass(frozen=True)
class Contrast:
    """How far one arm is ahead of another on a benchmark."""

    arm: str
    other: str
    benchmark: str
    estimate: Estimate
    covers_seeds: bool  # False if an arm has one seed, so that its spread is unknown

    @property
    def verdict(self) -> str:
        _, low, high = self.estimate
        verdict = "ahead" if low > 0 else "behind" if high < 0 else "within noise"
        return verdict if self.covers_seeds else f"{verdict}, on one seed"


@dataclass(frozen=True)
class Study:
    """Arms with their scores, and the contrast of every two."""

    arms: list[Arm]
    scores: list[ArmScore]
    contrasts: list[Contrast]
    notes: list[str]

    @property
    def benchmarks(self) -> list[str]:
        return list(dict.fromkeys(score.benchmark for score in self.scores))


def runs_in(paths: Sequence[Path]) -> list[StoredRun]:
    """Open each run, and each of the runs in a sweep's folder."""
    folders = []
    for path in (path.expanduser() for path in paths):
        inside = [] if StoredRun(path).exists else _swept_folders(path)
        folders += inside or [path]
    runs = list(map(StoredRun, {folder.resolve(): folder for folder in folders}.values()))
    for run in runs:
        run.record()  # raises if it is no run
    return runs


def record_order(sweep: Path, runs: Sequence[StoredRun]) -> None:
    """Keep the order of a sweep's command, which its arms' names and colours follow."""
    names = [run.path.name for run in runs]
    write_json(sweep / _SWEEP_FILE, {"format": _SWEEP_FORMAT, "runs": names})


def arms_of(runs: Sequence[StoredRun]) -> list[Arm]:
    arms: dict[str, Arm] = {}
    for run, name in zip(runs, names_of(runs), strict=True):
        arms.setdefault(name, Arm(name, [])).runs.append(run)
    return [part for arm in arms.values() for part in _without_twins(arm)]


def named(arms: list[Arm], names: Sequence[str]) -> list[Arm]:
    """Give the arms the user's names, in their order, if there are any."""
    if names and not (len(names) == len({*names}) == len(arms) and all(names)):
        listed = "; ".join(arm.name for arm in arms)
        raise UserError(f"--names needs {len(arms)} different names, in this order: {listed}.")
    return [Arm(name, arm.runs) for name, arm in zip(names, arms, strict=False)] or arms


def study_of(runs: Sequence[StoredRun], names: Sequence[str] = ()) -> Study:
    """Compare the arms by their runs' last evaluations, on the problems that all of them scored."""
    found = arms_of(runs)
    arms, scores, contrasts = named(found, names), [], []
    last = {run: _last_evaluation(run) for run in runs}
    notes = [f'"{name}" is {arm.name}.' for name, arm in zip(names, found, strict=False)]
    notes += [
        f"{run.path} has no score at its last step." for run in runs if not last[run].results()
    ]
    scored = {run: folder for run, folder in last.items() if folder.results()}
    for benchmark in dict.fromkeys(name for f in scored.values() for name in f.benchmarks()):
        marks = _marks(
            {run: f for run, f in scored.items() if benchmark in f.results()}, benchmark, notes
        )
        by_arm: dict[str, Scores] = {a.name: [marks[r] for r in a.runs if r in marks] for a in arms}
        by_arm = {name: own for name, own in by_arm.items() if own}
        scores += [
            ArmScore(name, benchmark, list(map(fmean, own)), mean_over_seeds(own))
            for name, own in by_arm.items()
        ]
        for (other, theirs), (name, own) in combinations(by_arm.items(), 2):
            change, covers = difference_over_seeds(theirs, own), min(len(own), len(theirs)) > 1
            contrasts.append(Contrast(name, other, benchmark, change, covers))
    return Study(arms, scores, contrasts, notes)


def _swept_folders(sweep: Path) -> list[Path]:
    """Return the runs of the sweep's latest command in its order, and then any others by name."""
    places = {}
    if (file := sweep / _SWEEP_FILE).exists():
        record = read_json(file)
        if record.get("format") != _SWEEP_FORMAT or not isinstance(record.get("runs"), list):
            raise UserError(f"{file} is damaged, or was written by a newer azr.")
        places = {str(name): place for place, name in enumerate(record["runs"])}
    folders = sorted(file.parent for file in sweep.glob("*/run.json"))
    return sorted(folders, key=lambda folder: places.get(folder.name, len(places)))


def _without_twins(arm: Arm) -> Iterator[Arm]:
    """Runs with one seed are no independent evidence, so they stand alone, under their folders."""
    seeds = [run.settings()["run"]["seed"] for run in arm.runs]
    if len(set(seeds)) == len(seeds):
        yield arm
        return
    names = [run.path.resolve().name for run in arm.runs]
    for run, name in zip(arm.runs, names, strict=True):
        yield Arm(name if names.count(name) == 1 else str(run.path), [run])


def _last_evaluation(run: StoredRun) -> EvalFolder:
    return EvalFolder(run.evaluation(run.settings()["run"]["steps"]))


def _marks(
    folders: dict[StoredRun, EvalFolder], benchmark: str, notes: list[str]
) -> dict[StoredRun, list[float]]:
    """Return each run's score on each problem that all of them have."""
    rows = {run: {row["id"]: row for row in f.rows(benchmark)} for run, f in folders.items()}
    first = next(iter(rows.values()), {})
    ids = [id for id in first if all(id in own for own in rows.values())]
    for run, own in rows.items():
        if odd := [id for id in ids if not is_same_problem(first[id], own[id])]:
            raise UserError(f"{benchmark}: the id {odd[0]} is another problem in {run.path}.")
    if any(len(own) > len(ids) for own in rows.values()):
        notes.append(
            f"{benchmark}: only the {len(ids)} problems that every run scored are counted."
        )
    return {run: [fmean(own[id]["correct"]) for id in ids] for run, own in rows.items() if ids}
