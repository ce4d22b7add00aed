"""The manual's examples, commands, links and results."""

import re
import shlex
import subprocess
import sys

import pytest

from azr.cli import COMMANDS, main
from azr.config.compose import compose
from azr.config.migration import REMOVED
from azr.config.overrides import grid
from azr.config.schema import EvalCommandConfig
from azr.trainer.launch import named_config
from tests.helpers import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
SCRIPTS = {"scripts/selfplay.sh": "azr train", "scripts/eval.sh": "azr eval"}


def blocks(language):
    return {
        f"{page.stem}-{number}": code
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    }


def commands(block):
    """The arguments of each line that calls azr."""
    for script, command in SCRIPTS.items():
        block = block.replace(script, command)
    lines = re.findall(r"^ *(?:\.venv/bin/)?azr (.*)", block, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if "$" not in line]


EXAMPLES, SHELL = blocks("python"), blocks("sh")
QUICK = {name: code for name, code in SHELL.items() if re.match(r"azr \w+ experiment=smoke", code)}
# The tutorial's blocks build on each other. Its first installs azr, and its last needs a download.
TUTORIAL = [name for name in SHELL if name.startswith("tutorial")][1:-1]
QUICK = {name: code for name, code in QUICK.items() if name not in TUTORIAL}
HELP = [arguments for module in COMMANDS.values() for arguments in commands(module.__doc__)]


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_python_examples_run(name, tmp_path):
    (tmp_path / "example.py").write_text(EXAMPLES[name])
    assert subprocess.check_output([sys.executable, "example.py"], cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_the_quick_commands_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert {main(arguments) for arguments in commands(QUICK[name])} == {0}


@pytest.mark.slow
def test_the_tutorial_runs_and_its_comparison_shows_a_difference(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    *training, comparison = commands("".join(SHELL[name] for name in TUTORIAL))
    assert {main(arguments) for arguments in training} == {0}
    capsys.readouterr()
    assert main(comparison) == 0
    assert re.search(r"^heldout .* a loss$", capsys.readouterr().out, re.MULTILINE)


@pytest.mark.parametrize(
    "arguments", HELP + [one for block in SHELL.values() for one in commands(block)], ids=" ".join
)
def test_every_command_is_understood(arguments, tmp_path, monkeypatch):
    def check(options):
        if arguments[0] == "eval":
            compose(EvalCommandConfig, options.overrides)
        elif arguments[0] in ("train", "doctor"):
            is_sweep = getattr(options, "multirun", False)
            for run, _ in grid(options.overrides) if is_sweep else [(options.overrides, [])]:
                named_config(run, None, options.from_file and str(launch))

    (launch := tmp_path / "verl.yaml").write_text("data: {train_files: a.parquet}")
    monkeypatch.setattr(COMMANDS[arguments[0]], "run", check)
    assert main(arguments) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())
    bases = (ROOT, ROOT / "azr", ROOT / "sandbox/azr_sandbox")
    assert named and not [n for n in named if not any((base / n).exists() for base in bases)]


@pytest.mark.parametrize("key", REMOVED)
def test_a_removed_key_is_in_the_changelog_and_nowhere_in_the_manual(key):
    name = key.removeprefix("selfplay.")
    assert [page.name for page in PAGES if re.search(rf"{name}\b", page.read_text())] == [
        "CHANGELOG.md"
    ]
