"""The keys for a run's folder and checkpoints, its trackers and its uploads."""

from dataclasses import dataclass
from pathlib import Path

from azr.config.schema.fields import option

ANY_STEPS = 999_999  # `run.steps` where only the time counts


@dataclass
class TrackConfig:
    """The `track` section: the experiment trackers that receive a run's metrics."""

    to: list[str] = option(
        [],
        "The experiment trackers to which the metrics are sent. The run folder always gets them "
        "too.",
        choices=("wandb", "tensorboard", "swanlab"),
    )
    project: str = option("azr", "The name of the project under which the tracker files the run.")
    name: str | None = option(
        None, "The name of the run in the tracker. null uses the name of the run folder."
    )
    id: str | None = option(
        None,
        "The id of an existing run in the tracker to continue. null uses the id that belongs to "
        "this run folder.",
    )


@dataclass
class UploadConfig:
    """The `upload` section: what a run uploads to the Hugging Face Hub."""

    repo: str | None = option(
        None,
        "The Hugging Face Hub repository to which the trained model is uploaded. null uploads "
        "nothing.",
    )
    checkpoints: bool = option(
        False, "Also upload each checkpoint to `upload.repo`, on a branch of its own."
    )
    public: bool = option(
        False,
        "Make the Hub repository public, if the upload has to create it. If false, it is created "
        "as private, and one that is already public is refused.",
    )


@dataclass
class RunConfig:
    """The `run` section: a run's folder, its length, its checkpoints and how it resumes."""

    dir: str = option(
        "runs/${experiment}-${recipe}",
        "The folder for the run's logs, checkpoints and trained model. If it already holds a run, "
        "that run resumes.",
    )
    steps: int = option(
        500,
        "The step at which the run ends. A resumed run counts the steps that it has already taken.",
        at_least=1,
    )
    minutes: float | None = option(
        None,
        "End the run within this time, scored and exported. The learning rate's decay is fitted to "
        "it, and a resumed run counts the time of the steps that it keeps. If you set this key and "
        "not `run.steps`, the number of steps has no limit.",
        above=0,
    )
    seed: int = option(0, "The seed from which every random choice in training is derived.")
    checkpoint_every: int = option(
        10,
        "The number of steps between checkpoints. The last step is always saved, and 0 turns the "
        "periodic checkpoints off.",
        at_least=0,
    )
    checkpoint_minutes: float | None = option(
        30.0,
        "Also save a checkpoint after any step that ends at least this many minutes after the "
        "previous save. null turns that off.",
        above=0,
    )
    restarts: int = option(
        3,
        "The number of times that the run may restart its workers after losing one. At 0, a lost "
        "worker ends the run.",
        at_least=0,
    )
    resume_step: int | None = option(
        None,
        "Resume from the kept checkpoint of this step. The run goes back only once, so repeating "
        "the command continues from where it stopped. null resumes from the newest complete "
        "checkpoint.",
        at_least=1,
    )
    resume: bool = option(
        True,
        "Resume if the run folder already holds a checkpoint. If false, such a folder is an error.",
    )
    keep_checkpoints: int = option(
        2,
        "The number of most recent checkpoints to keep. Older ones are deleted, except for the "
        "best one if `eval.best` is set.",
        at_least=1,
    )
    check_disk: bool = option(
        True, "Refuse to start if the run's checkpoints will not fit on the disk."
    )
    fork: str | None = option(
        None,
        "Begin a new run from this checkpoint of another, or from a run's newest one. Steps are "
        "counted on from there. Unless you name an experiment or a recipe, the settings start as "
        "that run's.",
    )

    @property
    def path(self) -> Path:
        return Path(self.dir).expanduser().resolve()

    def is_due(self, step: int, every: int) -> bool:
        """Whether `step` is a multiple of `every`, or the run's last step."""
        return step == self.steps or (every > 0 and step % every == 0)
