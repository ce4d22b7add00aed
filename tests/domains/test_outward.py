"""azr's tasks in other tools: as prompts and scores, in TRL, and in verifiers."""

import asyncio
import subprocess
import sys

import pytest

import azr
import azr_sandbox
from azr.cli import main
from azr.tasks.task import Task
from tests.helpers import SMOKE_MODEL, write_rows
from tests.sampler.serving import Mock, transformers_serve

DOUBLE = Task("def f(x):\n    return x * 2", ("21",), ("42",))
TEMPLATE = "{% for m in messages %}{{ m['content'] }}\n{% endfor %}"


@pytest.mark.parametrize(
    ("style", "right", "wrong"),
    [
        ("direct", "So:\n```output\n42\n```", "```output\n42.5\n```"),
        ("think", "<think>21 * 2</think> <answer>42</answer> and more", "```output\n42\n```"),
        ("plain", " 42\nassert f(1) == 2", " 4\n2"),
    ],
)
def test_a_raw_reply_is_read_as_its_style_asks(style, right, wrong, sandbox, tmp_path):
    file = write_rows(tmp_path / "tasks.jsonl", [DOUBLE.to_row("code_o")])
    (row,) = azr.TaskSet(file, style).prompts()
    assert "x * 2" in str(row["prompt"]) and "42" not in str(row["prompt"])
    assert isinstance(row["prompt"], str) == (style == "plain")
    scorer = azr.TaskSet(sandbox=sandbox)
    assert [scorer.score(row, reply) for reply in (right, wrong, "")] == [1, 0, 0]


def test_a_mistake_is_named(tmp_path):
    with pytest.raises(azr.UserError, match="no run or seed file"):
        azr.TaskSet(tmp_path / "nothing").prompts()
    with pytest.raises(azr.UserError, match="Name its class"):
        azr.TaskSet(write_rows(tmp_path / "a.jsonl", [DOUBLE.to_row("mine")])).prompts()
    with pytest.raises(azr.UserError, match="has no output"):
        azr.TaskSet(
            write_rows(tmp_path / "b.jsonl", [{"program": DOUBLE.program, "input": "1"}])
        ).prompts()


def test_it_needs_no_torch():
    code = "import sys, azr; t = azr.TaskSet('seeds/generator'); t.score(t.prompts()[0], 'x')"
    code = code.replace("seeds/generator", f"{SMOKE_MODEL}/../../seeds/generator")
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("style", ["direct", "plain"])
def test_trl_trains_on_shared_tasks_with_our_rewards(style, sandbox, smoke_run, tmp_path):
    trl = pytest.importorskip("trl")
    from datasets import Dataset
    from transformers import AutoTokenizer

    output = tmp_path / "tasks"
    assert (
        main(["share", str(smoke_run), "buffers", "--output", str(output), "--style", style]) == 0
    )
    dataset = Dataset.from_parquet(str(output / "train.parquet"), cache_dir=str(tmp_path))
    tokenizer = AutoTokenizer.from_pretrained(SMOKE_MODEL, chat_template=TEMPLATE)
    tasks, seen = azr.TaskSet(sandbox=sandbox), []

    def ours(completions, task_id, kind, **_):
        rows = {
            (row["task_id"], row["kind"]): row for row in azr.TaskSet(smoke_run, style).prompts()
        }
        texts = map(azr_sandbox.rewards.text_of, completions)
        seen.append(
            [
                tasks.score(rows[id, k], text)
                for id, k, text in zip(task_id, kind, texts, strict=True)
            ]
        )
        return seen[-1]

    settings = trl.GRPOConfig(
        output_dir=tmp_path / "trl",
        max_steps=3,
        per_device_train_batch_size=32,
        num_generations=4,
        max_completion_length=16,
        temperature=0.7,
        use_cpu=True,
        bf16=False,
        report_to=[],
        logging_steps=1,
        save_strategy="no",
        gradient_checkpointing=False,
    )
    reward = tasks.trl_reward if style == "plain" else azr_sandbox.trl_reward
    trainer = trl.GRPOTrainer(
        SMOKE_MODEL, [reward, ours], settings, dataset, processing_class=tokenizer
    )
    trainer.train()
    logs = trainer.state.log_history[:3]
    assert [log["rewards/trl_reward/mean"] for log in logs] == pytest.approx(
        [sum(s) / 32 for s in seen]
    )
    if style == "plain":  # the only style in which this small model is ever right
        assert any(log["grad_norm"] > 0 and log["reward"] > 0 for log in logs)
    else:
        right = [[{"content": f"```output\n{outputs[0]}\n```"}] for outputs in dataset["outputs"]]
        columns = dataset.to_dict()
        assert reward(right, **columns) == tasks.trl_reward(right, **columns)
        assert sum(reward(right, **columns)) >= columns["kind"].count("code_o") > 0


