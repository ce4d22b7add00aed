"""The typed schema, its checks, and composition by Hydra."""
