"""The real `flex_attention` and the real compiled head, as far as a CPU can run them."""

import pytest
import torch
from torch.nn.attention import flex_attention as flex

from azr.learner import head
from azr.learner.learner import Learner
from azr.model import tree_attention
from azr.model.attention import LayerShape, LayerSpec
from azr.model.tree_attention import TreeAttention
from tests.learner.batches import config_for, gradient_of_update, plain_gradient, uneven_batch
from tests.tiny import tiny_policy


@pytest.fixture(autouse=True)
def fresh_compiler():
    yield
    tree_attention._compiled_flex.cache_clear()
    head._compiled_kernels.cache_clear()
    torch.compiler.reset()


@pytest.mark.slow
def test_the_traced_kernels_give_the_plain_gradient(monkeypatch):
    """They are traced as on CUDA, and then run unfused, since a CPU has no fused backward pass."""
    compile = torch.compile
    monkeypatch.setattr(torch, "compile", lambda f, **how: compile(f, **how, backend="aot_eager"))
    monkeypatch.setattr(flex, "_validate_device", lambda *_: None)
    policy, plain = tiny_policy("gemma2", kernels="cuda")
    learner = Learner(config_for(micro_batch_tokens=256, activation_checkpointing=True), policy)
    with torch.compiler.set_stance("fail_on_recompile"):  # training runs only what was tried
        actual = gradient_of_update(learner, *uneven_batch())
    expected = plain_gradient(plain, *uneven_batch(), 0.001)
    assert (actual - expected).norm() < 1e-5 * expected.norm()
    assert set(learner.fast_parts().values()) == {"flex_attention", "torch.compile"}


@pytest.mark.slow
@pytest.mark.nightly
def test_the_fused_kernels_pass_their_trials():
    """Only the fused forward pass skips blocks, and so shows whether the block mask is right."""
    policy, _ = tiny_policy("gemma2", kernels="cuda")
    attention, scores = TreeAttention("attention", policy), head.PolicyHead(policy, True)
    specs = [LayerSpec(0, 0.25), LayerSpec(0, 0.25, 300, 5.0)]
    attention.start([LayerShape(x, 6, 2, 16, torch.float32) for x in specs], 2048, False)
    scores.try_kernels(2048)
    assert (attention.part.status, scores.part.status) == ("flex_attention", "torch.compile")
