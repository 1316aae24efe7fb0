import torch

from espnet2_realtse.losses import Batch
from espnet2_realtse.training.model import _quality


def test_a_mixture_that_is_its_target_does_not_count_towards_the_improvement():
    torch.manual_seed(0)
    target, other = torch.randn(2, 2, 8000)
    mixture = target + other * torch.tensor([[1.0], [0.0]])
    lengths, yes = torch.full((2,), 8000), torch.ones(2, dtype=torch.bool)
    batch = Batch(
        mixture=mixture,
        target=target,
        cleaned_target=target,
        lengths=lengths,
        enrollment=target,
        enrollment_lengths=lengths,
        simulated=yes,
        has_cleaned=~yes,
        target_present=yes,
    )
    values, counted = _quality(target + 0.1 * other, batch, torch.zeros(2))["si_snr_improvement"]
    assert abs(values[counted].mean() - 20) < 0.5
