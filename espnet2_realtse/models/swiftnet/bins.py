"""Swift-Net's own encoder and decoder, between which every bin has its features."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.convolution import CausalConv
from espnet2_realtse.layers.prelu import PReLU
from espnet2_realtse.layers.products import Linear
from espnet2_realtse.layers.spectra import FLOOR, magnitude, multiply, raise_magnitude
from espnet2_realtse.models.swiftnet.config import SwiftNetConfig


class EncoderState(NamedTuple):
    history: Tensor
    sums: Tensor


class Encoder(nn.Module):
    """Gives the features that the mask will multiply, and the bottleneck's, which the passes read."""

    def __init__(self, config: SwiftNetConfig, extra_planes: int) -> None:
        super().__init__()
        self.compression = config.compression
        self.conv = CausalConv(3 + extra_planes, config.channels, config.bins(), 3, bias=False)
        nn.init.xavier_uniform_(self.conv.conv.weight)
        self.norm = config.norm(config.channels)
        self.bottleneck = Linear(config.channels, config.channels)

    def initial_state(self, batch: int) -> EncoderState:
        return EncoderState(self.conv.initial_state(batch), self.norm.initial_state(batch))

    def forward(
        self, spectrum: Tensor, extra: Tensor, state: EncoderState, position: int
    ) -> tuple[Tensor, Tensor, EncoderState]:
        magnitudes = torch.cat([magnitude(spectrum), extra.float().clamp(min=FLOOR)], dim=3)
        planes = torch.cat([raise_magnitude(spectrum, self.compression), magnitudes**self.compression], dim=3)
        encoded, history = self.conv(planes, state.history)
        x, sums = self.norm(encoded, state.sums, position)
        return encoded, self.bottleneck(x.relu_()), EncoderState(history, sums)


def _apply_mask(mask: Tensor, x: Tensor) -> Tensor:
    """Multiply by the rectified mask. In both, the channels are real parts and then imaginary ones."""
    if kernels.fit(x, x.shape[3] // 2):
        return kernels.pointwise.apply_mask(mask, x)
    return multiply(mask.relu(), x)


class Decoder(nn.Module):
    """Masks the encoder's features, read as complex numbers, and turns them into a spectrum."""

    def __init__(self, config: SwiftNetConfig) -> None:
        super().__init__()
        self.compression = config.compression
        self.mask = nn.Sequential(PReLU(), Linear(config.channels, config.channels))
        # At stride 1, Swift-Net's transposed convolution is a plain one with its kernel flipped.
        self.conv = CausalConv(config.channels, 2, config.bins(), 3, bias=False)
        nn.init.xavier_uniform_(self.conv.conv.weight)

    def initial_state(self, batch: int) -> Tensor:
        return self.conv.initial_state(batch)

    def forward(self, x: Tensor, encoded: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        spectrum, history = self.conv(_apply_mask(self.mask(x), encoded), history)
        return raise_magnitude(spectrum.float(), 1 / self.compression), history
