"""The environments (self-play, data sets, supervised), their tools, and mixing them in one run."""
