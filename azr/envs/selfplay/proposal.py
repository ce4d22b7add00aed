"""A proposal, and all that a step finds out about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from azr.envs.selfplay.buffer import Buffer
from azr.envs.selfplay.sampling import GradedSample
from azr.tasks.behaviour import Behaviour
from azr.tasks.brief import Brief
from azr.tasks.task import Task
from azr_sandbox import SandboxError, Verdict

SolveRates = Mapping[tuple[Buffer, Task], float | None]
_UNWANTED_RATES = {"all": (), "not_always_solved": (1,), "sometimes_solved": (0, 1)}


@dataclass
class Proposal:
    """One reply of the proposer, and all that the step finds out about it."""

    buffer: Buffer
    group: str  # the replies to one prompt share it
    sample: GradedSample
    task: Task | None  # if valid
    brief: Brief  # what its prompt showed
    is_trained: bool = True  # whether it gets a solve rate of its own, and RL
    refusal: str | None = None  # why a valid one was not stored
    is_trivial: bool = False
    behaviour: Behaviour | None = None
    guess_rate: float = 0.0  # how often a blind guess would solve it
    shared: dict[Buffer, Task] = field(default_factory=dict)  # its program as other kinds' tasks
    solve_rate: float | None = None  # once the solver has tried it
    answers: Sequence[GradedSample] = ()  # that gave the solve rate
    reward: float | None = None  # None leaves it out of training
    intrinsic: dict[str, float] = field(default_factory=dict)  # the raw intrinsic terms

    @property
    def is_new(self) -> bool:
        return self.task is not None and self.refusal is None

    @property
    def is_guessable(self) -> bool:
        """Whether a blind guess would solve it as often as the solver did."""
        return self.solve_rate is not None and 0 < self.solve_rate <= self.guess_rate + 1e-9

    @property
    def stored(self) -> dict[Buffer, Task]:
        """The tasks that it added to the buffers."""
        return {self.buffer: self.task, **self.shared} if self.task and self.is_new else {}

    def leave_out(self, fault: SandboxError) -> None:
        """Give it no reward, because the sandbox failed through no fault of the model's."""
        self.sample = replace(self.sample, verdict=Verdict("error", str(fault), "sandbox"))
        self.task, self.shared = None, {}

    def remove_unless_kept(self, rates: SolveRates, keep: str) -> None:
        """Take it out of the buffers if `selfplay.buffer.keep` does not want its solve rate.

        A task is stored before it is solved, so that repeats within a step are seen.
        """
        unwanted = _UNWANTED_RATES[keep]
        if self.task and self.is_new and self.solve_rate in unwanted:
            self.buffer.remove(self.task)
            self.refusal = "always_solved" if self.solve_rate else "never_solved"
        for buffer, task in list(self.shared.items()):
            if self.refusal or rates.get((buffer, task)) in unwanted:
                buffer.remove(self.shared.pop(buffer))
