import pytest
import torch

from espnet2_realtse.models import build_extractor
from espnet2_realtse.training.graphs import Extraction, Replayed

CONF = {"channels": 16, "hidden": 16, "passes": 2, "sru_layers": 1, "lookahead_units": 8}
CUE = {"conditioner": {"encoder": {"architecture": "small"}}}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_replayed_step_follows_new_inputs_and_weights():
    torch.manual_seed(0)
    model = build_extractor("swiftnet", CONF | CUE, "test").cuda().train()
    plain = Extraction(model, "bfloat16")
    replayed = Replayed(plain)
    for samples in (4000, 4000, 3000):
        inputs = *torch.randn(2, 2, samples, device="cuda"), torch.full((2,), samples, device="cuda")
        results = []
        for extract in (replayed, plain):
            with torch.autocast("cuda", enabled=False):  # as in ESPnet's loop
                estimate, _ = extract(*inputs)
            gradients = torch.autograd.grad(estimate.square().sum(), list(model.parameters()))
            results.append((estimate.detach().clone(), torch.cat([part.flatten() for part in gradients])))
        for ours, expected in zip(*results, strict=True):
            assert (ours - expected).norm() < 0.02 * expected.norm()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.add_(0.05 * torch.randn_like(parameter))
