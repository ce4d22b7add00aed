"""Which settings and inputs held from which step. All that describes a run reads this record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

from azr.config.compose import from_stored
from azr.config.inputs import PLUGIN, inputs_of
from azr.config.migration import CONFIG_FORMAT, FORMAT_KEY
from azr.config.schema import Config
from azr.config.stored import flat, nested, up_to_date
from azr.config.validate import options

# Keys that say where a run is kept and who is told of it, and not what it does.
_INCIDENTAL = (
    *("run.dir", "run.check", "run.re", "run.keep_", "track.", "upload.", "endpoint."),
    *("sandbox.workers", "eval.every", "eval.at_start"),
)
# Keys that fit a run to its machine, and change its result only by rounding.
_PLACEMENT = (
    *("cluster.", "model.device", "model.kernels", "sandbox.urls", "sandbox.outage_seconds"),
    "sandbox.unconfined_scripts",
    *("sampler.max_sequences", "sampler.cache_tokens", "sampler.memory_share", "sampler.sleep"),
    *("sampler.tensor_parallel", "learner.micro_batch_tokens", "learner.cpu_offload"),
    *("learner.activation_checkpointing", "learner.sequence_parallel"),
)
# Keys and inputs that move a score even if the weights stay the same.
_SCORING = (
    *("eval.temperature", "eval.top_p", "eval.max_tokens", "eval.grader", "eval.data", "eval.gym"),
    *("prompt.chat", "prompt.template", "prompt.wording", "prompt.worked_examples", "tools.use"),
    "model.end_tokens",
)
LENGTH_KEYS = ("run.steps", "run.minutes")  # a run may be extended by raising them


def is_incidental(key: str) -> bool:
    return key.startswith(_INCIDENTAL)


def matters(key: str) -> bool:
    """Whether a key can change what a run learns, or how it is scored."""
    return not (is_incidental(key) or key.startswith(_PLACEMENT))


@dataclass(frozen=True)
class Stage:
    """What held for a stretch of steps."""

    from_step: int
    settings: dict[str, Any]  # every config key
    inputs: dict[str, str]  # see `inputs_of`. Older releases knew only plug-ins
    prompt: dict[str, Any]  # the prompt settings, with the text of their files

    @classmethod
    def of(cls, config: Config, from_step: int) -> Self:
        return cls(from_step, settings_of(config), inputs_of(config), {})

    @property
    def config(self) -> Config:
        return from_stored(nested(self.settings))

    def changed_settings(self, later: "Stage") -> list[str]:
        return [key for key, value in later.settings.items() if self.settings[key] != value]

    def changed_inputs(self, later: "Stage") -> list[str]:
        """Return the inputs that both know, and whose content differs."""
        return [
            key for key, digest in later.inputs.items() if self.inputs.get(key, digest) != digest
        ]


@dataclass(frozen=True)
class History:
    """A run's stages in order. A fork's begin with its parent's."""

    stages: Sequence[Stage]

    @classmethod
    def read(cls, record: dict[str, Any], stored_config: Callable[[], dict[str, Any]]) -> Self:
        """Read `run.json`. An older release kept only its last config, and its plug-ins' steps."""
        entries = record.get("history") or _from_older_release(record, stored_config())
        defaults, stored = settings_of(Config()), dict[str, Any]()
        stages = [Stage(0, {}, {}, {})]
        for entry in entries:
            before = stages[-1]
            stored |= entry.get("settings", {})  # a migration needs each stage's settings whole
            settings = up_to_date(stored, record["bundled_at"])
            inputs = before.inputs | entry.get("inputs", {})
            stages.append(
                Stage(
                    entry["from_step"],
                    {key: settings.get(key, default) for key, default in defaults.items()},
                    {key: digest for key, digest in inputs.items() if digest},
                    entry.get("prompt", before.prompt),
                )
            )
        return cls(stages[1:])

    def to_json(self) -> list[dict[str, Any]]:
        """Return each stage as its differences from the one before. The first is whole."""
        entries, before = list[dict[str, Any]](), Stage(0, {}, {}, {})
        for stage in self.stages:
            gone = dict.fromkeys(before.inputs.keys() - stage.inputs.keys())
            version = {} if entries else {FORMAT_KEY: CONFIG_FORMAT}
            parts = {
                "settings": version | _new_in(stage.settings, before.settings),
                "inputs": _new_in(stage.inputs, before.inputs) | gone,
                "prompt": stage.prompt if stage.prompt != before.prompt else {},
            }
            entries.append({"from_step": stage.from_step} | {k: v for k, v in parts.items() if v})
            before = stage
        return entries

    def at(self, step: int) -> Stage:
        """Return the stage that took this step. For step 0, that is the first."""
        return self.between(step, step)[0]

    def between(self, first: int, last: int) -> list[Stage]:
        """Return the stages that took the steps from `first` to `last`."""
        begun = [stage for stage in self.stages if stage.from_step <= first] or self.stages[:1]
        return [begun[-1], *(s for s in self.stages[len(begun) :] if s.from_step <= last)]

    def continued(self, stage: Stage) -> Self:
        """Return the history in which `stage` replaces all that came from its step on."""
        kept = [earlier for earlier in self.stages if earlier.from_step < stage.from_step]
        is_the_same = kept and replace(stage, from_step=kept[-1].from_step) == kept[-1]
        return type(self)(kept if is_the_same else [*kept, stage])

    def changes(self, first: int, last: int) -> dict[str, int]:
        """Return each key or input that changed while these steps were taken, with the step."""
        stages, changes = self.between(first, last), dict[str, int]()
        for before, after in pairwise(stages):
            for key in filter(
                matters, before.changed_settings(after) + before.changed_inputs(after)
            ):
                changes.setdefault(key, after.from_step)
        return changes

    def scoring_changes(self, first: int, last: int) -> list[str]:
        """Return what differs between the scoring of a run's start at `first`, and of `last`."""
        before, after = self.at(first + 1), self.at(last)
        changed = dict.fromkeys(before.changed_settings(after) + before.changed_inputs(after))
        grader = PLUGIN + after.settings["eval.grader"]
        return [key for key in changed if key.startswith(_SCORING) or key == grader]


def settings_of(config: Config) -> dict[str, Any]:
    return {key: value for key, _, value in options(config)}


def course(stages: Sequence[Stage], read: Callable[[Stage], str]) -> str:
    """Describe a value over the stages, as `1e-05, then 0.01 from step 4`."""
    values = list(map(read, stages))
    steps = zip(values, values[1:], stages[1:], strict=False)
    later = (f", then {new} from step {s.from_step}" for old, new, s in steps if new != old)
    return values[0] + "".join(later)


def _new_in(now: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in now.items() if key not in before or before[key] != value}


def _from_older_release(record: dict[str, Any], config: dict[str, Any]) -> list[dict[str, Any]]:
    settings = flat(config)
    entries = {1: {"from_step": 1, "settings": settings, "inputs": {}, "prompt": record["prompt"]}}
    for plugin in record.get("plugins", []):
        step = plugin["from_step"]
        entry = entries.setdefault(step, {"from_step": step, "inputs": {}})
        entry["inputs"][PLUGIN + plugin["name"]] = plugin["sha256"]
    return [entries[step] for step in sorted(entries)]
