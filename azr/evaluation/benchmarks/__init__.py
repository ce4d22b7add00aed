"""The benchmarks by name. Each module turns one family's rows into problems."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from azr.config.schema import EvalConfig, SandboxConfig
from azr.config.validate import nearest
from azr.data import generated, gym
from azr.data.records import ENDINGS, HubSet, Record, read_file, read_hub
from azr.errors import UserError
from azr.evaluation.benchmarks import (
    cruxeval,
    doctests,
    evalplus,
    held_out,
    livecodebench,
    math,
    reference,
    task_files,
)
from azr.evaluation.benchmarks.mbpp_prediction import prediction_records
from azr.evaluation.benchmarks.retention import RETENTION
from azr.evaluation.copies import with_copies_marked
from azr.graders.problem import Problem
from azr.graders.questions import question_problems
from azr.tasks.kind import RESERVED_SETS, DomainKind


@dataclass(frozen=True)
class Benchmark:
    """A benchmark's source on the Hub, and the function that turns a row into a problem."""

    source: HubSet
    problem: Callable[[Record], Problem]
    ids_may_repeat: bool = False  # as where a set joins two papers that each count from 0
    # For a benchmark that is made by running its source's programs:
    derive: Callable[[list[Record], SandboxConfig], list[Record]] | None = None


_CRUXEVAL = HubSet("cruxeval-org/cruxeval")
_MBPP = HubSet("evalplus/mbppplus")
_RELEASE_V5 = ("test.jsonl", *(f"test{n}.jsonl" for n in range(2, 6)))

BENCHMARKS = {
    "cruxeval_i": Benchmark(_CRUXEVAL, cruxeval.input_problem),
    "cruxeval_o": Benchmark(_CRUXEVAL, cruxeval.output_problem),
    "humaneval": Benchmark(HubSet("openai/openai_humaneval"), evalplus.humaneval_problem),
    "humaneval_plus": Benchmark(
        HubSet("evalplus/humanevalplus"), partial(evalplus.humaneval_problem, plus=True)
    ),
    "mbpp_plus": Benchmark(_MBPP, evalplus.mbpp_problem),
    "mbpp_i": Benchmark(_MBPP, cruxeval.input_problem, derive=prediction_records),
    "mbpp_o": Benchmark(_MBPP, cruxeval.output_problem, derive=prediction_records),
    "livecodebench": Benchmark(
        HubSet("livecodebench/code_generation_lite", files=_RELEASE_V5),
        livecodebench.generation_problem,
    ),
    "livecodebench_execution": Benchmark(
        HubSet("livecodebench/execution-v2"), livecodebench.execution_problem, ids_may_repeat=True
    ),
    "gsm8k": Benchmark(
        HubSet("openai/gsm8k", subset="main"), partial(math.problem, field="question")
    ),
    "math500": Benchmark(HubSet("HuggingFaceH4/MATH-500"), math.problem),
    "aime24": Benchmark(HubSet("HuggingFaceH4/aime_2024", "train"), math.problem),
    "aime25": Benchmark(HubSet("yentinglin/aime_2025", "train"), math.problem, ids_may_repeat=True),
    "amc23": Benchmark(HubSet("zwhe99/amc23"), math.problem),
    "minerva": Benchmark(HubSet("zwhe99/simplerl-minerva-math"), math.minerva_problem),
    "olympiadbench": Benchmark(HubSet("zwhe99/simplerl-OlympiadBench"), math.olympiad_problem),
}

DOCTESTS = "doctests"
_MADE_HERE = (*RESERVED_SETS, DOCTESTS, RETENTION)  # so they have no file

CODE_SUITE = ("humaneval_plus", "mbpp_plus", "livecodebench")
MATH_SUITE = ("aime24", "aime25", "amc23", "math500", "minerva", "olympiadbench")
SUITES = {"code": CODE_SUITE, "math": MATH_SUITE, "paper": CODE_SUITE + MATH_SUITE}


@dataclass(frozen=True)
class BenchmarkSetup:
    """What decides a benchmark's problems, beside its name."""

    config: EvalConfig
    prefix: str  # goes before config keys in error messages
    sandbox: SandboxConfig
    kinds: Sequence[DomainKind] = ()  # that the model was trained on


