"""The learner: packing episodes into rows, scoring their tokens, and the update."""
