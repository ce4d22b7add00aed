# @package _global_
# azr's own recipe, whose other values are the keys' defaults. The proposer is given one of Python's
# built-ins as its topic, and imitates its own new programs. Each program becomes a task of every
# kind. The solver learns by RL, and imitates the sandbox's answers.
selfplay:
  # A reward of your own for the proposer also trains it by RL.
  objectives: >-
    ${if:${selfplay.rewards.proposer},
    [proposer_rl, proposer_imitation, solver_rl, labels, hindsight],
    [proposer_imitation, solver_rl, labels, hindsight]}
