"""Our last layer for models on bands, which corrects the mask at the low bins by the two voices' pitches.

A band's weights are its own, so the passes must learn each pitch apart. Here the pitch is found by combs,
and the convolutions share their weights over all bins, so a minute of training teaches it much.
"""

import torch
from torch import Tensor, nn

from espnet2_realtse.audio import SAMPLE_RATE
from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.products import Linear
from espnet2_realtse.layers.spectra import FLOOR, halves, library, multiply, power
from espnet2_realtse.models.swiftnet.config import SwiftNetConfig

_TOP_HERTZ = 2500  # Above it, the harmonics of a moving pitch blur into each other.
_PITCHES = 70 * (400 / 70) ** torch.linspace(0, 1, 128)  # Hz
_COMPRESSION = 0.3
_SOFTNESS = 1e-4  # Of a squared mask. Bounds the slope of the compression where a mask is 0 or 1.
# With these, a clear pitch wins the softmax, and its comb is about as large as the other planes.
_COMB_SIZE, _SHARPNESS, _PLANE_GAIN = 0.6, 10, 3


def _combs(hertz: Tensor) -> Tensor:
    """(bins, pitches): a peak at each harmonic, wider at the higher ones. Each comb has a mean of zero."""
    hertz = hertz[:, None]
    miss = hertz - (hertz / _PITCHES).round() * _PITCHES
    peaks = torch.exp(-0.5 * (miss / (14 + 0.01 * hertz)) ** 2) * (hertz > _PITCHES / 2)
    return _COMB_SIZE * (peaks - peaks.mean(0))


def _mean_over_bins(x: Tensor) -> Tensor:
    return x.sum(2)[:, :, None] / x.shape[2]


def _with_neighbours(x: Tensor, step: int) -> Tensor:
    """A `Linear` of this is a convolution over the bins. On a stream's few frames, torch's own is slow."""
    xp = library(x)
    edge = xp.zeros_like(x[:, :, :step])
    padded = xp.concatenate([edge, x, edge], 2)
    return xp.concatenate([padded[:, :, : -2 * step], x, padded[:, :, 2 * step :]], 3)


class Harmonics(nn.Module):
    """Works on each frame alone, and starts by changing next to nothing. It can run on arrays."""

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__()
        self.bins, units = _TOP_HERTZ * config.window // SAMPLE_RATE, config.harmonic_units
        combs = _combs(torch.arange(self.bins) * SAMPLE_RATE / config.window)
        self.to_pitches, self.to_bins = nn.Parameter(combs), nn.Parameter(combs.T.contiguous())
        self.enter = Linear(3 * 8, units)  # three bins of the eight planes
        self.bin_bias = nn.Parameter(torch.zeros(self.bins, units))
        self.layers = nn.ModuleList(Linear(3 * units, units) for _ in range(2))
        self.activation, self.softmax = nn.ReLU(), nn.Softmax(-1)
        self.leave = Linear(units, 4)
        with torch.no_grad():
            self.leave.weight.mul_(0.05)
            self.leave.bias.zero_()

    def forward(self, mask: Tensor, spectrum: Tensor) -> Tensor:
        """Both are complex, (batch, frames, bins, 2), and so is the new mask."""
        if isinstance(mask, Tensor) and kernels.fit_products(mask, self.enter.out_features):
            return kernels.lowering.run(self, mask, spectrum)
        join, kept = library(mask).concatenate, mask[:, :, : self.bins]
        dropped = join([1 - kept[..., :1], -kept[..., 1:]], 3)
        mixture = power(spectrum[:, :, : self.bins]) + FLOOR**2
        mixture = mixture / _mean_over_bins(mixture)
        shares = join([power(kept), power(dropped)], 3)
        sizes, gains = mixture ** (_COMPRESSION / 2), (shares + _SOFTNESS) ** (_COMPRESSION / 2)
        voices = sizes * gains
        planes = join([sizes, voices, self._harmonics(voices), kept, gains[..., :1]], 3)

        x = self.enter(_with_neighbours(planes, 1)) + self.bin_bias
        for step, layer in enumerate(self.layers, 1):
            x = layer(_with_neighbours(self.activation(x), step), onto=x)
        of_kept, of_dropped = halves(self.leave(self.activation(x)))
        # Where the passes have silenced a frame, nothing of what they dropped comes back.
        level = (_mean_over_bins(mixture * shares[..., :1]) + _SOFTNESS**2) ** 0.5
        low = kept + multiply(of_kept, kept) + level * multiply(of_dropped, dropped)
        return join([low, mask[:, :, self.bins :]], 2)

    def _harmonics(self, voices: Tensor) -> Tensor:
        """For each of (batch, frames, bins, 2), the comb of its likeliest pitches."""
        shapes = (voices * voices).mT
        shapes = shapes / (shapes * shapes).sum(3)[..., None] ** 0.5
        return _PLANE_GAIN * (self.softmax(_SHARPNESS * shapes @ self.to_pitches) @ self.to_bins).mT
