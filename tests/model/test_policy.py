import platform
import re
import subprocess
import sys
from contextlib import ExitStack
from textwrap import dedent

import pytest
import torch
from transformers import AutoModelForCausalLM

from azr.config.schema import ModelConfig
from azr.errors import UserError
from azr.model import hardware
from azr.model.policy import Policy, round_without_bias
from azr.model.vocabulary import Vocabulary
from azr.runs.load_model import find_model
from tests.helpers import SMOKE_MODEL


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_rounding_is_unbiased_and_leaves_exact_values_alone(dtype):
    exact = torch.tensor([1.0, -0.375, 0.0]).expand(20_000, 3)
    generator = torch.Generator().manual_seed(0)
    assert torch.equal(round_without_bias(exact, dtype, generator), exact.to(dtype))
    nudge = torch.finfo(dtype).eps / 16
    rounded = round_without_bias(exact + nudge, dtype, generator).float()
    assert (rounded - exact).mean(0).tolist() == pytest.approx([nudge] * 3, rel=0.1)


def test_an_update_below_the_source_dtypes_resolution_survives_the_export(tmp_path):
    policy = Policy.load(ModelConfig(SMOKE_MODEL, device="cpu", precision="float32")).settle()
    before = policy.model.lm_head.weight.detach().clone()
    policy.model.lm_head.weight.detach().add_(1e-5)
    policy.export(tmp_path)
    exported = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert exported.dtype == torch.bfloat16
    assert exported.lm_head.weight is exported.model.embed_tokens.weight
    assert (exported.lm_head.weight.float() - before).mean().item() == pytest.approx(1e-5, rel=0.1)


@pytest.mark.parametrize(
    ("seconds", "chosen"), [(0.25, torch.bfloat16), (0.95, torch.float32), (8, torch.float32)]
)
def test_bfloat16_is_chosen_only_where_it_is_clearly_faster(monkeypatch, seconds, chosen):
    monkeypatch.setattr(
        hardware, "matmul_seconds", lambda dtype, _: seconds if dtype == torch.bfloat16 else 1
    )
    assert hardware.choose_precision.__wrapped__("auto", torch.device("cpu")) == chosen


@pytest.mark.slow
def test_a_hub_model_is_known_by_its_commit(real_model):
    with ExitStack() as stack:
        assert re.fullmatch("[0-9a-f]{40}", find_model(ModelConfig(real_model), stack).identity)


@pytest.mark.slow
def test_a_hub_revision_is_asked_for(real_model):
    assert Vocabulary.load(ModelConfig(real_model, revision="main")).end_tokens
    with pytest.raises(UserError, match="no such"):
        Vocabulary.load(ModelConfig(real_model, revision="no-such-branch"))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_freed_memory_is_kept_until_it_is_returned():
    """In a process of its own, since what earlier tests left in the heap decides what can go."""
    code = """
        import psutil, torch
        from azr.model import hardware
        hardware.keep_freed_memory()
        torch.ones(50_000_000)
        kept = psutil.Process().memory_info().rss
        hardware.return_freed_memory()
        print(kept - psutil.Process().memory_info().rss)
    """
    assert int(subprocess.check_output([sys.executable, "-c", dedent(code)])) > 150_000_000
