from io import StringIO

import pytest
from rich.console import Console

from azr.runs.display import Display

TASK = {
    "program": "def f(x):\n    return '[bold]\x1b[2J[/oops]'",
    "inputs": ["1"],
    "outputs": ["2"],
    "message": None,
}
METRICS = {"propose/code_o/valid": 0.25, "solve/code_o/correct": 0.5, "buffer/code_o/tasks": 9}


def shown(terminal):
    screen = StringIO()
    console = Console(
        file=screen,
        force_terminal=terminal,
        force_interactive=terminal,
        width=100,
        _environ={"TERM": "xterm"},
    )
    with Display(steps=10, console=console) as display:
        display.begin_step(4)
        display.finish_step(METRICS, [{"new": True, "task": TASK}], seconds=20)
        display.phase("learning")
    return screen.getvalue()


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_shown_and_a_models_text_stays_text(terminal):
    text = shown(terminal)
    for expected in ("step 4/10", "25%", "50%", "2 min left", r"'[bold]\x1b[2J[/oops]'"):
        assert expected in text
    assert "\x1b[2J" not in text


def test_the_panel_is_for_terminals_and_plain_lines_are_for_pipes():
    assert "learning for" in shown(terminal=True)
    assert "\x1b" not in shown(terminal=False) and len(shown(terminal=False).splitlines()) == 2


@pytest.mark.parametrize(("steps", "lines"), [(10, 0), (0, 1)])
def test_without_a_terminal_counts_are_shown_only_where_there_are_no_steps(
    monkeypatch, steps, lines
):
    monkeypatch.setattr("azr.runs.display._COUNT_SECONDS", 0)
    screen = StringIO()
    Display(steps, Console(file=screen)).count("heldout", 1, 210)
    assert len(screen.getvalue().splitlines()) == lines
