"""Our encoder and decoder for small models, between which a few dozen bands stand for all the bins.

A pass then costs a fraction, which buys depth and width. The mask multiplies the spectrum itself, so the
network need not learn to rebuild it, and reads nothing that depends on the absolute phase.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.bands import ToBands, ToBins, band_groups
from espnet2_realtse.layers.norms import LayerNorm
from espnet2_realtse.layers.products import Linear
from espnet2_realtse.layers.spectra import levels, library, magnitude, multiply, multiply_conjugate
from espnet2_realtse.models.swiftnet.bins import EncoderState
from espnet2_realtse.models.swiftnet.config import SwiftNetConfig
from espnet2_realtse.models.swiftnet.full_band import FullBand
from espnet2_realtse.models.swiftnet.harmonics import Harmonics


class BandEncoder(nn.Module):
    """Reads each bin's magnitude, and the turn of its phase since the last frame and from the bin below."""

    def __init__(self, config: SwiftNetConfig, extra_planes: int) -> None:
        super().__init__()
        self.compression, self.bins = config.compression, config.window // 2 + 1
        groups, channels = band_groups(config.bands or (), config.window), config.channels
        # With no bias before the norm, the input's level has no effect.
        self.linears = ToBands(groups, 5 + extra_planes, channels)
        self.norm = config.norm(channels)
        self.band_bias = nn.Parameter(torch.zeros(config.bins(), channels))
        self.activation = nn.ReLU()
        self.bottleneck = Linear(channels, channels)
        self.full_band = FullBand(config) if config.full_band_units else nn.Identity()

    def initial_state(self, batch: int) -> EncoderState:
        return EncoderState(self.band_bias.new_zeros(batch, 1, self.bins, 2), self.norm.initial_state(batch))

    def forward(
        self, spectrum: Tensor, extra: Tensor, state: EncoderState, position: int
    ) -> tuple[Tensor, Tensor, EncoderState]:
        if isinstance(spectrum, Tensor) and kernels.fit_products(spectrum, self.bottleneck.in_features):
            return kernels.lowering.run(self, spectrum, extra, state, position)
        xp, magnitudes = library(spectrum), magnitude(spectrum)
        phase, sizes = spectrum / magnitudes, levels(magnitudes, extra, self.compression)
        phases = xp.concatenate([state.history, phase], 1)
        below = xp.concatenate([xp.zeros_like(phase[:, :, :1]), phase[:, :, :-1]], 2)
        turns = [
            sizes[..., :1] * multiply_conjugate(phase, neighbour) for neighbour in (phases[:, :-1], below)
        ]
        x = self.linears(xp.concatenate([sizes, *turns], 3))
        x, sums = self.norm(x, state.sums, position)
        x = self.full_band(self.bottleneck(self.activation(x + self.band_bias)))
        return spectrum, x, EncoderState(phases[:, -1:], sums)


class BandDecoder(nn.Module):
    """Gives each bin a complex mask, and a gate with which to fall silent. It starts near one half."""

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__()
        groups, channels = band_groups(config.bands or (), config.window), config.channels
        self.hidden = nn.Sequential(LayerNorm(channels), Linear(channels, 2 * channels), nn.ReLU())
        self.linears = ToBins(groups, 2 * channels, planes=3)
        with torch.no_grad():
            for parameter in self.linears.parameters():
                parameter.mul_(0.1)
        self.harmonics = Harmonics(config) if config.harmonic_units else None

    def initial_state(self, batch: int) -> tuple[()]:
        return ()

    def forward(self, x: Tensor, spectrum: Tensor, state: tuple[()]) -> tuple[Tensor, tuple[()]]:
        planes = self.linears(self.hidden(x)).float()
        gate = planes[..., 2:].sigmoid()
        mask = planes[..., :2] * gate + F.pad(gate, (0, 1))
        if self.harmonics:
            mask = self.harmonics(mask, spectrum)
        return multiply(mask, spectrum), state
