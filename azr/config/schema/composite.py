"""The keys for proposals that build on earlier programs."""

from dataclasses import dataclass

from azr.config.schema.fields import option


@dataclass
class CompositeConfig:
    """The `selfplay.composite` section: proposals that must build on earlier programs."""

    chance: float = option(
        0.0,
        "The probability that a proposer prompt asks for a composite function, which is one that "
        "calls earlier programs. 0 turns composite functions off.",
        at_least=0,
        at_most=1,
    )
    start_step: int = option(
        1, "The first step in which a prompt may ask for a composite function.", at_least=1
    )
    min_parts: int = option(
        1,
        "The minimum number of earlier programs that a composite function is asked to call. A "
        "draw of 0 gives an ordinary prompt.",
        at_least=0,
    )
    max_parts: int = option(
        3,
        "The maximum number of earlier programs that a composite function is asked to call.",
        at_least=1,
    )
    grows: bool = option(
        False,
        "Make composite functions larger and more frequent as the run goes on. Every 50 steps "
        "after step 101, the maximum number of parts grows by one (up to 3), and the probability "
        "of such a prompt by 0.01 (up to 0.8).",
    )
