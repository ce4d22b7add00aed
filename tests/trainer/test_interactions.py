"""Places where two features meet."""

import shutil
import tracemalloc
from dataclasses import replace

import azr
from azr.config.schema import AlgorithmConfig
from azr.rl.advantages import AdvantageEstimator
from azr.runs.report import page
from azr.runs.stored import StoredRun
from azr.types import Episode, Request
from tests.helpers import ROOT, read_rows, write_rows
from tests.learner.batches import episode
from tests.selfplay.playing import SEED, Game, Watched


def test_the_success_filter_leaves_labels_alone():
    failed = replace(episode([1], [2]), solved=False)
    label = Episode.demonstration((1,), (3,), failed.group)
    assert AdvantageEstimator(AlgorithmConfig(min_success=0.1)).filter_groups([failed, label]) == [
        label
    ]


def test_the_copies_of_a_proposal_that_is_not_kept_go_with_it(sandbox):
    for keep, size in (("all", 2), ("sometimes_solved", 1)):
        overrides = ("selfplay.kinds=[code_o,code_i]", f"selfplay.buffer.keep={keep}")
        game = Game(sandbox, *overrides, programs=[program("~x")], answer=" oops(\n")
        game.step()
        assert [len(game.stored(kind)) for kind in ("code_o", "code_i")] == [size, size]


def test_the_papers_recipe_poses_a_repeated_task_once(sandbox):
    game = Game(sandbox, "recipe=paper", "selfplay.solver.tasks=9", programs=[program("-~x")] * 2)
    game.step()
    posed = sorted(answer["task"]["program"] for answer in game.step().answers)
    assert posed == [program("-~x"), SEED.program]


def test_a_fault_while_a_program_is_examined_changes_no_reward_and_is_counted(sandbox):
    faulty = Watched(sandbox, lambda name, arguments: name == "study" and "* 0" in arguments)
    game = Game(faulty, programs=[program("~x * 0 + 1"), program("-~x")])
    step = game.step()
    assert [proposal["reward"] for proposal in step.proposals] == [None, 1]
    assert [row["snippet"] for row in game.stored("code_o")[1:]] == [program("-~x")]
    assert step.metrics["sandbox/faults"] == 1


def program(expression):
    return f"def f(x):\n    return {expression}"


class Hot(azr.Environment):
    def __init__(self, setup):
        self.prompt = setup.request("def f(", 1, 1, "").prompt

    async def rollout(self, sampler, step):
        request = Request(self.prompt, 6, 6, step, temperature=2.0)
        replies = enumerate(await sampler.submit(request))
        return azr.Rollout([Episode.from_reply(self.prompt, r, n, "all") for n, r in replies])


def test_an_episode_is_learned_at_its_own_temperature(tmp_path):
    overrides = ["experiment=smoke", "run.steps=1", "eval.benchmarks=[]", f"run.dir={tmp_path}"]
    azr.train([*overrides, f"mix.environments=['{__file__}:Hot']"])
    assert read_rows(tmp_path / "metrics.jsonl")[-1]["learner/logprob_gap"] < 1e-4


def test_a_supervised_warm_up_does_not_use_up_the_critics(tmp_path):
    rows = write_rows(tmp_path / "rows.jsonl", [{"question": "1 + 1?", "answer": "2"}])
    overrides = ["experiment=smoke", "run.steps=3", "eval.benchmarks=[]", "algorithm.estimator=gae"]
    overrides += ["mix.environments=[dataset]", "mix.warmup_steps=1", "critic.warmup_steps=1"]
    overrides += ["algorithm.entropy_bonus=0.001"]  # a gradient even where all rewards are equal
    overrides += [
        f"{part}.{key}"
        for part in ("dataset", "supervised")
        for key in (f"path={rows}", "prompts=1")
    ]
    azr.train(
        [*overrides, "dataset.max_tokens=4", "dataset.grader=exact", f"run.dir={tmp_path / 'run'}"]
    )
    steps = read_rows(tmp_path / "run/metrics.jsonl")[1:]
    learners = [[f"{name}/grad_norm" in row for name in ("learner", "critic")] for row in steps]
    assert learners == [[True, False], [False, True], [True, True]]


def test_a_report_holds_in_memory_only_the_tasks_that_it_shows(tmp_path, monkeypatch):
    run = shutil.copytree(ROOT / "tests/releases/0.1.0", tmp_path / "run")
    task = read_rows(run / "tasks.jsonl")[0]
    write_rows(run / "tasks.jsonl", [task] * 20_000)
    monkeypatch.setattr(page, "_MAX_TASKS", 100)
    tracemalloc.start()
    described = page.describe(StoredRun(run))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (described["all_tasks"], len(described["tasks"])) == (20_000, 100)
    assert peak < (run / "tasks.jsonl").stat().st_size / 2
