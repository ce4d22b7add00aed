# @package _global_
# A curriculum that follows the solver. Mastered programs grow by a step, and half-learned ones get
# new inputs. The proposer has weights of its own, and imitates the proposals whose labels the solver
# found neither easy nor hopeless. No label takes the place of a model's own reasoning.
selfplay:
  solve_rate: likelihood
  proposer:
    grow: 0.5
    train: true
  labels:
    as_reasoning: false
  solver:
    choice: half_learned
  rewards:
    learnability: band
    band: [0.03, 0.8]
