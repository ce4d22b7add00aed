"""What the proposer learns from: RL on its replies, and imitation of its rewarded programs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from azr.config.schema import ProposerConfig
from azr.envs.selfplay.proposal import Proposal
from azr.prompts.styles import Style
from azr.tasks.kind import TaskKind
from azr.types import Episode


def proposer_episodes(
    proposals: Sequence[Proposal], config: ProposerConfig, style: Style
) -> Iterator[Episode]:
    if not (config.is_trained and config.weight):
        return
    # A user's rewards may be of any size, and must not drown out the labels.
    highest = max([1.0, *(proposal.reward or 0 for proposal in proposals)])
    for proposal in proposals:
        reward, sample, kind = proposal.reward, proposal.sample, proposal.buffer.kind
        if proposal.is_trained and reward is not None:
            baseline = f"propose/{kind.name}"
            yield Episode.from_reply(
                sample.prompt, sample.reply, reward, proposal.group, baseline, weight=config.weight
            )
        if can_imitate(kind, style) and proposal.task and proposal.is_new:
            worth = 1.0 if reward is None else reward / highest  # unanswered counts as unsolved
            if (weight := config.weight * config.imitation * worth) > 0:
                yield _imitation(proposal.task.program, proposal.group, weight, style)


def can_imitate(kind: TaskKind, style: Style) -> bool:
    """Whether a proposal is a bare Python program, like those that the solver's prompts show."""
    return kind.writes_python and not style.reasons


def _imitation(program: str, group: str, weight: float, style: Style) -> Episode:
    """Imitate a program after its first line.

    The proposer's prompt is left out. The solver's prompts start with the same tokens, so the
    learner has to compute them anyway.
    """
    first_line = style.encoder.text(program.partition("\n")[0])
    # Followed by a statement, its last tokens are the same as in those prompts.
    whole = style.encoder.text(f"{program}\n\nx")[:-1]
    cut = min(len(first_line), len(whole) - 1)
    return replace(Episode.demonstration(whole[:cut], whole[cut:], group, weight), bundle=program)
