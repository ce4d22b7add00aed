"""Search-R1's optional rewards for form, and for finding the answer."""

import re
from collections.abc import Sequence

from azr.config.schema import ShapingConfig
from azr.episode import Turn
from azr.problems.exact import squad_key
from azr.tools.toolbox import ANSWER


def shaped(
    score: float, turns: Sequence[Turn], answers: Sequence[str], opening: str, config: ShapingConfig
) -> float:
    """`opening` is what the prompt has already written of the first turn."""
    has_form = turns[-1].action == ANSWER and all(
        _is_well_formed(opening * (number == 0) + turn.said, turn.action)
        for number, turn in enumerate(turns)
    )
    if score:
        return score if has_form else score - config.structure
    if not has_form:
        return config.final * (turns[-1].action == ANSWER)
    seen = [squad_key(turn.seen) for turn in turns]
    found = any(key in text for key in filter(None, map(squad_key, answers)) for text in seen)
    return config.structure + config.retrieval * found


def _is_well_formed(said: str, tag: str | None) -> bool:
    """A thought and then one action, with nothing around them."""
    inside = rf"(?:(?!</?(?:think|information|{ANSWER}|{tag})>).)*"
    pattern = rf"\s*<think>{inside}</think>\s*<{tag}>{inside}</{tag}>\s*"
    return bool(tag and re.fullmatch(pattern, said, re.DOTALL))
