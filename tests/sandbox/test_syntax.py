"""Parsing from several threads at once."""

import re
from pathlib import Path

import azr

ROOT = Path(azr.__file__).parent
# These parse before any thread starts, or in a process of their own.
ALONE = {"config/own_options.py", "graders/confined/suite.py"}


def test_nothing_parses_outside_the_lock():
    # One such call is enough to make another thread's parse raise SystemError.
    unlocked = re.compile(r"""\bast\.parse\(|\bliteral_eval\(f?["']""")
    files = [file for file in ROOT.rglob("*.py") if unlocked.search(file.read_text("utf-8"))]
    assert {file.relative_to(ROOT).as_posix() for file in files} == ALONE
