# @package _global_
# A curriculum that follows the solver. Mastered programs grow by a step, and half-learned ones get
# new inputs. The proposer has weights of its own, and imitates the proposals whose labels the solver
# found neither easy nor hopeless.
selfplay:
  solve_rate: likelihood
  proposer:
    grow: 0.5
    train: true
  solver:
    choice: half_learned
  rewards:
    learnability: band
    band: [0.03, 0.8]
