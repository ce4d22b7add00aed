"""Launches in the keys of verl and of the reference implementation."""

import pyarrow
import pyarrow.parquet
import pytest
import yaml

import azr
from azr.cli import main
from azr.config.validate import options
from azr.trainer.launch import checked_config, resolve
from tests.envs.tools.serving import retriever
from tests.helpers import SMOKE_MODEL, read_rows, shared, write_rows
from tests.tiny import TOKENIZER, tiny_folder

ARR = "actor_rollout_ref"


def resolved(overrides, file=None):
    return {key: value for key, _, value in options(resolve(overrides, None, file)[0])}


def assert_holds(values, expected):
    assert {key: values[key] for key in expected} == expected


def reference_arguments():
    return shared("launch/azr-coder3b.args").read_text().split()


def test_the_references_launch_is_that_run():
    expected = yaml.safe_load("""
        model.path: Qwen/Qwen2.5-Coder-3B
        prompt.style: think
        prompt.chat: false
        prompt.max_tokens: 5600
        mix.environments: [selfplay]
        selfplay.kinds: [code_i, code_o, code_f]
        selfplay.seeds: [data/3b_coder_seed_io.jsonl, data/3b_coder_code_f_seed_io.jsonl]
        selfplay.proposer.prompts: 64
        selfplay.proposer.samples: 1
        selfplay.solver.samples: 1
        selfplay.solver.estimates: 8
        selfplay.solver.max_tokens: 8096
        selfplay.composite.chance: 0
        selfplay.intrinsic.terms: []
        algorithm.estimator: reinforce_plus_plus
        algorithm.mini_batches: 1
        algorithm.kl.loss_coef: 0
        algorithm.kl.reward_coef: 0
        learner.lr: 1.0e-6
        learner.sequence_parallel: 2
        sampler.name: vllm
        sampler.tensor_parallel: 2
        cluster.devices_per_node: 2
        track.to: [wandb]
        eval.every: 10
        eval.at_start: false
        run.steps: 960
    """)
    assert_holds(resolved(reference_arguments()), expected)


def test_the_verl_config_is_that_run():
    expected = yaml.safe_load("""
        model.path: example/grpo-earlier
        mix.environments: [dataset]
        dataset.prompts: 256
        dataset.samples: 4
        dataset.max_tokens: 3072
        dataset.overlong: drop
        algorithm.estimator: grpo_neg
        algorithm.mini_batches: 2
        algorithm.dual_clip: 3
        algorithm.entropy_bonus: 0
        algorithm.kl.loss_coef: 0.001
        algorithm.kl.reward_coef: 0
        algorithm.kl.reference: example/grpo-reference
        learner.weight_decay: 0.01
        sampler.tensor_parallel: 4
        run.steps: 2000
        run.dir: checkpoints/grpo-example
    """)
    assert_holds(resolved([], str(shared("launch/verl-grpo.yaml"))), expected)


def test_a_dry_run_says_how_each_key_was_taken_and_only_warns(capsys):
    assert (
        main(
            [
                "train",
                "--dry-run",
                *reference_arguments(),
                "model.path=./absent",
                "cluster.devices_per_node=64",
            ]
        )
        == 0
    )
    lines = capsys.readouterr().err.splitlines()
    assert {a.partition("=")[0].lstrip("+") for a in reference_arguments()} <= {
        line.partition("=")[0] for line in lines
    }
    warnings = "".join(line for line in lines if line.startswith("Warning"))
    assert all(cause in warnings for cause in ("test_answer.parquet", "GPU(s)", "./absent"))


GRC, DSS = "azr.reward.generation_reward_config", "azr.data_selection_strategy"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            [
                f"{GRC}.halstead_reward.enabled=True",
                f"{GRC}.halstead_reward.coef=0.3",
                f"{GRC}.remove_print=True",
            ],
            {
                "selfplay.intrinsic.terms": ["halstead"],
                "selfplay.intrinsic.coefs": [0.3],
                "selfplay.proposer.remove": ["prints"],
            },
        ),
        (
            [f"{DSS}.composite_start_step=5", f"{DSS}.composite_function_n_max=2", f"{DSS}.io_n=3"],
            {
                "selfplay.composite.chance": 0.5,
                "selfplay.composite.max_parts": 2,
                "selfplay.proposer.examples": 3,
            },
        ),
        (
            ["azr.seed_dataset=null", "data.train_batch_size=8", "azr.train_propose=False"],
            {"selfplay.seeds": [], "selfplay.model_seeds": 32, "selfplay.proposer.weight": 0},
        ),
        (
            [
                "data.train_files=a b.parquet",
                "algorithm.adv_estimator=grpo",
                "algorithm.norm_adv_by_std_in_grpo=False",
            ],
            {"dataset.path": ["a b.parquet"], "algorithm.estimator": "dr_grpo"},
        ),
        (
            [
                "data.train_files=x",
                "critic.optim.lr=3e-5",
                "algorithm.use_kl_in_reward=True",
                "algorithm.kl_ctrl.type=adaptive",
            ],
            {"critic.lr": 3e-5, "algorithm.kl.reward_coef": 0.001, "algorithm.kl.target": 0.1},
        ),
        (["learner.lr=0.5", f"{ARR}.actor.optim.lr=0.1"], {"learner.lr": 0.5}),
        (["trainer.project_name='${nowhere}'"], {"track.project": "${nowhere}"}),
    ],
)
def test_translations(overrides, expected):
    assert_holds(resolved(overrides), expected)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (f"{ARR}.rollout.top_k=50", "top_k=50 is not supported"),
        ("reward_model.enable=True", "no reward model"),
        ("data.truncation=left", "never cuts a prompt"),
        ("data.train_batch_sise=8", "Did you mean data.train_batch_size"),
        ("trainer.save_freq=often", "save_freq=often"),
        ("trainer.hf_token=hf_secret", "^trainer.hf_token is not supported: set HF_TOKEN"),
    ],
)
def test_what_would_change_the_result_is_refused(override, message):
    with pytest.raises(azr.UserError, match=message):
        resolve([override])


