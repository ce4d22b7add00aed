import pytest

from azr.cli import main
from azr.config.validate import refuse_unread_options
from azr.errors import UserError
from tests.helpers import ROOT


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Check options against an environment whose `rollout` is one line."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "option_helper.py").write_text("def of(setup):\n    return setup.options['depth']")

    def check(line, name, given=True):
        file = tmp_path / "own.py"
        file.write_text(f"class Own:\n    def rollout(self, setup):\n        {line}")
        keys = [f"options.{name}"] * given
        refuse_unread_options([name], {"mix.environments": ["selfplay", f"{file}:Own"]}, keys)

    return check


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("setup.options['letters']", "letters"),
        ("'letters' in self.setup.options", "letters"),
        ("setup.options[f'level{1}']", "level1"),
        ("setup.options['level' + '1']", "level1"),
        ("dict(**setup.options)", "anything"),
        ("import option_helper; option_helper.of(setup)", "depth"),
    ],
)
def test_an_option_may_be_read_late_and_in_any_way(check, line, name):
    check(line, name)


@pytest.mark.parametrize(
    ("line", "name", "advice"),
    [
        ("setup.options.get('letters', 4)", "leters", "Did you mean options.letters"),
        ("mine = setup.options; mine['letters']", "leters", "Did you mean options.letters"),
        ("from option_helper import of", "dept", "Did you mean options.depth"),
        ("size = setup.options['letters']", "size", "They read letters"),
        ("pass", "letters", "Leave it out"),
    ],
)
def test_an_option_that_nothing_reads_is_refused(check, line, name, advice):
    with pytest.raises(UserError, match=f"options.{name} is read by no .*{advice}"):
        check(line, name)


def test_a_presets_option_may_be_for_a_kind_that_was_left_out(check):
    check("setup.options['letters']", "depth", given=False)
    with pytest.raises(UserError, match="Did you mean"):
        check("setup.options['letters']", "leters", given=False)


def test_a_typo_stops_the_run_before_it_has_a_folder(tmp_path, capsys):
    run = ["train", "experiment=smoke", f"run.dir={tmp_path / 'run'}", "options.leters=6"]
    assert main([*run, f"selfplay.kinds={ROOT}/examples/sorting_kind.py:Sorting"]) == 2
    assert "Did you mean options.letters?" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
