import json
from pathlib import Path

import pytest
from transformers import AutoTokenizer

import azr
from azr.cli import main
from azr.cli.doctor.tokenizer import examine_tokenizer
from azr.cli.doctor.trial import _replies
from azr.config.compose import compose
from azr.config.schema import Config
from tests.helpers import SMOKE_MODEL
from tests.stand_ins import stand_in_for_cuda
from tests.tiny import tiny_folder, tiny_policy


def doctor(capsys, *overrides):
    return main(["doctor", "experiment=smoke", *overrides]), capsys.readouterr().out


@pytest.mark.slow
def test_a_sound_setup_passes_and_leaves_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    status, said = doctor(capsys)
    assert status == 0 and "This will train" in said and not list(tmp_path.iterdir())
    assert all(
        word in said for word in ("sandbox", "GiB are needed", "% valid", "% right", "a step")
    )
    assert "ok   cycle" in said and "ok   kernels    The plain ones" in said


@pytest.mark.slow
def test_it_names_the_fast_parts_and_those_that_fell_back(tmp_path, monkeypatch, capsys):
    stand_in_for_cuda(monkeypatch)
    monkeypatch.setattr("azr.model.policy.choose_kernels", lambda *_: "cuda")
    monkeypatch.setattr("azr.sampler.paged.attention.triton_kernel", lambda _, query, *__: query)
    small = ["selfplay.kinds=[code_o]", "learner.micro_batch_tokens=256", f"run.dir={tmp_path}/run"]
    status, said = doctor(capsys, *small)
    assert status == 0 and "CUDA graphs for the decoding step" in said
    assert "warn kernels    Attention in decoding fell back from Triton" in said


@pytest.mark.slow
def test_weights_that_do_not_reach_the_sampler_fail_the_cycle(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("azr.sampler.torch_engine.TorchEngine.receive", lambda *_: None)
    monkeypatch.setattr("azr.cli.doctor.local_gpus", lambda: [24.0])
    small = ["selfplay.kinds=[code_o]", "selfplay.proposer.prompts=1", f"run.dir={tmp_path}/run"]
    status, said = doctor(capsys, "cluster.transfer=files", *small)
    report = said.split("```")[1]
    assert status == 2 and "did not arrive" in report
    assert all(f"{stage}: ok" in report for stage in ("sample", "sleep", "publish and wake"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "remedy"),
    [
        ("selfplay.proposer.max_tokens=3", "selfplay.proposer.max_tokens=6"),
        ("selfplay.seeds=nowhere.jsonl", "no seed file"),
        ("model.path=/nowhere", "no such folder"),
    ],
)
def test_what_will_not_train_fails_with_its_remedy(tmp_path, capsys, override, remedy):
    status, said = doctor(capsys, override, f"run.dir={tmp_path}/run")
    assert status == 2 and "FAIL" in said and remedy in said


def test_the_estimate_of_a_step_counts_the_replies_that_its_objectives_need():
    def replies(*overrides):
        sizes = ["experiment=quick", "selfplay.proposer.prompts=2", "selfplay.solver.tasks=10"]
        return _replies(compose(Config, [*sizes, *overrides]))

    assert replies("recipe=imitation") == 16 + 3 * 10  # one kind's proposals, and the labels
    assert replies() == 16 + 3 * 10 * (4 + 1)
    assert replies("recipe=paper") == 3 * (2 + 8 + 10)  # half of the proposals get 8 estimates


@pytest.mark.slow
def test_proposals_that_need_no_reward_still_count_as_valid(tmp_path, capsys):
    small = ["selfplay.kinds=[code_o]", "selfplay.buffer.max_per_shape=null"]
    status, said = doctor(capsys, "recipe=imitation", *small, f"run.dir={tmp_path}/run")
    assert status == 0 and "16 proposals" in said and "answers" not in said


def traps(model, *overrides):
    config = compose(Config, [f"model.path={model}", "prompt.style=think", *overrides])
    return " ".join(f.text for f in examine_tokenizer(config) if f.level != "ok")


def test_each_tokenizer_trap_is_caught_and_its_remedy_works(tmp_path):
    assert "no chat template" in traps(SMOKE_MODEL) and not traps(SMOKE_MODEL, "prompt.chat=false")

    tokenizer = AutoTokenizer.from_pretrained(SMOKE_MODEL)
    tokenizer.add_tokens(["<|turn|>", "<think>", "</think>"], special_tokens=True)
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}<|turn|>{% endfor %}"
    tokenizer.save_pretrained(tmp_path)
    model = tiny_policy()[1]
    model.save_pretrained(tmp_path)
    assert "'model.end_tokens=<|turn|>'" in traps(tmp_path)
    assert not traps(tmp_path, "model.end_tokens=<|turn|>")

    model.lm_head.weight.data[769:771] = 0.01
    model.save_pretrained(tmp_path)
    assert "look untrained" in traps(tmp_path, "model.end_tokens=<|turn|>")


def test_a_models_own_code_runs_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "m"))
    model, mark = Path(tiny_folder(tmp_path / "model")), tmp_path / "ran"
    (model / "own.py").write_text(
        f"open({str(mark)!r}, 'w').close()\n"
        "from transformers import LlamaConfig, LlamaForCausalLM\n"
        "class Config(LlamaConfig):\n    model_type = 'own'\n"
        "class Model(LlamaForCausalLM):\n    config_class = Config\n"
    )
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    settings = json.loads((model / "config.json").read_text())
    settings |= {"model_type": "own", "auto_map": classes}
    (model / "config.json").write_text(json.dumps(settings))
    run = ["experiment=sft", f"model.path={model}", "run.steps=1", "supervised.prompts=1"]
    run += ["eval.benchmarks=[]", f"run.dir={tmp_path / 'run'}"]
    with pytest.raises(azr.UserError, match=r"model\.trust_remote_code=true"):
        azr.train(run)
    assert not mark.exists()
    assert (azr.train([*run, "model.trust_remote_code=true"]).model_dir / "own.py").exists()
    # The run's stored config does not speak for whoever opens it.
    checkpoint = tmp_path / "run/checkpoints/step-000001"
    assert main(["share", str(checkpoint), "model", "--output", str(tmp_path / "out")]) == 2
