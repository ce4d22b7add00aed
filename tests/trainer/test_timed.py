"""`run.minutes`, on a clock that the test moves, and the plan of a dry run."""

import re

import pytest
import yaml

import azr
from azr.cli import main
from azr.config.compose import compose
from azr.config.schema import Config
from azr.learner.network import Network
from azr.runs.stored import StoredRun, seconds_of
from azr.trainer import workload

UPDATE_SECONDS = 50
SMALL = ("experiment=smoke", "eval.limit=2", "selfplay.max_seeds=8", "algorithm.mini_batches=4")
DECAYING = ("learner.schedule.shape=linear", "learner.schedule.warmup_steps=0")


@pytest.fixture
def slow_updates(monkeypatch):
    """Time stands still for the trainer, except that each update takes `UPDATE_SECONDS`."""

    class Clock:
        now = 0.0

        def monotonic(self):
            self.now += 1e-6
            return self.now

    clock, step = Clock(), Network.step

    def slow_step(*arguments):
        clock.now += UPDATE_SECONDS
        step(*arguments)

    monkeypatch.setattr(Network, "step", slow_step)
    for module in ("trainer.clock", "trainer.monitor", "learner.learner"):
        monkeypatch.setattr(f"azr.{module}.time", clock)


def train(folder, minutes, *overrides, **options):
    keys = [*SMALL, *DECAYING, f"run.minutes={minutes}", f"run.dir={folder}", *overrides]
    return azr.train(keys, **options)


def minutes_of(folder):
    return sum(map(seconds_of, StoredRun(folder).metrics())) / 60


@pytest.mark.slow
def test_a_timed_run_ends_in_time_across_a_resume_with_its_schedule_fitted(tmp_path, slow_updates):
    train(tmp_path, 19, callbacks=[lambda step: step.step == 2])
    result = train(tmp_path, 19)
    run = StoredRun(tmp_path)
    assert result.steps == 6 and run.is_finished and "eval/heldout/pass@1" in run.metrics()[-1]
    assert 19 - UPDATE_SECONDS / 60 < minutes_of(tmp_path) <= 19
    rates = [row["learner/lr"] for row in run.metrics()[1:]]
    assert rates == sorted(rates, reverse=True) and rates[-1] < rates[0] / 4

    assert train(tmp_path, 19).steps == 6 and minutes_of(tmp_path) <= 19
    assert train(tmp_path, 23).steps > 6 and 22 < minutes_of(tmp_path) <= 23


@pytest.mark.slow
def test_steps_that_the_user_gives_end_a_timed_run_too(tmp_path, slow_updates):
    assert train(tmp_path, 600, "run.steps=1").steps == 1


@pytest.mark.slow
def test_too_little_time_is_named_and_still_gives_a_model(tmp_path, slow_updates, capsys):
    result = train(tmp_path, 0.01)
    assert result.steps == 1 and result.model_dir.is_dir() and minutes_of(tmp_path) < 1
    assert "leaves no time to train" in capsys.readouterr().err


def test_a_schedule_of_hints_needs_its_own_length():
    with pytest.raises(azr.UserError, match=r"hints\.steps"):
        compose(Config, ["experiment=smoke", "hints.schedule=uniform", "run.minutes=5"])


def plan(capsys, *arguments):
    assert main(["train", "--dry-run", *arguments]) == 0
    out = capsys.readouterr().out
    return out.partition("\nformat:")[0], yaml.safe_load(out)


def test_a_dry_run_opens_with_its_costs_and_what_differs(capsys, tmp_path):
    hostile = "run.dir=" + str(tmp_path / "a\nrun: 1")
    text, config = plan(capsys, "experiment=smoke", "learner.lr=0.5", hostile)
    assert config["learner"]["lr"] == 0.5 and all(line[0] == "#" for line in text.splitlines())
    assert re.search(r"Time: about .* on this machine's .*estimated.*\n# Tokens: .*\n# Disk:", text)
    yours, _, presets = text.partition("by experiment=smoke recipe=default")
    assert "learner.lr=0.5" in yours and "run.steps=4" in presets and "run.seed" not in text


def test_a_named_card_sizes_the_run_and_a_faster_one_takes_more_steps(capsys):
    steps = []
    for card in ("t4", "H100"):
        keys = ("experiment=smoke", "run.minutes=30", "cluster.check_memory=false")
        text, config = plan(capsys, *keys, "selfplay.solver.tasks=100000", "--card", card)
        steps.append(int(re.search(rf"about 30 min on {card.upper()}, for (\d+) steps", text)[1]))
    assert steps[0] < steps[1] and config["model"]["device"] == "cuda"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dry-run", "--card", "h101"], "Did you mean h100"),
        (["--card", "h100"], "needs --dry-run"),
        (["--dry-run", "--card", "h100", "model.device=cpu"], "no effect"),
    ],
)
def test_a_card_that_cannot_count_is_refused(capsys, arguments, message):
    assert main(["train", "experiment=smoke", *arguments]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_that_has_begun_is_planned_from_its_own_steps(capsys, tmp_path):
    keys = ["experiment=smoke", "eval.benchmarks=[]", f"run.dir={tmp_path}"]
    (row,) = azr.train([*keys, "run.steps=1"]).history[1:]
    text, _ = plan(capsys, *keys, "run.steps=11")
    assert "for 10 more steps (measured" in text
    trained = int(re.search(r"([\d,]+) trained", text)[1].replace(",", ""))
    assert trained == pytest.approx(10 * row["learner/trained_tokens"], rel=0.05)


def test_the_estimate_of_tokens_follows_the_sizes():
    small, large = (
        workload.of_step(compose(Config, ["experiment=scale", f"model.device={device}"]))
        for device in ("cpu", "cuda")
    )
    assert 20_000 < small.trained < 33_000  # a real run trained on 26,000 a step
    assert large.trained > 10 * small.trained
