"""Samplers: they turn requests into replies, behind `azr.types.Sampler`."""
