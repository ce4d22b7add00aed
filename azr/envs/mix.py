"""Combines a run's environments: which take part in each step, and with what share of the loss."""

import asyncio
import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from azr.config.validate import nearest
from azr.envs.dataset import DatasetRL
from azr.envs.setup import Setup
from azr.envs.supervised import Supervised
from azr.errors import UserError
from azr.plugins import is_import_path, load_plugin
from azr.selfplay.environment import SelfPlay
from azr.types import Environment, Episode, Metrics, Rollout, Sampler

_SHOWN_EPISODES = 64
_BUILT_IN: dict[str, Callable[[Setup], Environment]] = {
    "selfplay": SelfPlay,
    "dataset": DatasetRL,
    "supervised": Supervised,
}


def find_environment(name: str) -> Callable[[Setup], Environment]:
    if is_import_path(name):
        return load_plugin(name, "mix.environments", Environment)
    if name not in _BUILT_IN:
        raise UserError(f"mix: there is no environment {name!r}. {nearest(name, _BUILT_IN)}")
    return _BUILT_IN[name]


class Mix(Environment):
    """Runs the environments that `mix` names side by side, and joins their rollouts."""

    def __init__(self, setup: Setup) -> None:
        self._config, self._sampling = setup.config.mix, setup.config.sampler
        self._parts = {name: find_environment(name)(setup) for name in self._config.in_use}
        self._decode = setup.prompts.style.encoder.decode
        self._restored: set[str] = set()

    async def prepare(self, sampler: Sampler) -> None:
        """Prepare the parts that no checkpoint has restored. Self-play may have gained a kind."""
        for name, part in self._parts.items():
            if name not in self._restored or name == "selfplay":
                await part.prepare(sampler)

    async def rollout(self, sampler: Sampler, step: int) -> Rollout:
        shares = self._config.shares_at(step)
        parts = await asyncio.gather(*(self._parts[name].rollout(sampler, step) for name in shares))
        return self._joined(dict(zip(shares, parts, strict=True)), shares)

    def _joined(self, parts: dict[str, Rollout], shares: Mapping[str, float]) -> Rollout:
        def commit() -> Metrics:
            return {name: value for part in parts.values() for name, value in part.commit().items()}

        def sequel(likelihoods: Mapping[str, float]) -> Rollout:
            rest = {n: p.sequel(_own(n, likelihoods)) for n, p in parts.items() if p.sequel}
            return self._joined(rest, shares)

        has_sequel = any(part.sequel for part in parts.values())
        mixed = Rollout([], commit=commit, sequel=sequel if has_sequel else None)
        for name, part in parts.items():
            mixed.episodes += (
                self._checked(_labelled(e, name, shares[name])) for e in part.episodes
            )
            mixed.samples += (
                {"environment": name} | sample for sample in self._samples(name, part)
            )
            mixed.metrics |= part.metrics
        return mixed

    def _samples(self, name: str, part: Rollout) -> list[dict[str, Any]]:
        """A user's environment that gives no samples still has its first episodes shown."""
        if part.samples or name in _BUILT_IN:
            return part.samples
        return [
            {"group": e.group, "prompt": self._decode(e.prompt), "reply": self._decode(e.tokens)}
            | {"reward": None if e.imitated else e.reward}
            for e in part.episodes[:_SHOWN_EPISODES]
        ]

    def _checked(self, episode: Episode) -> Episode:
        """Mark the log-probs as unknown if vLLM sampled at another temperature than the run's.

        vLLM gives log-probs only at the run's temperature.
        """
        usual = self._sampling.temperature
        if self._sampling.name == "torch" or episode.imitated:
            return episode
        if episode.scoring_temperature(usual) == usual:
            return episode
        return replace(episode, logprobs=(math.nan,) * len(episode.tokens))

    def state_dict(self) -> dict[str, Any]:
        """Return a snapshot that later steps cannot change.

        A user's state is copied. The built-in environments take their own snapshots, far faster.
        """
        states = {name: part.state_dict() for name, part in self._parts.items()}
        return {name: s if name in _BUILT_IN else deepcopy(s) for name, s in states.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._restored = self._parts.keys() & state.keys()  # a fork may add an environment
        for name in self._restored:
            self._parts[name].load_state_dict(state[name])


def _own(source: str, by_group: Mapping[str, float]) -> dict[str, float]:
    prefix = f"{source}:"
    return {g.removeprefix(prefix): value for g, value in by_group.items() if g.startswith(prefix)}


def _labelled(episode: Episode, source: str, share: float) -> Episode:
    """Tag an episode with its environment, so that no two share a group or a baseline."""
    if not (isinstance(episode.reward, int | float) and math.isfinite(episode.reward)):
        raise UserError(f"{source} gave the reward {episode.reward!r} in group {episode.group}.")
    group, baseline = f"{source}:{episode.group}", f"{source}:{episode.baseline}"
    return replace(episode, group=group, baseline=baseline, source=source, share=share)
