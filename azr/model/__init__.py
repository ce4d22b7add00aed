"""The policy that the sampler and the learner share: loading it, and its attention hook."""
