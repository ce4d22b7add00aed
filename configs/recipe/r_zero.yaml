# @package _global_
# R-Zero's arrangement (Huang et al., 2025): a challenger and a solver that are trained apart. The
# challenger earns most for a task that is solved half of the time, and less for one like its others.
# Unlike there, the sandbox gives the answers, and both models learn in every step.
selfplay:
  objectives: [proposer_rl, solver_rl, labels, hindsight]
  proposer:
    train: true
    weight: 1.0
  solver:
    weight: 1.0
  rewards:
    learnability: peak
    repetition: 1.0
    unlearnable: 0.0
    against_chance: false
