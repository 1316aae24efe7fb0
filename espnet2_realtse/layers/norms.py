"""A normalisation that never looks ahead."""

import torch
from torch import Tensor, nn

from espnet2_realtse.layers import kernels


class CumulativeNorm(nn.Module):
    """Normalises each bin by the mean and variance of its channels over the frames so far.

    Ours: past `memory` frames, old frames fade exponentially. Otherwise an hour of silence would leave a
    variance near zero, and the next word would be amplified far beyond anything seen in training.
    With `across_bins`, all bins share their statistics, which keeps the shape of the spectrum.
    """

    EPS = 1e-8

    def __init__(self, channels: int, bins: int, memory: int, across_bins: bool = False) -> None:
        super().__init__()
        self.memory, self.across_bins = memory, across_bins
        self.bins = 1 if across_bins else bins
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def initial_state(self, batch: int) -> Tensor:
        """Sums of the frames' means and mean squares, (batch, bins, 2)."""
        return self.weight.new_zeros(batch, self.bins, 2, dtype=torch.float64)

    def forward(self, x: Tensor, sums: Tensor, position: int) -> tuple[Tensor, Tensor]:
        """`position` counts the frames before `x`, which must be shorter than 500 times the memory."""
        if kernels.fit(x, x.shape[3]):
            settings = (position, self.memory, self.EPS)
            return kernels.norms.cumulative_norm(x, sums, self.weight, self.bias, *settings)
        x = x.float()
        moments = torch.stack([x.mean(3), x.square().mean(3)], dim=3)
        if self.across_bins:
            moments = moments.mean(2, keepdim=True)
        seen = torch.arange(1, x.shape[1] + 1, device=x.device, dtype=torch.float64) + position
        # sums[t] = decay[t] * sums[t - 1] + moments[t], in closed form; `fade` multiplies up the decays.
        decay = 1 - (seen > self.memory).double() / self.memory
        fade = decay.log().cumsum(0).exp()[:, None, None]
        running = fade * (sums[:, None] + (moments.double() / fade).cumsum(1))
        mean, square = (running / seen.clamp(max=self.memory)[:, None, None]).split(1, dim=3)
        scale = ((square - mean * mean).clamp(min=0) + self.EPS).rsqrt()
        return (x - mean.float()) * scale.float() * self.weight + self.bias, running[:, -1]
