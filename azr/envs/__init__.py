"""The environments beside self-play, and the mixing of several in one run."""
