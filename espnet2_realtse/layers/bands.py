"""Bands of neighbouring bins. Each band has its own weights; those of equal width run as one batch."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from espnet2_realtse.audio import SAMPLE_RATE
from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.products import grouped_linear

type Bands = tuple[tuple[PositiveInt, PositiveInt], ...]
"""From low to high: how many bands, and their width in Hz. One more band takes the rest."""

type Groups = list[tuple[int, int]]
"""From low to high: how many bands, and their width in bins."""


def band_groups(bands: Bands, window: int) -> Groups:
    """The bands in the bins of an STFT of `window` samples.

    >>> band_groups(((4, 500), (2, 2000)), window=32)
    [(4, 1), (2, 4), (1, 5)]
    """
    bins = window // 2 + 1
    groups = [(count, 2 * hertz * bins // SAMPLE_RATE) for count, hertz in bands]
    groups.append((1, bins - sum(count * width for count, width in groups)))
    if min(width for _, width in groups) < 1:
        raise ValueError("each band needs at least one bin, and together they must stay below 8000 Hz")
    return groups


def split_bands(planes: Tensor, groups: Groups) -> list[Tensor]:
    """From (batch, frames, bins, planes) to (bands, batch, frames, planes * width) for each group."""
    parts = planes.split([count * width for count, width in groups], dim=2)
    return [
        part.unflatten(2, group).permute(2, 0, 1, 4, 3).flatten(3)
        for part, group in zip(parts, groups, strict=True)
    ]


def join_bands(parts: list[Tensor], planes: int) -> Tensor:
    """The inverse of `split_bands`."""
    return torch.cat(
        [x.unflatten(3, (planes, -1)).permute(1, 2, 0, 4, 3).flatten(2, 3) for x in parts], dim=2
    )


class BandLinear(nn.Module):
    """Takes (bands, batch, frames, inputs)."""

    def __init__(self, bands: int, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(bands, outputs, inputs).uniform_(-bound, bound))
        self.bias: Tensor
        if bias:
            self.bias = nn.Parameter(torch.empty(bands, outputs).uniform_(-bound, bound))
        else:
            self.register_buffer("bias", torch.zeros(bands, outputs), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return grouped_linear(x.flatten(1, 2), self.weight, self.bias).unflatten(1, x.shape[1:3])


class ToBands(nn.ModuleList):
    """From (batch, frames, bins, planes) to (batch, frames, bands, channels), without a bias."""

    def __init__(self, groups: Groups, planes: int, channels: int) -> None:
        super().__init__(BandLinear(count, planes * width, channels, bias=False) for count, width in groups)
        self.groups = groups

    def forward(self, planes: Tensor) -> Tensor:
        if kernels.fit_products(planes):
            return kernels.lowering.run(self, planes)
        parts = zip(self, split_bands(planes, self.groups), strict=True)
        return torch.cat([linear(part).movedim(0, 2) for linear, part in parts], dim=2)


class ToBins(nn.ModuleList):
    """From (batch, frames, bands, channels) to (batch, frames, bins, planes)."""

    def __init__(self, groups: Groups, channels: int, planes: int) -> None:
        super().__init__(BandLinear(count, channels, planes * width) for count, width in groups)
        self.groups, self.planes = groups, planes

    def forward(self, x: Tensor) -> Tensor:
        if kernels.fit_products(x):
            return kernels.lowering.run(self, x)
        parts = zip(self, x.movedim(2, 0).split([count for count, _ in self.groups]), strict=True)
        return join_bands([linear(part) for linear, part in parts], self.planes)
