# The PyTorch sampler, which generates from the model that the learner trains, on any device.
name: torch
