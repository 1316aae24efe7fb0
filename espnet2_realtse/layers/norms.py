"""Normalisations that never look ahead."""

import math

import torch
from torch import Tensor, nn

from espnet2_realtse.layers import kernels

_LONGEST = 1024  # Frames that the plain form takes at once, since its work grows with their square.


class LayerNorm(nn.LayerNorm):
    """Over the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        if kernels.fit_inference(x, x.shape[-1]) and x.shape[-1:] == self.normalized_shape:
            return kernels.lowering.run(self, x.contiguous())
        return super().forward(x)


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
        """`position` counts the frames before `x`."""
        if kernels.fit(x, x.shape[3]):
            settings = (position, self.memory, self.EPS)
            return kernels.norms.cumulative_norm(x, sums, self.weight, self.bias, *settings)
        if not torch.jit.is_tracing() and x.shape[1] > _LONGEST:
            half = x.shape[1] // 2
            first, sums = self(x[:, :half], sums, position)
            second, sums = self(x[:, half:], sums, position + half)
            return torch.cat([first, second], dim=1), sums
        x = x.float()
        moments = torch.stack([x.mean(3), x.square().mean(3)], dim=3)
        if self.across_bins:
            moments = moments.mean(2, keepdim=True)
        # Entry 0 stands for the past. Each frame beyond the memory fades all before it. A triangular matrix
        # does the summing: unlike a scan, it cannot overflow, and torch.compile takes it on CUDA.
        seen = torch.arange(x.shape[1] + 1, device=x.device, dtype=torch.float64)[:, None] + position
        faded = (seen - self.memory).clamp(min=0) * math.log1p(-1 / self.memory)
        weights = (faded[1:] - faded.T).clamp(max=0).exp().tril(1)
        terms = torch.cat([sums[:, None], moments.double()], dim=1)
        running = (weights @ terms.flatten(2)).unflatten(2, (-1, 2))
        mean, square = (running / seen[1:, None].clamp(max=self.memory)).split(1, dim=3)
        scale = ((square - mean * mean).clamp(min=0) + self.EPS).rsqrt()
        return (x - mean.float()) * scale.float() * self.weight + self.bias, running[:, -1]
