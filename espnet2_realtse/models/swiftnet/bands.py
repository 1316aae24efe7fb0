"""Our encoder and decoder for small models, between which a few dozen bands stand for all the bins.

A pass then costs a fraction, which buys depth and width. The mask multiplies the spectrum itself, so the
network need not learn to rebuild it, and reads nothing that depends on the absolute phase.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from espnet2_realtse.layers.bands import ToBands, ToBins, band_groups
from espnet2_realtse.layers.norms import LayerNorm
from espnet2_realtse.layers.products import Linear
from espnet2_realtse.layers.spectra import levels, magnitude, multiply, multiply_conjugate
from espnet2_realtse.models.swiftnet.bins import EncoderState
from espnet2_realtse.models.swiftnet.config import SwiftNetConfig
from espnet2_realtse.models.swiftnet.full_band import FullBand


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
        self.bottleneck = Linear(channels, channels)
        self.full_band = FullBand(config) if config.full_band_units else nn.Identity()

    def initial_state(self, batch: int) -> EncoderState:
        return EncoderState(self.band_bias.new_zeros(batch, 1, self.bins, 2), self.norm.initial_state(batch))

    def forward(
        self, spectrum: Tensor, extra: Tensor, state: EncoderState, position: int
    ) -> tuple[Tensor, Tensor, EncoderState]:
        magnitudes = magnitude(spectrum)
        phase, sizes = spectrum / magnitudes, levels(magnitudes, extra, self.compression)
        phases = torch.cat([state.history, phase], dim=1)
        neighbours = phases[:, :-1], F.pad(phase[:, :, :-1], (0, 0, 1, 0))
        turns = [sizes[..., :1] * multiply_conjugate(phase, neighbour) for neighbour in neighbours]
        x = self.linears(torch.cat([sizes, *turns], dim=3))
        x, sums = self.norm(x, state.sums, position)
        x = self.full_band(self.bottleneck((x + self.band_bias).relu()))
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

    def initial_state(self, batch: int) -> tuple[()]:
        return ()

    def forward(self, x: Tensor, spectrum: Tensor, state: tuple[()]) -> tuple[Tensor, tuple[()]]:
        mask = self.linears(self.hidden(x)).float()
        return (spectrum + multiply(mask[..., :2], spectrum)) * mask[..., 2:].sigmoid(), state