def parquet(path, rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


ONE_CPU = [f"{ARR}.rollout.name=hf", "trainer.n_gpus_per_node=1", "trainer.total_training_steps=1"]


@pytest.mark.slow
def test_the_references_launch_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "offline")
    task = {"problem": "def f(x):\n    return x", "prompt": [{"role": "user", "content": "theirs"}]}
    rows = [
        task
        | {
            "data_source": f"cruxeval_{k}",
            "extra_info": {"metric": f"pred_code_{k}", "input": "1", "output": "1"},
        }
        for k in "io"
    ]
    run = azr.train(
        [
            *reference_arguments(),
            *ONE_CPU,
            *(f"{ARR}.model.path={SMOKE_MODEL}", f"{ARR}.actor.ulysses_sequence_parallel_size=1"),
            *("data.train_batch_size=2", "data.max_response_length=8"),
            f"data.val_files={parquet(tmp_path / 'val.parquet', rows)}",
            f"azr.seed_dataset={shared('data/reference-seeds/3b_coder_seed_io.jsonl')}",
            f"azr.code_f_seed_dataset={shared('data/reference-seeds/3b_coder_code_f_seed_io.jsonl')}",
        ]
    )
    assert list(run.after["val"]["kinds"]) == ["cruxeval_i", "cruxeval_o"]
    assert read_rows(run.run_dir / "metrics.jsonl")[1]["sampler/generated_tokens"] > 0


@pytest.mark.slow
def test_the_verl_config_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setattr(
        TOKENIZER, "chat_template", "{% for m in messages %}{{ m.content }}\n{% endfor %}"
    )
    model, reference = (tiny_folder(tmp_path / str(r), initializer_range=r) for r in (0.1, 0.2))
    row = {"prompt": [{"role": "user", "content": "1 + 1?"}], "reward_model": {"ground_truth": "2"}}
    data = write_rows(tmp_path / "rows.jsonl", [row] * 2)
    run = azr.train(
        [
            *ONE_CPU,
            *(
                f"trainer.resume_from_hf.actor_hf_repo_id={model}",
                f"{ARR}.ref.ref_model_path={reference}",
            ),
            *(f"data.train_files={data}", f"data.val_files={data}", "data.max_response_length=8"),
            *("data.train_batch_size=2", f"{ARR}.actor.ppo_mini_batch_size=1"),
        ],
        from_file=str(shared("launch/verl-grpo.yaml")),
    )
    step = read_rows(run.run_dir / "metrics.jsonl")[1]
    assert step["learner/kl"] > 0 and step["learner/grad_norm"] > 0


def test_search_r1s_config_passes_a_dry_run_and_maps_its_search_keys():
    file = str(shared("launch/search-r1.yaml"))
    assert resolve([], from_file=file)[0].tools.use == []
    keys = ["do_search=true", "max_turns=4", "reward_model.structure_format_score=0.2"]
    tools = checked_config([*keys, f"{ARR}.model.path={SMOKE_MODEL}"], None, file, True).tools
    assert (tools.use, tools.turns, tools.reply_tokens) == (["search"], 4, 512)
    assert (tools.search.topk, tools.shaping.structure, tools.context_tokens) == (3, 0.2, 5120)


@pytest.mark.slow
@pytest.mark.parametrize("searches", [False, True])
def test_search_r1s_config_trains(tmp_path, monkeypatch, searches):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setattr(
        TOKENIZER, "chat_template", "{% for m in messages %}{{ m.content }}\n{% endfor %}"
    )
    row = {
        "prompt": [{"role": "user", "content": "<search>?"}],
        "reward_model": {"ground_truth": {"target": ["Lima"]}},
        "solution": "<search>Peru</search><answer>Lima</answer>",
    }
    data = parquet(tmp_path / "rows.parquet", [row] * 2)
    taught = azr.train(
        [
            *("experiment=sft", f"model.path={tiny_folder(tmp_path / 'tiny')}", "prompt.chat=true"),
            *(f"supervised.path={data}", "supervised.prompts=1", "eval.benchmarks=[]"),
            *("learner.lr=1e-2", "run.steps=60", "run.checkpoint_every=0"),
        ]
    )
    with retriever(write_rows(tmp_path / "corpus.jsonl", [{"contents": "Peru\nLima"}])) as url:
        search = ["do_search=true", f"{ARR}.actor.state_masking=true", f"retriever.url={url}"]
        run = azr.train(
            [
                *(*ONE_CPU, f"{ARR}.model.path={taught.model_dir}", *search * searches),
                *(f"data.train_files={data}", f"data.val_files={data}"),
                *("data.max_response_length=40", "data.train_batch_size=2"),
            ],
            from_file=str(shared("launch/search-r1.yaml")),
        )
    step = read_rows(run.run_dir / "metrics.jsonl")[1]
    assert step["learner/grad_norm"] > 0 and (step.get("tools/calls", 0) > 0) == searches
