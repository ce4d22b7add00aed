import pytest
import torch
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from azr.model.norms import use_fused_norms


@pytest.mark.parametrize("shape", [(5, 16), (2, 3, 16)])
@pytest.mark.parametrize(("is_narrow", "tolerance"), [(False, 1e-5), (True, 3e-2)])
def test_the_norm_and_its_gradients_are_transformers_own(shape, is_narrow, tolerance):
    generator = torch.Generator().manual_seed(0)
    states, upstream = (torch.randn(shape, generator=generator) + 1 for _ in range(2))
    norm = LlamaRMSNorm(16)
    norm.weight.data = torch.randn(16, generator=generator)

    def results():
        with torch.autocast("cpu", enabled=is_narrow):
            output = norm(states.requires_grad_()).float()
        return output, *torch.autograd.grad(output, (states, norm.weight), upstream)

    plain = results()
    use_fused_norms(norm, torch.device("cpu"))
    assert "forward" in vars(norm)
    torch.testing.assert_close(results(), plain, rtol=tolerance, atol=tolerance)
