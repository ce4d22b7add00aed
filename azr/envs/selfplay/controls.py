"""Controls for an experiment: changes that should make the gain vanish."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from azr.rl.groups import indices_by
from azr.types import Episode


def shuffled(episodes: Sequence[Episode], random: Random) -> list[Episode]:
    """Give each reply another's reward, and each label another's answer, within a role and kind."""
    mixed = list(episodes)
    for members in indices_by([(*e.group.split("/")[:2], e.imitated) for e in episodes]):
        for place, other in zip(members, random.sample(members, len(members)), strict=True):
            own, donor = episodes[place], episodes[other]
            if own.imitated and own.group.startswith("propose/"):  # its weight is its reward
                mixed[place] = replace(own, weight=donor.weight)
            elif own.imitated:
                mixed[place] = replace(donor, prompt=own.prompt, group=own.group, bundle=own.bundle)
            else:
                mixed[place] = replace(own, reward=donor.reward)
    return mixed