def expand(names: Iterable[str], files: Mapping[str, str], prefix: str) -> list[str]:
    """Expand the suites, and check each name.

    `prefix` goes before config keys in error messages.
    """
    names = list(dict.fromkeys(part for name in names for part in SUITES.get(name, [name])))
    known = [*_MADE_HERE, *generated.SETS, *BENCHMARKS, *SUITES]
    for name in names:
        if name not in known and name not in files and not gym.is_gym(name):
            raise UserError(
                f"There is no benchmark {name!r}. {nearest(name, known, list_all=True)} "
                f"For a file of your own, add {prefix}data.{name}=FILE."
            )
    for name in files:
        if name not in names or name in _MADE_HERE:
            why = "is made by azr" if name in names else f"is not in {prefix}benchmarks"
            raise UserError(f"{prefix}data.{name} has no effect, because {name} {why}.")
    return names


def load_problems(name: str, setup: BenchmarkSetup) -> list[Problem]:
    rules = (setup.config.grader, setup.sandbox.cpu_seconds, setup.sandbox.memory_mb)
    users_kinds = [k.name for k in setup.kinds if not type(k).__module__.startswith("azr.")]
    problems: dict[str, Problem] = {}
    for problem in _read_problems(name, setup):
        if not (problem.is_users or problem.kind in users_kinds):
            problem = replace(problem, rules=rules)
        if (first := problems.setdefault(problem.id, problem)) is not problem:
            raise UserError(f"{problem.place}: the id {problem.id} is also that of {first.place}.")
    distinct = list(problems.values())
    return distinct if name in RESERVED_SETS else with_copies_marked(distinct)


def _read_problems(name: str, setup: BenchmarkSetup) -> list[Problem]:
    config, prefix, file = setup.config, setup.prefix, setup.config.data.get(name)
    if name in RESERVED_SETS:
        return held_out.problems(name, setup.kinds, setup.sandbox, prefix)
    if name == DOCTESTS:
        return doctests.problems(setup.kinds, setup.sandbox, prefix)
    if name in BENCHMARKS:
        remedy = f"Or name a local copy with {prefix}data.{name}=FILE."
        records = read_file(file) if file else read_hub(BENCHMARKS[name].source, remedy)
        if derive := BENCHMARKS[name].derive:
            records = derive(records, setup.sandbox)
        read = list(map(BENCHMARKS[name].problem, records))
        if BENCHMARKS[name].ids_may_repeat and len({problem.id for problem in read}) < len(read):
            read = [replace(problem, id=str(number)) for number, problem in enumerate(read)]
    elif file:
        records = [record for path in _data_files(file) for record in read_file(path)]
        if reference.is_reference(records[0]):
            read = list(map(reference.problem, records))
        elif task_files.is_task(records[0], setup.kinds):
            return task_files.problems(records, setup.kinds, setup.sandbox, prefix)
        else:
            read = question_problems(records, config.grader, f"{prefix}grader")
    elif gym.is_gym(name):
        records = gym.records(name, "test", config.gym, f"{prefix}gym")
        read = question_problems(records, "math", "")
    else:
        records = generated.records(name, "test")
        read = question_problems(records, "math", "")
    return [replace(p, record=record) for p, record in zip(read, records, strict=True)]


def _data_files(source: str) -> list[Path]:
    """Return the file, or a folder's data files, as in a run's `buffers` or an export."""
    path = Path(source).expanduser()
    inside = (file for ending in ENDINGS for file in path.glob(f"[!.]*{ending}"))
    return (path.is_dir() and sorted(inside)) or [path]


def takes_tools(name: str) -> bool:
    """Whether the model may use tools on this benchmark. On the code benchmarks it may not."""
    return name in ("gsm8k", *MATH_SUITE) or name not in (*BENCHMARKS, *_MADE_HERE)


def first_problems(name: str, problems: list[Problem], limit: int | None) -> list[Problem]:
    """Return the first `limit` problems, with their copies.

    Our own sets give that many of each kind, so that the three kinds keep equal weight in the mean.
    """
    if name not in (*RESERVED_SETS, RETENTION):
        first = set(list(dict.fromkeys(p.copy_of or p.id for p in problems))[:limit])
        return [problem for problem in problems if (problem.copy_of or problem.id) in first]
    chosen = []
    for kind in dict.fromkeys(problem.kind for problem in problems):
        chosen += [problem for problem in problems if problem.kind == kind][:limit]
    return chosen
