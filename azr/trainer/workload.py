"""How many tokens a step takes, guessed from its config alone.

The constants are means from runs of the CPU presets. Those for replies that reason are rough.
"""

from dataclasses import dataclass
from typing import Self

from azr.config.schema import Config
from azr.tasks.kind import DomainKind
from azr.tasks.registry import make_kinds

_USED_SHARE, _LONGEST_USUAL = 0.32, 800  # of a reply's limit, and the most that this comes to
_NEW_SHARE = 0.2  # of proposals
_MIXED_SHARE = 0.5  # of groups of answers: only these have a gradient
_SAMPLED_BESIDE_LABELS = 8
_PROGRAM, _QUESTION, _INSTRUCTION, _TRACE = 45, 15, 150, 85  # tokens


@dataclass(frozen=True)
class Workload:
    """The tokens of a step, or of an evaluation."""

    read: float = 0  # by the sampler, in prompts
    generated: float = 0
    trained: float = 0
    context: float = 0  # that the learner computes only for the sake of the trained ones
    waves: float = 0  # of decoding: the tokens of each wave's longest reply
    programs: float = 0  # new ones, which the sandbox examines

    def __add__(self, other: Self) -> "Workload":
        return Workload(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def of_step(config: Config) -> Workload | None:
    """Return None if an environment of the user's own takes part."""
    total, dataset = Workload(), config.dataset
    for name in config.mix.environments:
        if name == "selfplay":
            total += _of_self_play(config)
        elif name == "dataset":
            replies, read = dataset.samples * _usual(dataset.max_tokens), _INSTRUCTION
            read, replies = dataset.prompts * read, dataset.prompts * replies
            learned = _MIXED_SHARE * replies, _MIXED_SHARE * read
            total += Workload(read, replies, *learned, dataset.max_tokens)
        elif name == "supervised":
            tokens = config.supervised.prompts * _INSTRUCTION
            total += Workload(trained=tokens, context=tokens)
        else:
            return None
    return total


def of_evaluation(config: Config) -> Workload:
    """Guess the size of each benchmark, since loading one may mean a download."""
    scored = [name for name in config.eval.benchmarks if name != "retention"]
    kinds = len(config.selfplay.kinds)
    problems = sum(
        min(config.eval.limit or 200, 200) * kinds
        if name in ("heldout", "validation")
        else config.eval.limit or 500
        for name in scored
    )
    reply, prompt = 14.0, _PROGRAM + _QUESTION
    if config.prompt.style == "trace":
        reply += _TRACE / 2
    elif not config.prompt.is_plain:
        reply, prompt = _usual(config.eval.max_tokens or 8096), prompt + _INSTRUCTION
    retention = (
        Workload(read=2500, generated=700) if scored != config.eval.benchmarks else Workload()
    )
    replies = problems * config.eval.samples * reply
    return retention + Workload(problems * prompt, replies, waves=3 * reply * len(scored))


def _of_self_play(config: Config) -> Workload:
    rules, kinds = config.selfplay, make_kinds(config.selfplay, config.options)
    asked = [kind for kind in kinds if kind.name not in rules.proposer.skip] or kinds
    prompts = sum(kind.limits().prompts for kind in asked)
    proposals, reply = prompts * rules.proposer.samples, _usual(rules.proposer.max_tokens)
    read = prompts * (rules.proposer.examples + 1) * (_PROGRAM + _QUESTION)
    new = _NEW_SHARE * proposals
    total = Workload(read, proposals * reply, waves=rules.proposer.max_tokens, programs=new)
    if rules.trains("proposer_rl"):
        total += Workload(trained=proposals * reply, context=read)
    elif rules.trains("proposer_imitation") and rules.proposer.is_shared:
        total += Workload(trained=new * 1.5 * reply)
    total += Workload(
        context=max(rules.solver.tasks, new) * _PROGRAM, waves=rules.solver.max_tokens
    )
    return sum((_of_solving(config, kind, new) for kind in kinds), total)


def _of_solving(config: Config, kind: DomainKind, new: float) -> Workload:
    rules, limits, is_plain = config.selfplay, kind.limits(), config.prompt.is_plain
    tasks = max(rules.solver.tasks, new)
    tasks = tasks if limits.tasks is None else min(tasks, limits.tasks)
    has_labels, reply = rules.trains("labels") and is_plain, _usual(limits.solver_tokens)
    answered = min(tasks, _SAMPLED_BESIDE_LABELS) if has_labels and kind.has_one_answer else tasks
    replies, estimates = (n * answered * reply for n in (limits.samples, rules.solver.estimates))
    prompt = _PROGRAM + _QUESTION + (0 if is_plain else _INSTRUCTION)
    total = Workload(answered * prompt, replies + estimates, _MIXED_SHARE * replies)
    if not is_plain:
        return total + Workload(context=_MIXED_SHARE * answered * prompt)
    labels = has_labels * tasks * (1 + limits.variants)
    traces = labels * (config.prompt.style == "trace" and kind.has_one_answer)
    trained, questions = labels * reply + traces * _TRACE, labels + traces
    return total + Workload(trained=trained, context=questions * _QUESTION)


def _usual(limit: int) -> float:
    return min(_USED_SHARE * limit, _LONGEST_USUAL)
