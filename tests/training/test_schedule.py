import math

import pytest
import torch

from espnet2_realtse.training.average import MovingAverage
from espnet2_realtse.training.schedule import Budget, WarmupCosine


def test_the_rate_rises_to_the_optimisers_and_falls_once():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1e-4)
    budget = Budget(max_steps=103, max_seconds=math.inf, device=torch.device("cpu"))
    scheduler = WarmupCosine(optimizer, warmup_steps=4, final_factor=0.1)
    scheduler.progress = lambda: budget.progress
    rates = []
    for _ in range(110):
        rates.append(optimizer.param_groups[0]["lr"])
        budget.tick(steps=1)
        scheduler.step()
    assert rates[:4] == pytest.approx([2.5e-5, 5e-5, 7.5e-5, 1e-4])
    assert rates[3:] == sorted(rates[3:], reverse=True)
    assert rates[28] == pytest.approx(1e-5 + 9e-5 * (1 + math.sqrt(0.5)) / 2)
    assert rates[103:] == pytest.approx([1e-5] * 7)


def test_the_average_covers_weights_and_batch_statistics_and_swaps_back():
    model = torch.nn.BatchNorm1d(1)
    average = MovingAverage(model, decay=0.75)
    with torch.no_grad():
        model.weight.fill_(5)
        model.running_mean.fill_(8)
    average.update(steps=1000)
    average.swap()
    assert (model.weight.item(), model.running_mean.item()) == (2, 2)
    average.swap()
    assert (model.weight.item(), model.running_mean.item()) == (5, 8)
