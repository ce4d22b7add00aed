"""Where the sampler and the learner run, and how weights pass between them."""
