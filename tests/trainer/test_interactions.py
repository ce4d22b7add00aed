"""Places where two features meet."""

import asyncio
import json
import shutil
import tracemalloc
from dataclasses import replace
from itertools import cycle

import azr
from azr.config.compose import compose
from azr.config.schema import AlgorithmConfig, Config
from azr.prompts.builder import PromptBuilder
from azr.prompts.encoding import Encoder
from azr.prompts.styles import make_style
from azr.rl.advantages import AdvantageEstimator
from azr.runs.report import page
from azr.runs.stored import StoredRun
from azr.tasks.task import Task
from azr.types import Episode, Request
from azr_sandbox import SandboxError
from tests.helpers import ROOT, read_rows, selfplay, write_rows
from tests.learner.batches import episode
from tests.selfplay.test_environment import (
    ALWAYS,
    SEEDS,
    TOKENIZER,
    ChosenReplies,
    play,
    proposal,
    rewards,
)


def test_the_success_filter_leaves_labels_alone():
    failed = replace(episode([1], [2]), solved=False)
    label = Episode.demonstration((1,), (3,), failed.group)
    assert AdvantageEstimator(AlgorithmConfig(min_success=0.1)).filter_groups([failed, label]) == [
        label
    ]


def game(sandbox, *overrides):
    sizes = ["proposer.prompts=1", "proposer.samples=1", "solver.samples=4", "solver.tasks=2"]
    sizes = ["experiment=smoke", "selfplay.kinds=[code_o]", *(f"selfplay.{s}" for s in sizes)]
    config = compose(Config, [*sizes, *overrides])
    prompts = PromptBuilder(
        make_style(config.prompt, Encoder(TOKENIZER, frozenset())), 4096, config.prompt.max_tokens
    )
    environment = selfplay(config, prompts, sandbox)
    for buffer in environment.buffers:
        buffer.add(SEEDS[0])
    return environment


def step(environment, number, expression):
    sampler = ChosenReplies(cycle([proposal(expression)]), ALWAYS)
    return asyncio.run(environment.rollout(sampler, number))


def test_a_rollout_that_ran_ahead_of_a_checkpoint_earns_the_same_when_it_is_made_again(sandbox):
    overrides = ("algorithm.staleness=1", "selfplay.intrinsic.terms=[diversity]")
    first, resumed = game(sandbox, *overrides), game(sandbox, *overrides)
    step(first, 1, "~x * -2")
    ahead = step(first, 2, "-~x")
    resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert rewards(step(resumed, 2, "-~x"), "propose") == rewards(ahead, "propose") == [1.25]
    assert rewards(step(resumed, 3, "~x * -2"), "propose") == [-0.5]


def test_the_copies_of_a_proposal_that_is_not_kept_go_with_it(sandbox):
    overrides = ["selfplay.kinds=[code_o,code_i]", "selfplay.proposer.kinds=[code_o]"]
    for keep, size in (("all", 2), ("sometimes_solved", 1)):
        environment = game(sandbox, *overrides, f"selfplay.buffer.keep={keep}")
        step(environment, 1, "~x")  # never solved
        assert list(map(len, environment.buffers)) == [size, size]


def test_the_papers_recipe_poses_a_repeated_task_once(sandbox):
    rollout, *_ = play(sandbox, "paper", [proposal("-~x")], "selfplay.solver.tasks=9", steps=2)
    posed = [Task(**s["task"]).program for s in rollout.samples if s["role"] == "solve"]
    assert len(posed) == len(set(posed)) == len(SEEDS) + 1


def test_a_fault_while_a_program_is_examined_changes_no_reward_and_is_counted(sandbox):
    class Faulty:
        grade = staticmethod(sandbox.grade)

        def run_script(self, script, limits):
            if "* 0" in script.stdin:
                raise SandboxError("a worker died")
            return sandbox.run_script(script, limits)

    proposals = [proposal("~x * 0 + 1"), proposal("-~x")]
    rollout, _, stored = play(Faulty(), "default", proposals, "selfplay.rewards.trivial=-0.5")
    assert (rewards(rollout, "propose"), stored) == ([0.75], ["-~x"])
    assert rollout.metrics["sandbox/faults"] == 1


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
