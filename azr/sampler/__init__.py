"""Samplers: they turn requests into replies, behind `azr.episode.Sampler`."""