@pytest.fixture(scope="module")
def smoke_run(tmp_path_factory):
    settings = ["experiment=smoke", "run.steps=1", "eval.benchmarks=[]", "selfplay.max_seeds=24"]
    return azr.train([*settings, f"run.dir={tmp_path_factory.mktemp('run')}"]).run_dir


def play(url, model, *overrides):
    """One episode, loaded by its id as verifiers' own commands do."""
    pytest.importorskip("verifiers")
    from verifiers.v1.clients import EvalClientConfig, ModelContext
    from verifiers.v1.types import Sampling
    from verifiers.v1.utils.loaders import load_environment, resolve_env_config

    settings = {
        "taskset": {"id": "azr-selfplay"},
        "overrides": ["selfplay.max_seeds=4", *overrides],
    }
    environment = load_environment(resolve_env_config(settings))
    client = EvalClientConfig(base_url=url, api_key_var="NO_KEY")

    async def episode():
        async with environment.serving():
            context = ModelContext(model, client, Sampling(max_tokens=24))
            return await environment.run_episode(next(iter(environment.taskset)), context)

    played = asyncio.run(episode())
    assert played.ok, played.errors
    return [[t for t in played.traces if t.agent.name == role] for role in ("proposer", "solver")]


@pytest.mark.slow
@pytest.mark.parametrize("key", ["selfplay.labels.weight", "selfplay.proposer.imitation"])
def test_verifiers_refuses_a_key_that_only_a_trainer_can_follow(key):
    with pytest.raises(azr.UserError, match=f"{key} has no effect"):
        play("http://127.0.0.1:1/v1", "m", f"{key}=2")


@pytest.mark.slow
def test_verifiers_gives_both_roles_our_rewards(sandbox):
    program = "def f(x):\n    return [x, x + 100, 3]"
    answers = iter(
        ["```output\n[4, 104, 3]\n```", "```output\n[]\n```", "[4]", "```output\n0\n```"]
    )

    def say(body):
        if "invent one new puzzle" in body["messages"][-1]["content"]:
            return f"```python\n{program}\n```\n```input\nf(4)\n```"
        return next(answers)

    with Mock(say) as server:
        (proposer,), solvers = play(server.url, "m", "selfplay.kinds=[code_o]")
    assert proposer.reward == 0.75 and [trace.reward for trace in solvers] == [1, -0.5, -0.5, -0.5]
    tasks = azr.TaskSet(sandbox=sandbox)
    row = tasks.row("code_o", Task(program, ("4",), ("[4, 104, 3]",)))
    assert server.answered[-1]["messages"] == row["prompt"]
    assert [t.metrics["correct"] for t in solvers] == [
        tasks.score(row, t.last_reply) for t in solvers
    ]


@pytest.mark.slow
def test_verifiers_plays_it_against_a_served_model(real_model):
    with transformers_serve(real_model) as url:
        proposers, solvers = play(
            url, real_model, "selfplay.kinds=[sql_rows]", "selfplay.solver.samples=2"
        )
    assert len(proposers) == 1 and len(solvers) == 2
    for trace in (*proposers, *solvers):
        assert trace.last_reply and (trace.reward == -1 if trace.is_truncated else trace.rewards)
