"""Finds what a model was trained on, so that `azr eval` asks it the same kinds of task."""

from dataclasses import replace
from pathlib import Path

from azr.config.schema import EvalCommandConfig, SelfPlayConfig
from azr.config.validate import refuse_unread_options
from azr.errors import UserError
from azr.evaluation.benchmarks import DOCTESTS, BenchmarkSetup
from azr.plugins import is_import_path
from azr.runs.stored import StoredRun
from azr.tasks.kind import RESERVED_SETS, DomainKind
from azr.tasks.registry import LIBRARY_KINDS, make_kinds


def as_trained(config: EvalCommandConfig) -> BenchmarkSetup:
    """Take the kinds, their options and the generators' settings from a run, unless given."""
    names, options, library = config.kinds, config.options, config.library
    is_needed = config.data or {*RESERVED_SETS, DOCTESTS} & {*config.benchmarks}
    if library and not is_needed:
        raise UserError("library has no effect without doctests, heldout or validation.")
    names = names or (list(LIBRARY_KINDS) if library else [])
    if not config.responses and (run := run_around(Path(config.model.path).expanduser())):
        settings = run.settings()
        config = replace(config, gym=settings["eval"].get("gym", {}) | config.gym)
        options = settings.get("options", {}) | options
        library = library or settings["selfplay"].get("library")
        if not names and is_needed and run.record().get("has_domain_kinds"):
            names = _trusted_kinds(run, config)
    given = [f"options.{name}" for name in config.options]
    refuse_unread_options(config.options, {"kinds": names}, given)
    kinds = make_kinds(SelfPlayConfig(names, library=library), options)
    return BenchmarkSetup(config, "", config.sandbox, kinds)


def kinds_of_run(run: StoredRun, config: EvalCommandConfig) -> tuple[list[str], list[DomainKind]]:
    """Return the names of a run's kinds, or of those that the user names, and the kinds."""
    names, stored = config.kinds or _trusted_kinds(run, config), run.history().stages[-1].config
    rules = replace(stored.selfplay, kinds=names)
    return names, make_kinds(rules, stored.options | config.options)


def _trusted_kinds(run: StoredRun, config: EvalCommandConfig) -> list[str]:
    """A stored config must not decide whose code runs."""
    names = list(run.settings()["selfplay"]["kinds"])
    if any(map(is_import_path, names)) and not config.model.trust_remote_code:
        raise UserError(
            f"{run.path} was trained on task kinds of its own. To load their code, add "
            f"kinds=[{','.join(names)}]. For the Python tasks, add kinds=[code_o]."
        )
    return names


def run_around(path: Path) -> StoredRun | None:
    """Return the run that this folder is, or whose model or checkpoint it is."""
    folders = [path, *path.resolve().parents[:2]] if path.is_dir() else []
    return next((run for run in map(StoredRun, folders) if run.exists), None)
