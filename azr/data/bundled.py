"""Where the configs, seeds and models that ship with azr are, installed or in a checkout."""

from pathlib import Path


def bundled(relative: str) -> Path:
    package = Path(__file__).resolve().parents[1]
    installed = package / "_data"
    return (installed if installed.is_dir() else package.parent) / relative
