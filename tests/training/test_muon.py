import copy

import pytest
import torch
from torch import nn

from espnet2_realtse.layers.sru import SruLayer
from espnet2_realtse.training.muon import Muon, orthogonalise


def descend(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        sum((weight * 3).cos().sum() for weight in model.parameters()).backward()
        optimizer.step()


def test_singular_values_end_near_one():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalise(torch.randn(3, 40, 10) * torch.logspace(0, 1, 10)))
    assert values.min() > 0.6 and values.max() < 1.25


def test_a_matrix_moves_as_in_torchs_muon_and_a_bias_as_in_adamw():
    torch.manual_seed(0)
    ours = nn.Linear(12, 20)
    start, matrix, bias = (copy.deepcopy(ours) for _ in range(3))
    descend(ours, Muon(ours, lr=0.01), 3)
    descend(matrix, torch.optim.Muon([matrix.weight], 0.01, 0.01, adjust_lr_fn="match_rms_adamw"), 1)
    descend(bias, torch.optim.AdamW(bias.parameters(), 0.01, (0.9, 0.98)), 3)
    torch.testing.assert_close(ours.bias, bias.bias)
    moved = copy.deepcopy(start)
    descend(moved, Muon(moved, lr=0.01), 1)
    # torch's iteration runs in bfloat16.
    assert (moved.weight - matrix.weight).norm() < 0.05 * (matrix.weight - start.weight).norm()


def test_the_innermost_factor_scales_a_modules_rate():
    torch.manual_seed(0)
    model = nn.ModuleList([nn.Linear(8, 8), nn.ModuleList([nn.Linear(8, 8), nn.Linear(8, 8)])])
    alone = copy.deepcopy(model)
    descend(model, Muon(model, lr=0.01, lr_factors={"1": 4, "1.1": 0.5}), 2)
    for part, rate in [(alone[0], 0.01), (alone[1][0], 0.04), (alone[1][1], 0.005)]:
        descend(part, Muon(part, lr=rate), 2)
    torch.testing.assert_close(model.state_dict(), alone.state_dict())


@pytest.mark.parametrize(
    ("factors", "cause"),
    [({"decodr": 2}, "'decodr' names no module; did you mean 'decoder'"), ({"decoder": -1}, "0 or more")],
)
def test_a_wrong_factor_is_refused(factors, cause):
    with pytest.raises(ValueError, match=cause):
        Muon(nn.ModuleDict({"decoder": nn.Linear(8, 8)}), lr_factors=factors)


def test_a_resumed_run_equals_an_unbroken_one():
    torch.manual_seed(0)
    model = nn.ModuleList([nn.Conv1d(8, 8, 2), nn.Linear(16, 8), nn.Linear(16, 8), SruLayer(2, 8, 2, 2)])
    optimizer = Muon(model)
    descend(model, optimizer, 2)
    resumed = copy.deepcopy(model)
    resumed_optimizer = Muon(resumed)
    resumed_optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    descend(model, optimizer, 2)
    descend(resumed, resumed_optimizer, 2)
    torch.testing.assert_close(model.state_dict(), resumed.state_dict(), rtol=0, atol=0)
